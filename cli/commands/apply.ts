import { Reference } from "../../libs/api/index.js";
import { printMessage } from "../../libs/manifest/print.js";
import { withApi } from "../client/connect.js";
import { type FileOptions, loadManifest, submit } from "../client/manifests.js";
import { waitForApplied } from "../client/wait.js";
import { qualified } from "../output/changes.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, warn } from "../output/terminal.js";

export async function apply(
  options: FileOptions & OutputOptions & Readonly<{ wait?: boolean; timeout: number }>,
): Promise<void> {
  const manifest = await loadManifest(options, true);
  await withApi("apply", async (api) => {
    const { results, warnings } = await submit(manifest, api.apply);
    const items = results.map((result) => printMessage("oakum.system.v1.Applied", result));
    if (options.output) printData({ items }, options.output);
    else {
      for (const [index, { resource = Reference.create() }] of results.entries()) {
        print(`${resource.kind} ${qualified(resource)} ${items[index]?.outcome}`);
      }
    }
    warn(warnings);
    if (options.wait) await waitForApplied(api, results, { timeoutMs: options.timeout });
  });
}
