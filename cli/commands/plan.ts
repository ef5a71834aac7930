import { withApi } from "../client/connect.js";
import { type FileOptions, loadManifest, submit } from "../client/manifests.js";
import { showChanges } from "../output/changes.js";
import type { OutputOptions } from "../output/formats.js";
import { warn } from "../output/terminal.js";

export async function plan(options: FileOptions & OutputOptions): Promise<void> {
  const manifest = await loadManifest(options, true);
  const { changes, warnings } = await withApi("plan", (api) => submit(manifest, api.plan));
  warn(warnings);
  showChanges(changes, options);
}
