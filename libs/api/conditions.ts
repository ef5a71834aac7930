import { type Condition, ConditionStatus } from "./index.js";
import type { AnyResource } from "./kinds.js";

export const READY = "Ready";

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
