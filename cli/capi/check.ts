// Puts drafts through the validation that `oakum validate` uses.
import type { Bootstrap } from "../../libs/api/index.js";
import { type Entry, isKind, type Kind, kinds } from "../../libs/api/kinds.js";
import { describeMessage } from "../../libs/api/schema.js";
import { admit } from "../../libs/model/admission/admit.js";
import { Blueprint } from "../../libs/model/cluster/blueprint.js";
import { childPath } from "../../libs/model/manifest/field.js";
import { MessageReader } from "../../libs/model/manifest/read-message.js";
import type { ManifestProblem } from "../../libs/model/manifest/source.js";
import type { CapiDocument } from "./documents.js";
import { type DraftFields, type Layout, layOut, toTree } from "./draft.js";
import type { InputNode } from "./input-node.js";
import { whyUnfilled } from "./placeholders.js";
import { whyNotFile, whyNotFlag } from "./platform.js";

/** A class or a cluster that is being converted. */
export type Draft = Readonly<{ kind: Kind; document: CapiDocument; fields: DraftFields }>;
export type Fault = Readonly<{ path: string; message: string }>;

/** The result of checking a draft. `entry` is normalised if there are no faults. */
export type ImportCheck = Readonly<{ layout: Layout; entry: Entry; faults: readonly Fault[] }>;

function readDraft({ kind, fields }: Draft, without: readonly InputNode[]): ImportCheck {
  const layout = layOut(fields, without);
  const problems: ManifestProblem[] = [];
  const message = new MessageReader(problems).message(describeMessage(kind.typeName), toTree(layout.value), "");
  const unfilled = layout.texts.flatMap(([path, text]) => {
    const reason = whyUnfilled(text);
    return reason ? [{ path, message: reason }] : [];
  });
  const unreadable = problems.map((problem) => ({ path: problem.field, message: problem.message }));
  return { layout, entry: { kind, resource: kind.complete(message) }, faults: [...unfilled, ...unreadable] };
}

function platformFaultsIn(bootstrap: Bootstrap | undefined): string[] {
  if (bootstrap === undefined) return [];
  const { apiServer, controllerManager, scheduler, etcd, kubeletExtraArgs, files } = bootstrap;
  const flags = [
    kubeletExtraArgs,
    ...[apiServer, controllerManager, scheduler, etcd].map((each) => each?.extraArgs ?? {}),
  ];
  const reasons = [
    ...flags.flatMap(Object.entries).map(([name, value]) => [name, whyNotFlag(name, value)]),
    ...Object.entries(files).map(([path, { content = "" }]) => [path, whyNotFile(path, content)]),
  ];
  return reasons.filter(([, reason]) => reason).map((pair) => pair.join(": "));
}

/**
 * Settings of the old platform can also reach a node through a variable, which shows only once the patches have run.
 */
function platformFaults([clusterClass, cluster]: readonly Entry[]): Fault[] {
  if (!clusterClass || !cluster || !isKind(clusterClass, kinds.clusterClass) || !isKind(cluster, kinds.cluster)) {
    return [];
  }
  const blueprint = new Blueprint(cluster.resource, clusterClass.resource.spec);
  return blueprint.groups.flatMap((group) => {
    const { bootstrap } = blueprint.sectionOf(group, cluster.resource.spec.version, group.topology.replicas ?? 1);
    const path = group.path.reduce<string>(childPath, "spec");
    return platformFaultsIn(bootstrap).map((message) => ({ path, message }));
  });
}

/** Checks a class alone, or a cluster with its class. What came from the parts in `without` is skipped. */
export async function check(
  draft: Draft,
  classDraft?: Draft,
  without: readonly InputNode[] = [],
): Promise<ImportCheck> {
  const own = readDraft(draft, without);
  if (own.faults.length > 0) return own;

  const input = classDraft ? [readDraft(classDraft, without).entry, own.entry] : [own.entry];
  const { entries, problems } = await admit(input, "anything");
  const faults =
    problems.length > 0 ? problems.filter(({ index }) => index === input.length - 1) : platformFaults(entries);
  return { layout: own.layout, entry: entries.at(-1) ?? own.entry, faults };
}
