import { type ApplyResponse, Reference } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { printMessage } from "../../libs/manifest/print.js";
import { type Api, getOne, withApi } from "../client/connect.js";
import { type FileOptions, loadManifest, submit } from "../client/manifests.js";
import { waitForApplied } from "../client/wait.js";
import { qualified } from "../output/changes.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, tell, warn } from "../output/terminal.js";

export type WaitOptions = OutputOptions & Readonly<{ wait?: boolean; timeout: number }>;

/** Shows what was stored, follows it if asked to, and then says what was left undone on purpose. */
export async function finishApply(api: Api, { results, warnings }: ApplyResponse, options: WaitOptions): Promise<void> {
  const items = results.map((result) => printMessage("oakum.system.v1.Applied", result));
  const references = results.map(({ resource = Reference.create() }) => resource);
  if (options.output) printData({ items }, options.output);
  else
    for (const [index, resource] of references.entries())
      print(`${resource.kind} ${qualified(resource)} ${items[index]?.outcome}`);
  warn(warnings);
  if (!options.wait) return;
  await waitForApplied(api, results, { timeoutMs: options.timeout });
  for (const resource of references.filter(({ kind }) => kind === kinds.cluster.name)) {
    const { waits } = (await getOne(api, kinds.cluster, resource.project, resource.name)).status;
    for (const { message, release } of waits.filter((wait) => wait.resting && wait.release)) {
      (options.output ? tell : print)(`Cluster ${qualified(resource)}: ${message}; to go on: ${release}`);
    }
  }
}

export async function apply(options: FileOptions & WaitOptions): Promise<void> {
  const manifest = await loadManifest(options, true);
  await withApi("apply", async (api) => finishApply(api, await submit(manifest, api.apply), options));
}
