// Stores a new group, and the MachineSet of a new template. Machines are made only once both are there.
import { deepEqual } from "fast-equals";
import type { MachineGroupSpec } from "../../../../../libs/api/index.js";
import { type Kind, kinds } from "../../../../../libs/api/kinds.js";
import { CLUSTER_LABEL, GROUP_LABEL } from "../../../../../libs/api/labels.js";
import { digestOf } from "../../../../../libs/base/digest.js";
import { create } from "../../../../../libs/store/writes.js";
import type { Facts, GroupFacts } from "../facts/facts.js";
import { type Combined, type Decision, NOTHING } from "../steps/decision.js";
import { chooseNames, freeNameTest } from "./names.js";

/** Creates the next record that the group lacks: first its own, and then the MachineSet of its template. */
export function createRecords(
  facts: Facts,
  group: GroupFacts,
  spec: MachineGroupSpec,
  { soFar, newUid }: Readonly<{ soFar: Combined; newUid(): string }>,
): Decision {
  function createRecord(kind: Kind, seed: string, draft: Readonly<{ metadata: object; spec: object }>): Decision {
    const [name] = chooseNames(facts, group, { seed, amount: 1, isFree: freeNameTest(facts, kind, soFar) });
    const metadata = { ...draft.metadata, name, project: facts.cluster.metadata.project };
    const origin = { uid: newUid(), createdAt: new Date(facts.nowMs) };
    return { writes: [create(kind, { metadata, spec: draft.spec }, origin)] };
  }

  const { record, currentSet, settings } = group;
  if (record === undefined) {
    const metadata = { labels: settings.labels, annotations: settings.annotations, owner: facts.reference };
    return createRecord(group.kind, "deployment", { metadata, spec });
  }
  // A set is made for the template that is stored, so a new template gets its set in the next plan.
  if (currentSet !== undefined || !deepEqual(record.spec.template, spec.template)) return NOTHING;
  const labels = { [CLUSTER_LABEL]: facts.cluster.metadata.name, [GROUP_LABEL]: group.name };
  const seed = `${digestOf(spec.template)}/${record.status.retired}`;
  const metadata = { labels, owner: group.reference };
  return createRecord(kinds.machineSet, seed, { metadata, spec: { template: spec.template } });
}
