// Says whether some machines are ready, and if not, which of them explains that best.
import {
  byUrgency,
  conditionFalse,
  conditionOf,
  conditionTrue,
  healthOf,
  isReady,
  READY,
  reasonOf,
  restingReason,
  type Verdict,
} from "../../../../../libs/api/conditions.js";
import type { Wait } from "../../../../../libs/api/index.js";
import type { Reason } from "../../../../../libs/api/reasons.js";
import { count } from "../../../../../libs/base/text.js";
import type { Facts, Member } from "../facts/facts.js";

/** The machines of a group or of one of its sets. */
export type Census = Readonly<{
  replicas: number;
  members: readonly Member[];
  /** The machines that are not ready, with the one that needs most attention first. */
  unready: readonly Member[];
  toReplace: number;
  toUpgrade: number;
}>;

/** A node passes through these between its join and its first pod. */
const REASONS_OF_A_NEW_NODE: readonly string[] = [
  "NodeNotReady",
  "ComponentsUnhealthy",
  "ControlPlaneSilent",
] satisfies Reason[];

/** A replacement or a shrinking group has more machines than it wants for a while. The extra ones do not count. */
export function readyOfWanted(members: readonly Member[], wanted: number): number {
  return Math.min(wanted, members.filter(({ machine }) => isReady(machine)).length);
}

/** Among equals, a machine that is at work says more than one that waits for its turn. */
export function unreadyAmong(members: readonly Member[], waits: readonly Wait[]): Member[] {
  const queued = new Set(waits.filter(({ reason }) => reason === "TurnPending").map(({ subject }) => subject));
  const isQueued = ({ reference }: Member): number => Number(queued.has(reference));
  return members
    .filter(({ machine }) => !isReady(machine))
    .sort((a, b) => byUrgency(a.machine, b.machine) || isQueued(a) - isQueued(b));
}

/** Whether it is on its way to becoming a node, with nothing known to be wrong. */
function isJoining({ isKubernetes }: Facts, { machine, hasServed }: Member): boolean {
  const isAsExpected = healthOf(machine) !== "failing" || REASONS_OF_A_NEW_NODE.includes(reasonOf(machine));
  return isKubernetes && !hasServed && !machine.status.failure && isAsExpected;
}

function describeUnready({ name, machine }: Member): string {
  const stage = machine.metadata.deletingSince ? "it is being deleted" : "just created";
  return `${name}: ${conditionOf(machine, READY)?.message || stage}`;
}

export function readinessOf(facts: Facts, { replicas, members, unready, toReplace, toUpgrade }: Census): Verdict {
  const readyCount = readyOfWanted(members, replicas);
  const tally = `${readyCount} of ${count(replicas, "machine")} ready`;

  // A failure says more than the work that it holds up.
  const failing = unready.find((member) => healthOf(member.machine) === "failing" && !isJoining(facts, member));
  if (failing) {
    // A group that has surged may have all the machines that it wants beside this one.
    const shortfall = readyCount < replicas ? `${tally}; ` : "";
    return conditionFalse(
      "MachinesNotReady",
      `${shortfall}${failing.name}: ${conditionOf(failing.machine, READY)?.message}`,
    );
  }

  const [first] = unready;
  const cause = first ? `; ${describeUnready(first)}` : "";
  if (toReplace > 0) return conditionFalse("Replacing", `${count(toReplace, "machine")} to replace${cause}`);
  if (toUpgrade > 0) return conditionFalse("Upgrading", `${count(toUpgrade, "machine")} to upgrade${cause}`);
  if (members.length < replicas) return conditionFalse("ScalingUp", tally + cause);
  if (members.length > replicas) return conditionFalse("ScalingDown", tally + cause);
  if (first === undefined) return conditionTrue("MachinesReady", tally);
  const reason = unready.every((member) => isJoining(facts, member)) ? "ScalingUp" : "Converging";
  return conditionFalse(restingReason(first.machine) ?? reason, tally + cause);
}
