// Follows a series of repairs in one group, to notice when replacing machines does not help.
import { conditionOf, READY } from "../../../../../libs/api/conditions.js";
import type { HealthCheck, MachineGroupStatus } from "../../../../../libs/api/index.js";
import { durationMs } from "../../../../../libs/api/units.js";
import type { GroupFacts, Member } from "../facts/facts.js";
import { machineConditions } from "./profile-faults.js";

const DEFAULT_HEALTHY_PERIOD_MS = 3_600_000;

function healthyPeriodMs({ settings }: GroupFacts): number {
  const period = settings.healthCheck?.minHealthyPeriod;
  return period ? durationMs(period) : DEFAULT_HEALTHY_PERIOD_MS;
}

/** Returns a cause up to its colon. The rest is specific to one machine, such as its provider's error message. */
function failureOf(cause: string): string {
  return cause.replace(/:.*/s, "");
}

/** Returns when the machine entered the state that makes it unhealthy. */
function failedAtMs({ settings }: GroupFacts, member: Member): number {
  const unhealthy = settings.healthCheck?.unhealthyConditions ?? [];
  const matches = machineConditions(member).filter((condition) =>
    unhealthy.some(({ type, status }) => type === condition.type && status === condition.status),
  );
  // A machine whose Node is gone, or whose provider has failed, stopped being ready then.
  const evidence = matches.length > 0 ? matches : [conditionOf(member.machine, READY)];
  return Math.min(...evidence.map((condition) => Number(condition?.since)));
}

/**
 * Whether an unhealthy machine is a replacement that failed early. This goes by when it failed, and not by the time
 * now, so that waiting does not turn a failed replacement into a new case.
 */
export function isRetry(group: GroupFacts, member: Member): boolean {
  const { machine } = member;
  const { remediatedAt, remediatingSince = remediatedAt } = group.record?.status ?? {};
  if (remediatedAt === undefined) return false;
  const periodMs = healthyPeriodMs(group);
  const createdMs = Number(machine.metadata.createdAt);
  const isReplacement = createdMs >= Number(remediatingSince) && createdMs < Number(remediatedAt) + periodMs;
  if (!isReplacement) return false;
  return !member.hasServed || failedAtMs(group, member) - createdMs < periodMs;
}

/** Whether a machine shows that replacing does not help. `maxRetries` takes the place of this rule. */
export function failsLikeItsPredecessor(group: GroupFacts, check: HealthCheck, member: Member, cause: string): boolean {
  const earlier = group.record?.status.remediatedFailures ?? [];
  return check.maxRetries === undefined && isRetry(group, member) && earlier.includes(failureOf(cause));
}

/**
 * Returns the fields of the group's status that record one more repair. `before` is the status so far, including the
 * repairs that this plan has already begun.
 */
export function recordRepair(
  group: GroupFacts,
  before: Partial<MachineGroupStatus>,
  repair: Readonly<{ member: Member; cause: string; nowMs: number }>,
): Partial<MachineGroupStatus> {
  const now = new Date(repair.nowMs);
  const retried = isRetry(group, repair.member);
  const continues = retried || repair.nowMs - Number(before.remediatedAt) < healthyPeriodMs(group);
  const earlier = continues ? (before.remediatedFailures ?? []) : [];
  return {
    remediatedAt: now,
    remediatingSince: continues ? (before.remediatingSince ?? before.remediatedAt) : now,
    remediatedFailures: [...new Set([...earlier, failureOf(repair.cause)])],
    remediationRetries: retried ? (group.record?.status.remediationRetries ?? 0) + 1 : 0,
  };
}
