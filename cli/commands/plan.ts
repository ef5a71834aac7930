import { printMessage } from "../../libs/manifest/print.js";
import { withApi } from "../client/connect.js";
import { type FileOptions, loadManifest, submit } from "../client/manifests.js";
import { describeChanges } from "../output/changes.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, warn } from "../output/terminal.js";

export async function plan(options: FileOptions & OutputOptions): Promise<void> {
  const manifest = await loadManifest(options, true);
  const { changes, warnings } = await withApi("plan", (api) => submit(manifest, api.plan));
  warn(warnings);
  if (options.output)
    printData({ changes: changes.map((change) => printMessage("oakum.common.v1.Change", change)) }, options.output);
  else for (const line of describeChanges(changes)) print(line);
}
