// Reads and writes the conditions in a resource's status, and says what they amount to.
import { type Condition, ConditionStatus } from "./index.js";
import type { AnyResource } from "./kinds.js";
import { isFailure, knownReason, type Reason, severityOf, urgencyOf } from "./reasons.js";

// The types of condition.
export const READY = "Ready";
export const CONNECTED = "Connected";
export const AVAILABLE = "Available";
export const MEMBER = "Member";
/**
 * A machine has this condition only while it is false, which means that one of its cluster's steps keeps failing on it.
 */
export const PROGRESSING = "Progressing";
export const API_ADDRESS_HELD = "ApiAddressHeld";
export const SWEPT = "Swept";

// Two reasons that other code looks for.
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

/** Sets conditions by type. `since` changes only when the status does, so an unchanged verdict causes no write. */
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

/** The fields that the statuses of most kinds have in common. */
type CommonStatus = Partial<{ conditions: Condition[]; observedGeneration: number }>;

const commonStatusOf = (resource: AnyResource): CommonStatus | undefined => resource.status;

export function conditionOf(resource: AnyResource, type: string): Condition | undefined {
  return commonStatusOf(resource)?.conditions?.find((condition) => condition.type === type);
}

/** Whether the resource is of a kind that has conditions, and so can be waited for. */
export function converges(resource: AnyResource): boolean {
  return commonStatusOf(resource)?.conditions !== undefined;
}

/** Whether the status describes the newest spec, and not an earlier one. */
export function isCurrent(resource: AnyResource): boolean {
  const observed = commonStatusOf(resource)?.observedGeneration;
  return observed === undefined || observed >= resource.metadata.generation;
}

export function isReady(resource: AnyResource): boolean {
  return (
    resource.metadata.deletingSince === undefined &&
    isCurrent(resource) &&
    conditionOf(resource, READY)?.status === ConditionStatus.TRUE
  );
}

/** Returns the reason if the resource is not ready, and will stay so until someone acts. */
export function restingReason(resource: AnyResource): Reason | undefined {
  const ready = conditionOf(resource, READY);
  const isResting =
    isCurrent(resource) && ready?.status === ConditionStatus.FALSE && severityOf(ready.reason) === "resting";
  return isResting ? knownReason(ready.reason) : undefined;
}

/** Returns the reason why the resource is ready, or why it is not. */
export function reasonOf(resource: AnyResource): string {
  const ready = isCurrent(resource) ? conditionOf(resource, READY) : undefined;
  if (resource.metadata.deletingSince && ready?.status !== ConditionStatus.FALSE) return "Deleting";
  return ready?.reason ?? "Pending";
}

export const HEALTHS = ["failing", "working", "resting", "ready"] as const;
export type Health = (typeof HEALTHS)[number];

/**
 * Rates how much attention a resource needs. A held host is resting even if it is Ready, since nothing would repair it.
 */
export function healthOf(resource: AnyResource): Health {
  const severity = severityOf(reasonOf(resource));
  if (severity === "failing" || severity === "resting") return severity;
  return isReady(resource) ? "ready" : "working";
}

/** Orders resources that are not ready: failing, then working, then waiting, then resting. */
export function byUrgency(a: AnyResource, b: AnyResource): number {
  return urgencyOf(reasonOf(a)) - urgencyOf(reasonOf(b));
}

/** Whether a host that is not ready explains a machine's state better than its cluster does. */
function hostExplainsBetter(host: Verdict, member: Verdict): boolean {
  if (host.status === ConditionStatus.TRUE) return false;
  if (member.reason === "Joining" || host.reason === "Failing") return true;
  // A machine that is leaving may well be dead, which does not block its removal.
  return isFailure(host.reason) && severityOf(member.reason) === "working" && member.reason !== "Leaving";
}

/**
 * A machine is ready when its host is ready and its cluster agrees. Otherwise the cluster's reason usually comes first.
 */
export function machineReadiness(host: Verdict, machine: AnyResource, isNode: boolean): Verdict {
  const fromCluster = conditionOf(machine, PROGRESSING) ?? conditionOf(machine, MEMBER);
  const member = fromCluster ?? (isNode ? conditionFalse("Joining", "it is joining the cluster") : undefined);
  if (member === undefined || member.status === ConditionStatus.TRUE) return host;
  return hostExplainsBetter(host, member) ? host : member;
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
