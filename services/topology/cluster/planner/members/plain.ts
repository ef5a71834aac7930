import { conditionOf, MEMBER } from "../../../../../libs/api/conditions.js";
import { durationMs } from "../../../../../libs/api/units.js";
import { DONE, PENDING, type Progress, waitUntil } from "../steps/progress.js";
import type { MemberWork, Procedures } from "./work.js";

const DEFAULT_DRAIN_MS = 3_000;

function drainMsOf({ group, member }: MemberWork): number {
  if (group.settings.drainTimeout) return durationMs(group.settings.drainTimeout);
  return member.machine.status.simulated ? 0 : DEFAULT_DRAIN_MS;
}

/** Whoever sends requests to ready machines needs a moment to see that this one no longer is. */
function leave(work: MemberWork): Progress {
  const { facts, member } = work;
  const drainMs = drainMsOf(work);
  if (!member.isConnected || !member.hasServed || drainMs === 0) return DONE;
  const unreadySince = conditionOf(member.machine, MEMBER)?.since;
  if (unreadySince === undefined) return PENDING;
  // A balancer that has just dropped it may still have requests under way.
  const droppedAtMs = member.host?.status.asPeer?.droppedAt?.getTime() ?? 0;
  return waitUntil(facts, Math.max(unreadySince.getTime(), droppedAtMs) + drainMs);
}

/** Groups of hosts with no Kubernetes. */
export const plain: Procedures = {
  join: () => DONE,
  upgrade: () => DONE,
  leave,
  disband: () => DONE,
  membership: () => undefined,
};
