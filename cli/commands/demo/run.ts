import { UsageError } from "../../../libs/base/errors.js";
import { print } from "../../output/terminal.js";
import { Cleanup } from "../../server/cleanup.js";
import { type KubernetesDemoOptions, kubernetesDemo } from "./kubernetes.js";
import { type WebDemoOptions, webDemo } from "./web.js";

type DemoOptions = WebDemoOptions & KubernetesDemoOptions & Readonly<{ kubernetes?: boolean }>;

export async function demo(options: DemoOptions): Promise<void> {
  if (options.kubernetes && options.simulated)
    throw new UsageError("--kubernetes makes a real cluster; for a simulated one, apply examples/kubernetes.yaml");
  if (options.kubernetes) return Cleanup.around((cleanup) => kubernetesDemo(options, cleanup));
  if (options.with?.length || options.libvirt || !options.acceleration || options.kubernetesVersion)
    throw new UsageError(
      "--with, --libvirt, --no-acceleration and --kubernetes-version are for a cluster; add --kubernetes",
    );
  print(...(await Cleanup.around((cleanup) => webDemo(options, cleanup))));
}
