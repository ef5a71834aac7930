import { type ApplyResponse, Reference } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { describeDestruction } from "../../libs/model/destruction/describe.js";
import { printMessage } from "../../libs/model/manifest/print.js";
import { withApi } from "../client/connect.js";
import { type FileOptions, loadManifest, submit } from "../client/manifests.js";
import { type Api, getOne } from "../client/resources.js";
import { waitForApplied } from "../client/wait.js";
import { qualified } from "../output/changes.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, tell, warn } from "../output/terminal.js";

export type WaitOptions = OutputOptions & Readonly<{ wait?: boolean; timeout: number }>;
export type DestroyOptions = Readonly<{ allowDestroy?: boolean }>;

/** Shows what was stored and what that destroys, follows it if asked to, and then says what was left undone on purpose. */
export async function finishApply(api: Api, response: ApplyResponse, options: WaitOptions): Promise<void> {
  const { results, warnings, destructions } = response;
  const items = results.map((result) => printMessage("oakum.system.v1.Applied", result));
  const references = results.map(({ resource = Reference.create() }) => resource);
  if (options.output) {
    const destroyed = destructions.map((each) => printMessage("oakum.common.v1.Destruction", each));
    printData(destroyed.length > 0 ? { items, destructions: destroyed } : { items }, options.output);
  } else {
    for (const [index, resource] of references.entries())
      print(`${resource.kind} ${qualified(resource)} ${items[index]?.outcome}`);
    print(...destructions.map((each) => describeDestruction(each)));
  }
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

export async function apply(options: FileOptions & WaitOptions & DestroyOptions): Promise<void> {
  const manifest = await loadManifest(options, true);
  await withApi("apply", async (api) => {
    const response = await submit(manifest, (request) => api.apply({ ...request, allowDestroy: options.allowDestroy }));
    await finishApply(api, response, options);
  });
}
