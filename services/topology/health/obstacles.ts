// The reasons for which a health check leaves an unhealthy machine alone.

import { AVAILABLE, CONNECTED, conditionOf } from "../../../libs/api/conditions.js";
import { ConditionStatus, type HealthCheck } from "../../../libs/api/index.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { count } from "../../../libs/base/text.js";
import { durationMs } from "../../../libs/manifest/units.js";
import type { GroupState, Member } from "../cluster/observe.js";
import type { Pass } from "../cluster/pass.js";
import { fellSilentDuringChange } from "./profile-faults.js";
import { failsLikeItsPredecessor, isRetry } from "./retries.js";
import { brake, type Health } from "./verdicts.js";

export type Checked = Health & Readonly<{ member: Member }>;

/** `why` continues the sentence "NAME is unhealthy, but". `remedy` is what to do, short of deleting the machine. */
export type Obstacle = Readonly<{ reason: Reason; why: string; remedy?: string }>;

/** A machine that cannot even be started fails at once, and so would its replacement. */
const MIN_RETRY_AFTER_FAILURE_MS = 60_000;

/** Agents come back one by one, each after its own back-off. */
const RECONNECT_GRACE_MS = 120_000;

/** Whether it fell silent with most of the others, who have only just come back. */
function mayYetReconnect(pass: Pass, hosts: readonly Member[], member: Member): boolean {
  const sinceMs = ({ host }: Member): number => Number((host && conditionOf(host, CONNECTED)?.since) ?? 0);
  const returns = hosts.flatMap((other) => (other.connected ? sinceMs(other) : [])).sort((a, b) => a - b);
  const majorityMs = returns[Math.ceil(hosts.length / 2) - 1] ?? 0;
  if (member.connected || member.host === undefined || sinceMs(member) > majorityMs) return false;
  return !pass.hasPassed(majorityMs + RECONNECT_GRACE_MS);
}

export function silenceObstacle(pass: Pass, member: Member): Obstacle | undefined {
  const hosts = pass.observed.members.filter(({ host }) => host);
  const silent = hosts.filter(({ connected }) => !connected).length;
  // It is likelier that the hub is cut off than that they have all failed.
  if (silent > hosts.length / 2) {
    const why = `${silent} of the cluster's ${count(hosts.length, "host")} are silent, so nothing is replaced`;
    return { reason: "MostHostsSilent", why };
  }
  if (mayYetReconnect(pass, hosts, member))
    return { reason: "Reconnecting", why: "most hosts have only just come back, so it gets two minutes to follow" };
  if (!fellSilentDuringChange(member)) return undefined;
  return {
    reason: "SilentDuringChange",
    why: "it fell silent while it took a change, which may have cut it off and would reach another host next",
    remedy: "look at its console, and take the change back if that is the cause",
  };
}

export function brakeObstacle(
  group: GroupState,
  check: HealthCheck,
  checked: readonly Checked[],
  member: Member,
): Obstacle | undefined {
  const isDefault = check.maxUnhealthy === "" && check.unhealthyRange === "";
  // Nothing is lost with a machine that has never served, and all the machines of a new group count as not healthy.
  if (isDefault && member.machine.status.firstReadyAt === undefined) return undefined;
  const healthy = checked.filter(({ verdict }) => verdict === "healthy").length;
  if (brake(check, checked.length, healthy).allowed) return undefined;

  const tally = `${checked.length - healthy} of ${checked.length} in ${group.name} are not healthy`;
  const reason = "TooManyUnhealthy";
  if (check.unhealthyRange !== "") return { reason, why: `${tally}, and unhealthyRange is ${check.unhealthyRange}` };
  const limit = isDefault ? "half of the group by default" : check.maxUnhealthy;
  return {
    reason,
    why: `${tally}, and maxUnhealthy is ${limit}`,
    remedy: "look for a cause that they share, raise maxUnhealthy",
  };
}

/** A plain host whose agent is silent may well be serving. A Node that is not ready gets no requests. */
function mayServe(pass: Pass, { machine, host, nodeReady }: Member): boolean {
  if (machine.status.firstReadyAt === undefined || machine.status.failure?.terminal) return false;
  if (pass.observed.isKubernetes) return nodeReady;
  return host !== undefined && conditionOf(host, AVAILABLE)?.status !== ConditionStatus.FALSE;
}

function isKnownToServe(pass: Pass, member: Member): boolean {
  return mayServe(pass, member) && member.connected && !member.leaving && !Object.hasOwn(pass.claims, member.name);
}

/** `going` are the machines that this pass already has replaced. */
export function lastServingObstacle(
  pass: Pass,
  group: GroupState,
  member: Member,
  going: ReadonlyMap<Member, unknown>,
): Obstacle | undefined {
  const carriesOn = (other: Member): boolean => other !== member && isKnownToServe(pass, other) && !going.has(other);
  if (!mayServe(pass, member) || group.members.some(carriesOn)) return undefined;
  return {
    reason: "LastServing",
    why: `it may still serve, and no other machine of ${group.name} is known to`,
    remedy: "mend it, add a replica",
  };
}

export function retryObstacle(
  pass: Pass,
  group: GroupState,
  check: HealthCheck,
  checked: readonly Checked[],
  member: Member,
): Obstacle | undefined {
  const repeat = checked.find(
    (each) => each.verdict === "unhealthy" && failsLikeItsPredecessor(group, check, each.member, each.cause),
  )?.member;
  if (repeat) {
    const who = repeat === member ? "it" : repeat.name;
    return {
      reason: "ReplacementsFail",
      why: `${who} is a replacement that failed in the same way as a machine before it, so nothing more in ${group.name} is replaced`,
      remedy: `find the cause with \`oakum events machine ${repeat.name}\`, then mend ${who}`,
    };
  }
  if (!isRetry(group, member)) return undefined;

  const { remediationRetries = 0, remediatedAt } = group.record?.status ?? {};
  if (check.maxRetries !== undefined && remediationRetries >= check.maxRetries)
    return { reason: "RetriesUsed", why: "it is itself a replacement, and maxRetries is reached" };
  const leastMs = member.machine.status.failure ? MIN_RETRY_AFTER_FAILURE_MS : 0;
  if (pass.hasPassed(Number(remediatedAt) + Math.max(durationMs(check.retryPeriod), leastMs))) return undefined;
  return { reason: "RetryPending", why: "it is itself a replacement, so the next waits for the retry period" };
}
