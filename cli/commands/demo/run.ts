import { UsageError } from "../../../libs/base/errors.js";
import { printLines } from "../../output/terminal.js";
import { Cleanup } from "../../server/cleanup.js";
import type { DemoOptions } from "./command.js";
import { runKubernetesDemo } from "./kubernetes.js";
import { runWebDemo } from "./web.js";

export async function run(options: DemoOptions): Promise<void> {
  if (options.kubernetes) {
    if (options.simulated) {
      throw new UsageError("--kubernetes makes a real cluster; for a simulated one, apply examples/kubernetes.yaml");
    }
    await Cleanup.around((cleanup) => runKubernetesDemo(options, cleanup));
    return;
  }

  if (options.with?.length || options.libvirt || !options.acceleration || options.kubernetesVersion) {
    throw new UsageError(
      "--with, --libvirt, --no-acceleration and --kubernetes-version are for a cluster; add --kubernetes",
    );
  }
  const finalLines = await Cleanup.around((cleanup) => runWebDemo(options, cleanup));
  printLines(finalLines);
}
