import {
  byUrgency,
  conditionOf,
  fails,
  holds,
  isReady,
  READY,
  RESTING_REASONS,
  restingReason,
  type Verdict,
  withConditions,
} from "../../libs/api/conditions.js";
import type { ClusterMembership, Machine, MachineGroupStatus } from "../../libs/api/index.js";
import { kinds, type Whole } from "../../libs/api/kinds.js";
import { sortedByName } from "../../libs/base/order.js";
import { count } from "../../libs/base/text.js";
import { requestDeletion, update, type Write } from "../../libs/store/writes.js";
import type { GroupPlan } from "./plan-cluster.js";

type Machines = readonly Whole<Machine>[];

export const machinesOf = (group: GroupPlan): Machines => group.sets.flatMap(({ machines }) => machines);

function countVerdict(replicas: number, machines: Machines, outdated = 0): Verdict {
  const waiting = sortedByName(machines.filter((machine) => !isReady(machine))).sort(byUrgency);
  const tally = `${machines.length - waiting.length} of ${count(replicas, "machine")} ready`;
  const [first] = waiting;
  const cause = first ? `; ${first.metadata.name}: ${conditionOf(first, READY)?.message || "just created"}` : "";
  if (outdated > 0) return fails("Replacing", `${count(outdated, "machine")} to replace${cause}`);
  if (machines.length !== replicas)
    return fails(machines.length < replicas ? "ScalingUp" : "ScalingDown", tally + cause);
  return first ? fails(restingReason(first) ?? "MachinesNotReady", tally + cause) : holds("MachinesReady", tally);
}

function groupVerdict(group: GroupPlan): Verdict {
  return countVerdict(group.wanted?.replicas ?? 0, machinesOf(group), group.outdated);
}

function groupStatus(before: MachineGroupStatus, verdict: Verdict, machines: Machines, now: Date): MachineGroupStatus {
  return {
    conditions: withConditions(before.conditions, { [READY]: verdict }, now),
    replicas: machines.length,
    readyReplicas: machines.filter(isReady).length,
  };
}

/** Brings a group's deployment and sets up to date, and removes those that have emptied. */
export function groupWrites(group: GroupPlan, now: Date): Write[] {
  const { deployment, wanted } = group;
  const all = machinesOf(group);
  if (wanted === undefined && all.length === 0) return [requestDeletion(kinds.machineDeployment, deployment)];
  const sets = group.sets.map(({ set, replicas, machines }, position) => {
    if (position > 0 && machines.length === 0) return requestDeletion(kinds.machineSet, set);
    const status = groupStatus(set.status, countVerdict(replicas, machines), machines, now);
    return update(kinds.machineSet, set, { spec: { ...set.spec, replicas }, status });
  });
  const spec = { replicas: wanted?.replicas ?? 0, template: wanted?.template ?? deployment.spec.template };
  const status = groupStatus(deployment.status, groupVerdict(group), all, now);
  return [update(kinds.machineDeployment, deployment, { spec, status }), ...sets];
}

export function clusterVerdict(
  groups: readonly GroupPlan[],
  membership: Whole<ClusterMembership> | undefined,
): Verdict {
  const unready = groups.map(groupVerdict).filter(({ reason }) => reason !== "MachinesReady");
  const verdict = unready.find(({ reason }) => !RESTING_REASONS.includes(reason)) ?? unready[0];
  if (verdict) return verdict;
  const names = sortedByName(groups.flatMap(machinesOf)).map(({ metadata }) => metadata.name);
  const listed = membership?.spec.members.map(({ name }) => name);
  if (membership === undefined || listed?.join() !== names.join() || !isReady(membership)) {
    const detail = membership && !isReady(membership) && conditionOf(membership, READY)?.message;
    return fails("MembersSpreading", detail || "the hosts are learning who the cluster's members are");
  }
  return holds("MachinesReady", `${count(names.length, "machine")} ready`);
}
