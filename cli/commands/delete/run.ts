import { Reference } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { groupBy } from "../../../libs/base/order.js";
import { listSome } from "../../../libs/base/text.js";
import { printMessage } from "../../../libs/model/manifest/print.js";
import { withServer } from "../../client/connect.js";
import { printEffectOnHosts } from "../../client/profile-deletion.js";
import { kindArgument } from "../../client/resources.js";
import { listVolumesOfMachines, printKeptVolumes } from "../../client/volumes.js";
import { waitUntilGone } from "../../client/wait.js";
import { printData } from "../../output/formats.js";
import { requireConsent } from "../../output/prompts.js";
import { print, printNote, table } from "../../output/terminal.js";
import type { SystemApi } from "../../sdk/client.js";
import type { DeleteOptions } from "./command.js";

const MAX_NAMES_PER_KIND = 10;

function describeDependents(dependents: readonly Reference[]): string[] {
  const rows = [...groupBy(dependents, ({ kind }) => kind)].map(([kind, references]) => {
    const names = references.map(({ name }) => name);
    return [`  ${kind}`, listSome(names, MAX_NAMES_PER_KIND)];
  });
  return table(rows);
}

async function printConsequences(
  system: SystemApi,
  title: string,
  target: Reference,
  dependents: readonly Reference[],
): Promise<void> {
  if (dependents.length > 0) printNote(`With ${title} go:`, ...describeDependents(dependents));
  printKeptVolumes(await listVolumesOfMachines(system, [target, ...dependents]));
  await printEffectOnHosts(system, [target]);
}

export async function run(kindWord: string, name: string, options: DeleteOptions): Promise<void> {
  const { project, output, yes, wait, timeout } = options;
  const kind = kindArgument(kindWord);
  const title = `${kind.name} ${name}`;
  const question = kind === kinds.volume ? `Delete ${title}, with all its data?` : `Delete ${title}?`;

  await withServer("delete", async ({ system }) => {
    const requested = Reference.fromPartial({ kind: kind.name, project, name });
    const preview = await system.delete({ resource: requested, dryRun: true });
    const [target = requested, ...dependents] = preview.deleted;
    await printConsequences(system, title, target, dependents);
    if (!yes) await requireConsent(question, "deleted");

    // `target` has a uid, so a resource that has taken its name since the preview is not deleted.
    const { deleted } = await system.delete({ resource: target, dryRun: false });
    if (wait) await waitUntilGone(system, kind, project, target.uid, { timeoutMs: timeout });

    if (output)
      printData({ items: deleted.map((reference) => printMessage("oakum.common.v1.Reference", reference)) }, output);
    else if (wait || dependents.length === 0) print(`${title} deleted`);
    else print(`${title} is being deleted`);
  });
}
