import {
  byUrgency,
  conditionOf,
  fails,
  healthOf,
  holds,
  isReady,
  READY,
  reasonOf,
  restingReason,
  type Verdict,
  withConditions,
} from "../../../libs/api/conditions.js";
import type { MachineGroupSpec, MachineGroupStatus } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { knownReason, type Reason } from "../../../libs/api/reasons.js";
import { count, listSome } from "../../../libs/base/text.js";
import { lowest } from "../../../libs/kubernetes/versions.js";
import { hasProfilesOf } from "../../../libs/machines/in-place.js";
import { requestDeletion, update, type Write } from "../../../libs/store/writes.js";
import type { GroupEditor } from "../groups/group-editor.js";
import { TURN_PENDING } from "../groups/turns.js";
import { type GroupState, isBeingUpgraded, type Member } from "./observe.js";
import type { Pass } from "./pass.js";

/** A node passes through these between its join and its first pod. */
const OF_A_NEW_NODE: readonly string[] = [
  "NodeNotReady",
  "ComponentsUnhealthy",
  "ControlPlaneSilent",
] satisfies Reason[];

/** Among equals, a machine that is at work says more than one that waits for its turn. */
function unreadyOf(pass: Pass, members: readonly Member[]): Member[] {
  const queued = new Set(pass.waits.filter(({ reason }) => reason === TURN_PENDING).map(({ subject }) => subject));
  const isQueued = ({ reference }: Member): number => Number(queued.has(reference));
  return members
    .filter(({ machine }) => !isReady(machine))
    .sort((a, b) => byUrgency(a.machine, b.machine) || isQueued(a) - isQueued(b));
}

/** Whether it is on its way to becoming a node, with nothing known to be wrong. */
function isJoining(pass: Pass, { machine }: Member): boolean {
  const { firstReadyAt, failure } = machine.status;
  const isAsExpected = healthOf(machine) !== "failing" || OF_A_NEW_NODE.includes(reasonOf(machine));
  return pass.observed.isKubernetes && !firstReadyAt && !failure && isAsExpected;
}

/** A machine's Ready is copied from its host's, so for a moment after a change of profiles it speaks of the old ones. */
function lagsBehindProfiles({ machine, host }: Member): boolean {
  return host !== undefined && !(hasProfilesOf(host, machine) && isReady(host));
}

/** A replacement or a shrinking group has more machines than it wants for a while. The extra ones do not count. */
export function readyOfWanted(members: readonly Member[], wanted: number): number {
  return Math.min(wanted, members.filter(({ machine }) => isReady(machine)).length);
}

function countVerdict(
  pass: Pass,
  replicas: number,
  members: readonly Member[],
  behind = { replace: 0, upgrade: 0 },
): Verdict {
  const waiting = unreadyOf(pass, members);
  const tally = `${readyOfWanted(members, replicas)} of ${count(replicas, "machine")} ready`;
  const first = waiting[0]?.machine;
  const stage = first?.metadata.deletingSince ? "it is being deleted" : "just created";
  const cause = first ? `; ${first.metadata.name}: ${conditionOf(first, READY)?.message || stage}` : "";
  // A failure says more than the work that it holds up.
  const failing = waiting.find((member) => healthOf(member.machine) === "failing" && !isJoining(pass, member));
  if (failing) {
    // A group that has surged may have all the machines that it wants beside this one.
    const shortfall = readyOfWanted(members, replicas) < replicas ? `${tally}; ` : "";
    return fails("MachinesNotReady", `${shortfall}${failing.name}: ${conditionOf(failing.machine, READY)?.message}`);
  }
  if (behind.replace > 0) return fails("Replacing", `${count(behind.replace, "machine")} to replace${cause}`);
  if (behind.upgrade > 0) return fails("Upgrading", `${count(behind.upgrade, "machine")} to upgrade${cause}`);
  if (members.length !== replicas) return fails(members.length < replicas ? "ScalingUp" : "ScalingDown", tally + cause);
  if (first === undefined) return holds("MachinesReady", tally);
  const reason = waiting.every((member) => isJoining(pass, member)) ? "ScalingUp" : "Converging";
  return fails(restingReason(first) ?? reason, tally + cause);
}

function tally(
  pass: Pass,
  before: MachineGroupStatus,
  verdict: Verdict,
  members: readonly Member[],
  wanted: number,
): MachineGroupStatus {
  return {
    ...before,
    conditions: withConditions(before.conditions, { [READY]: verdict }, new Date(pass.nowMs)),
    replicas: members.length,
    readyReplicas: readyOfWanted(members, wanted),
    version: lowest(members.flatMap(({ machine }) => machine.status.version || [])) ?? "",
  };
}

/** Brings a group and its sets up to date, and removes those that have emptied. */
export function groupWrites(pass: Pass, group: GroupState, spec: MachineGroupSpec, editor: GroupEditor): Write[] {
  const { kind, record, reference, members, wanted, settings } = group;
  if (record === undefined || reference === undefined) return [];
  if (wanted === undefined && members.length === 0) return [requestDeletion(kind, record)];
  const sets = group.sets.map((set) => {
    const own = members.filter(({ machine }) => machine.metadata.owner?.uid === set.metadata.uid);
    if (set !== group.currentSet && own.length === 0) return requestDeletion(kinds.machineSet, set);
    const replicas = own.filter(({ leaving }) => !leaving).length;
    const status = {
      ...tally(pass, set.status, countVerdict(pass, replicas, own), own, replicas),
      updatedReplicas: own.length,
      retired: editor.retiredOf(set),
    };
    // Where machines take a change in place, so does their set.
    const { template } = set === group.currentSet ? record.spec : set.spec;
    return update(kinds.machineSet, set, { spec: { ...set.spec, replicas, template }, status });
  });

  const replace = members.filter(group.isOutdated).length;
  const upgrade = members.filter(
    (member) => !group.isOutdated(member) && (member.version !== spec.version || isBeingUpgraded(member)),
  ).length;
  const counted = countVerdict(pass, spec.replicas, members, { replace, upgrade });
  const lagging = counted.reason === "MachinesReady" ? members.filter(lagsBehindProfiles) : [];
  const verdict =
    lagging.length > 0
      ? fails("Converging", `waiting for ${listSome(lagging.map(({ name }) => name))} to converge`)
      : counted;
  if (verdict.reason !== "MachinesReady") {
    const own = pass.waits.filter(({ subject }) => members.some((member) => member.reference === subject));
    const unready = unreadyOf(pass, members);
    const causes = [
      ...new Set([...own.flatMap(({ subject }) => subject ?? []), ...unready.map((member) => member.reference)]),
    ].slice(0, 3);
    const resting =
      causes.length > 0 && own.every((wait) => wait.resting) && unready.every(({ machine }) => restingReason(machine));
    pass.wait(reference, knownReason(verdict.reason), verdict.message, { causes, resting });
  }
  const status = {
    ...tally(pass, record.status, verdict, members, spec.replicas),
    updatedReplicas: members.length - replace - upgrade,
    ...editor.status,
  };
  const { labels, annotations } = wanted ? settings : record.metadata;
  return [update(kind, record, { metadata: { ...record.metadata, labels, annotations }, spec, status }), ...sets];
}
