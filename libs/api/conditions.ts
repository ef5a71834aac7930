import { type Condition, ConditionStatus } from "./index.js";
import type { AnyResource } from "./kinds.js";
import { isFailure, knownReason, type Reason, severityOf, urgencyOf } from "./reasons.js";

export const READY = "Ready";
export const CONNECTED = "Connected";
export const AVAILABLE = "Available";
export const MEMBER = "Member";
/** A machine has this only while it is false: a step that its cluster takes with it keeps failing. */
export const PROGRESSING = "Progressing";
export const API_ADDRESS_HELD = "ApiAddressHeld";
export const SWEPT = "Swept";

export const HELD = "Held";
export const DRIFTED = "Drifted";

/** A condition without its type and time. */
export type Verdict = Readonly<Pick<Condition, "status" | "reason" | "message">>;

export const conditionTrue = (reason: Reason, message = ""): Verdict => ({
  status: ConditionStatus.TRUE,
  reason,
  message,
});
export const conditionFalse = (reason: Reason, message: string): Verdict => ({
  status: ConditionStatus.FALSE,
  reason,
  message,
});
export const conditionUnknown = (reason: Reason, message: string): Verdict => ({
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
export function restingReason(resource: AnyResource): Reason | undefined {
  const ready = conditionOf(resource, READY);
  const rests =
    isCurrent(resource) && ready?.status === ConditionStatus.FALSE && severityOf(ready.reason) === "resting";
  return rests ? knownReason(ready.reason) : undefined;
}

/** Why it is ready, or is not. */
export function reasonOf(resource: AnyResource): string {
  const ready = isCurrent(resource) ? conditionOf(resource, READY) : undefined;
  if (resource.metadata.deletingSince && ready?.status !== ConditionStatus.FALSE) return "Deleting";
  return ready?.reason ?? "Pending";
}

export const HEALTHS = ["failing", "working", "resting", "ready"] as const;
export type Health = (typeof HEALTHS)[number];

/** How much attention it needs. A held host rests even if it is Ready, since nothing would repair it. */
export function healthOf(resource: AnyResource): Health {
  const severity = severityOf(reasonOf(resource));
  if (severity === "failing" || severity === "resting") return severity;
  return isReady(resource) ? "ready" : "working";
}

/** Orders what is not ready: failures, then work in progress, then what only waits for those, then what rests. */
export function byUrgency(a: AnyResource, b: AnyResource): number {
  return urgencyOf(reasonOf(a)) - urgencyOf(reasonOf(b));
}

/** Whether a host that is not ready explains a machine's state better than its cluster does. */
function hostSaysMore(host: Verdict, member: Verdict): boolean {
  if (host.status === ConditionStatus.TRUE) return false;
  if (member.reason === "Joining" || host.reason === "Failing") return true;
  // A machine that leaves may well be dead, and that holds nothing up.
  return isFailure(host.reason) && severityOf(member.reason) === "working" && member.reason !== "Leaving";
}

/** A machine is ready when its host is and its cluster agrees. What the cluster is doing to it says most. */
export function machineReadiness(host: Verdict, machine: AnyResource, isNode: boolean): Verdict {
  const told = conditionOf(machine, PROGRESSING) ?? conditionOf(machine, MEMBER);
  const member = told ?? (isNode ? conditionFalse("Joining", "it is joining the cluster") : undefined);
  if (member === undefined || member.status === ConditionStatus.TRUE) return host;
  return hostSaysMore(host, member) ? host : member;
}

/** Sets the conditions that a machine's cluster decides. With no `failure`, the machine loses `Progressing`. */
export function withClusterConditions(
  current: readonly Condition[],
  { member, failure }: Readonly<{ member: Verdict | undefined; failure: Verdict | undefined }>,
  now: Date,
): Condition[] {
  const kept = current.filter(({ type }) => failure !== undefined || type !== PROGRESSING);
  const verdicts: Record<string, Verdict> = {};
  if (member) verdicts[MEMBER] = member;
  if (failure) verdicts[PROGRESSING] = failure;
  return withConditions(kept, verdicts, now);
}
