import { applyManifest, finishApply } from "../../client/apply.js";
import { withServer } from "../../client/connect.js";
import { loadManifest } from "../../client/manifests.js";
import type { ApplyOptions } from "./command.js";

export async function run(options: ApplyOptions): Promise<void> {
  const manifest = await loadManifest(options.file, { partial: true });
  await withServer("apply", async ({ system }) => {
    const response = await applyManifest(system, manifest, { allowDestroy: options.allowDestroy });
    await finishApply(system, response, options);
  });
}
