// Brings the records of a group and of its sets up to date, and removes those that have emptied.

import {
  conditionFalse,
  isReady,
  READY,
  restingReason,
  type Verdict,
  withConditions,
} from "../../../../../libs/api/conditions.js";
import type {
  MachineGroupSpec,
  MachineGroupStatus,
  MachineSet,
  Reference,
  Wait,
} from "../../../../../libs/api/index.js";
import { type Group, kinds, type Whole } from "../../../../../libs/api/kinds.js";
import { knownReason } from "../../../../../libs/api/reasons.js";
import { groupBy } from "../../../../../libs/base/order.js";
import { listSome } from "../../../../../libs/base/text.js";
import { lowest } from "../../../../../libs/model/kubernetes/versions.js";
import { hasProfilesOf } from "../../../../../libs/model/machine/in-place.js";
import { valuesGenerationOf } from "../../../../../libs/model/profile/values.js";
import { requestDeletion, update, type Write } from "../../../../../libs/store/writes.js";
import { type Facts, type GroupFacts, isBeingUpgraded, type Member, namesOf, referencesTo } from "../facts/facts.js";
import { combine, type Decision, NOTHING, wait } from "../steps/decision.js";
import { type Census, readinessOf, readyOfWanted, unreadyAmong } from "./group-readiness.js";

/** What the plan has decided for a group. */
type GroupChanges = Readonly<{
  spec: MachineGroupSpec;
  status: Partial<MachineGroupStatus>;
  waits: readonly Wait[];
  /** The machines that this plan claims for removal. */
  removed: readonly Member[];
}>;

const MAX_CAUSES = 3;

function setUidOf({ machine }: Member): string {
  return machine.metadata.owner?.uid ?? "";
}

/**
 * A machine's Ready is copied from its host's, so for a moment after a change of profiles or values it speaks of the
 * old ones.
 */
function lagsBehindProfiles({ machine, host }: Member, valuesGeneration: number | undefined): boolean {
  if (host === undefined) return false;
  return !hasProfilesOf(host, machine) || host.status.valuesGeneration !== valuesGeneration || !isReady(host);
}

function statusOf(facts: Facts, before: MachineGroupStatus, census: Census, verdict: Verdict): MachineGroupStatus {
  const { members, replicas, toReplace, toUpgrade } = census;
  return {
    ...before,
    conditions: withConditions(before.conditions, { [READY]: verdict }, new Date(facts.nowMs)),
    replicas: members.length,
    readyReplicas: readyOfWanted(members, replicas),
    updatedReplicas: members.length - toReplace - toUpgrade,
    version: lowest(members.flatMap(({ machine }) => machine.status.version || [])) ?? "",
  };
}

function updateSets(facts: Facts, group: GroupFacts, record: Group, { waits, removed }: GroupChanges): Write[] {
  const membersBySet = groupBy(group.members, setUidOf);
  const removedBySet = groupBy(removed, setUidOf);

  function updateSet(set: Whole<MachineSet>): Write {
    const isCurrent = set === group.currentSet;
    const members = membersBySet.get(set.metadata.uid) ?? [];
    if (!isCurrent && members.length === 0) return requestDeletion(kinds.machineSet, set, {}, new Date(facts.nowMs));

    const replicas = members.filter(({ isLeaving }) => !isLeaving).length;
    const census = { replicas, members, unready: unreadyAmong(members, waits), toReplace: 0, toUpgrade: 0 };
    const retired = set.status.retired + (removedBySet.get(set.metadata.uid)?.length ?? 0);
    const status = { ...statusOf(facts, set.status, census, readinessOf(facts, census)), retired };
    // Where machines take a change in place, so does their set.
    const { template } = isCurrent ? record.spec : set.spec;
    return update(kinds.machineSet, set, { spec: { ...set.spec, replicas, template }, status });
  }
  return group.sets.map(updateSet);
}

function censusOf({ members, outdated }: GroupFacts, { spec, waits }: GroupChanges): Census {
  const isBehind = (member: Member): boolean => member.version !== spec.version || isBeingUpgraded(member);
  return {
    replicas: spec.replicas,
    members,
    unready: unreadyAmong(members, waits),
    toReplace: outdated.size,
    toUpgrade: members.filter((member) => !outdated.has(member) && isBehind(member)).length,
  };
}

function groupReadiness(facts: Facts, census: Census): Verdict {
  const verdict = readinessOf(facts, census);
  if (verdict.reason !== "MachinesReady") return verdict;
  const valuesGeneration = valuesGenerationOf(facts.cluster);
  const lagging = census.members.filter((member) => lagsBehindProfiles(member, valuesGeneration));
  if (lagging.length === 0) return verdict;
  return conditionFalse("Converging", `waiting for ${listSome(namesOf(lagging))} to converge`);
}

/** A group's wait sums up those of its machines, and points to the first few of them. */
function waitForMachines(subject: Reference, verdict: Verdict, census: Census, waits: readonly Wait[]): Decision {
  if (verdict.reason === "MachinesReady") return NOTHING;
  const references = new Set(referencesTo(census.members));
  const ofMachines = waits.filter((each) => each.subject && references.has(each.subject));
  const waiting = new Set([...ofMachines.flatMap((each) => each.subject ?? []), ...referencesTo(census.unready)]);
  const areAllResting =
    ofMachines.every(({ resting }) => resting) && census.unready.every(({ machine }) => restingReason(machine));
  return wait(subject, knownReason(verdict.reason), verdict.message, {
    causes: [...waiting].slice(0, MAX_CAUSES),
    resting: waiting.size > 0 && areAllResting,
  });
}

export function updateGroup(facts: Facts, group: GroupFacts, changes: GroupChanges): Decision {
  const { kind, record, reference, wanted } = group;
  if (record === undefined || reference === undefined) return NOTHING;
  if (wanted === undefined && group.members.length === 0) {
    return { writes: [requestDeletion(kind, record, {}, new Date(facts.nowMs))] };
  }

  const census = censusOf(group, changes);
  const verdict = groupReadiness(facts, census);
  const { labels, annotations } = wanted ? group.settings : record.metadata;
  const groupWrite = update(kind, record, {
    metadata: { ...record.metadata, labels, annotations },
    spec: changes.spec,
    status: { ...statusOf(facts, record.status, census, verdict), ...changes.status },
  });
  return combine([
    { writes: [groupWrite, ...updateSets(facts, group, record, changes)] },
    waitForMachines(reference, verdict, census, changes.waits),
  ]);
}
