import { type Condition, ConditionStatus } from "./index.js";
import type { AnyResource } from "./kinds.js";

export const READY = "Ready";
export const CONNECTED = "Connected";
export const AVAILABLE = "Available";
export const MEMBER = "Member";
export const API_ADDRESS_HELD = "ApiAddressHeld";
export const SWEPT = "Swept";

/** Reasons for not being ready about which oakum may do nothing: a hold, drift that is only observed, and the like. */
export const HELD = "Held";
export const DRIFTED = "Drifted";
const RESTING_REASONS: readonly string[] = [
  HELD,
  DRIFTED,
  "Paused",
  "UpgradeDeferred",
  "UpgradeHeld",
  "Aborted",
  "Undone",
  "ClustersHeld",
];

/** A condition without its type and time. */
export type Verdict = Readonly<Pick<Condition, "status" | "reason" | "message">>;

export const holds = (reason: string, message = ""): Verdict => ({ status: ConditionStatus.TRUE, reason, message });
export const fails = (reason: string, message: string): Verdict => ({ status: ConditionStatus.FALSE, reason, message });
export const unknown = (reason: string, message: string): Verdict => ({
  status: ConditionStatus.UNKNOWN,
  reason,
  message,
});

/** Sets conditions by type. `since` moves only with the status, so an unchanged verdict makes no write. */
export function withConditions(
  current: readonly Condition[],
  verdicts: Readonly<Record<string, Verdict>>,
  now: Date,
): Condition[] {
  const byType = new Map(current.map((condition) => [condition.type, condition]));
  for (const [type, { status, reason, message }] of Object.entries(verdicts)) {
    const before = byType.get(type);
    byType.set(type, { type, status, reason, message, since: before?.status === status ? before.since : now });
  }
  return [...byType.values()];
}

type Observed = Partial<{ conditions: Condition[]; observedGeneration: number }>;

export function conditionOf(resource: AnyResource, type: string): Condition | undefined {
  return (resource.status as Observed | undefined)?.conditions?.find((condition) => condition.type === type);
}

export function converges(resource: AnyResource): boolean {
  return (resource.status as Observed | undefined)?.conditions !== undefined;
}

/** False while the status still describes an earlier spec. */
export function isCurrent(resource: AnyResource): boolean {
  const observed = (resource.status as Observed | undefined)?.observedGeneration;
  return observed === undefined || observed >= resource.metadata.generation;
}

export function isReady(resource: AnyResource): boolean {
  return (
    resource.metadata.deletingSince === undefined &&
    isCurrent(resource) &&
    conditionOf(resource, READY)?.status === ConditionStatus.TRUE
  );
}

/** The reason, if it is not ready and will stay so until someone acts. */
export function restingReason(resource: AnyResource): string | undefined {
  const ready = conditionOf(resource, READY);
  const rests =
    isCurrent(resource) && ready?.status === ConditionStatus.FALSE && RESTING_REASONS.includes(ready.reason);
  return rests ? ready.reason : undefined;
}

/** Orders what is not ready: failures, then work in progress, then what only waits for those, then what rests. */
export function byUrgency(a: AnyResource, b: AnyResource): number {
  const rank = (resource: AnyResource): number => {
    const reason = conditionOf(resource, READY)?.reason;
    return restingReason(resource) ? 3 : reason === "WaitingForPermit" ? 2 : Number(reason !== "Failing");
  };
  return rank(a) - rank(b);
}

/** A machine is ready when its host is and its cluster agrees. What the cluster is doing to it says most. */
export function machineReadiness(host: Verdict, told: Verdict | undefined, isNode: boolean): Verdict {
  const member = told ?? (isNode ? fails("Joining", "it is joining the cluster") : undefined);
  if (member === undefined || member.status === ConditionStatus.TRUE) return host;
  const hostSaysMore =
    host.status !== ConditionStatus.TRUE && (member.reason === "Joining" || host.reason === "Failing");
  return hostSaysMore ? host : member;
}
