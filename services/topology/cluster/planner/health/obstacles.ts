// The reasons for which a health check leaves an unhealthy machine alone.
import { AVAILABLE, CONNECTED, conditionOf } from "../../../../../libs/api/conditions.js";
import { ConditionStatus, type HealthCheck } from "../../../../../libs/api/index.js";
import type { Reason } from "../../../../../libs/api/reasons.js";
import { durationMs } from "../../../../../libs/api/units.js";
import { count } from "../../../../../libs/base/text.js";
import type { Facts, GroupFacts, Member } from "../facts/facts.js";
import type { Checked } from "./check-members.js";
import { fellSilentDuringChange } from "./profile-faults.js";
import { failsLikeItsPredecessor, isRetry } from "./retries.js";
import { unhealthyAllowance } from "./verdicts.js";

export type RepairObstacle = Readonly<{
  reason: Reason;
  /** Continues the sentence "NAME is unhealthy, but". */
  why: string;
  /** What people can do, short of deleting the machine. */
  remedy?: string;
  /** When the obstacle goes away by itself, if it does. */
  untilMs?: number;
}>;

/** What the obstacles need to know of the other machines. It is worked out once for a group. */
type GroupSurvey = Readonly<{
  facts: Facts;
  group: GroupFacts;
  check: HealthCheck;
  checkedCount: number;
  healthyCount: number;
  /** These two count the hosts of the whole cluster. */
  hostCount: number;
  silentCount: number;
  /** Since when at least half of the cluster's hosts have been connected. */
  majorityConnectedAtMs: number;
  knownToServe: readonly Member[];
  /** A replacement that has failed in the same way as a machine before it. */
  repeatedFailure: Member | undefined;
}>;

/** A machine that cannot even be started fails at once, and so would its replacement. */
const MIN_RETRY_AFTER_FAILURE_MS = 60_000;

/** Agents come back one by one, each after its own back-off. */
const RECONNECT_GRACE_MS = 120_000;

/** When its agent last connected or fell silent. */
function connectionChangedAtMs({ host }: Member): number {
  return Number((host && conditionOf(host, CONNECTED)?.since) ?? 0);
}

/** A plain host whose agent is silent may well be serving. A Node that is not ready gets no requests. */
function mayServe({ isKubernetes }: Facts, { machine, host, hasServed, isNodeReady }: Member): boolean {
  if (!hasServed || machine.status.failure?.terminal) return false;
  if (isKubernetes) return isNodeReady;
  return host !== undefined && conditionOf(host, AVAILABLE)?.status !== ConditionStatus.FALSE;
}

function isKnownToServe(facts: Facts, member: Member): boolean {
  return mayServe(facts, member) && member.isConnected && !member.isLeaving && member.claim === undefined;
}

export function surveyGroup(
  facts: Facts,
  group: GroupFacts,
  check: HealthCheck,
  checked: readonly Checked[],
): GroupSurvey {
  const withHosts = facts.members.filter(({ host }) => host !== undefined);
  const connected = withHosts.filter(({ isConnected }) => isConnected);
  const connectedAtMs = connected.map(connectionChangedAtMs).sort((a, b) => a - b);
  const repeated = checked.find(
    ({ verdict, member, cause }) => verdict === "unhealthy" && failsLikeItsPredecessor(group, check, member, cause),
  );
  return {
    facts,
    group,
    check,
    checkedCount: checked.length,
    healthyCount: checked.filter(({ verdict }) => verdict === "healthy").length,
    hostCount: withHosts.length,
    silentCount: withHosts.length - connected.length,
    majorityConnectedAtMs: connectedAtMs[Math.ceil(withHosts.length / 2) - 1] ?? 0,
    knownToServe: group.members.filter((member) => isKnownToServe(facts, member)),
    repeatedFailure: repeated?.member,
  };
}

/** It is likelier that the hub is cut off than that most hosts have failed together. */
function mostHostsSilent({ silentCount, hostCount }: GroupSurvey): RepairObstacle | undefined {
  if (silentCount <= hostCount / 2) return undefined;
  const why = `${silentCount} of the cluster's ${count(hostCount, "host")} are silent, so nothing is replaced`;
  return { reason: "MostHostsSilent", why };
}

/** The host fell silent with most of the others, and those have only just come back. */
function mayYetReconnect({ facts, majorityConnectedAtMs }: GroupSurvey, member: Member): RepairObstacle | undefined {
  if (member.isConnected || member.host === undefined) return undefined;
  const untilMs = majorityConnectedAtMs + RECONNECT_GRACE_MS;
  if (connectionChangedAtMs(member) > majorityConnectedAtMs || facts.nowMs >= untilMs) return undefined;
  const why = "most hosts have only just come back, so it gets two minutes to follow";
  return { reason: "Reconnecting", why, untilMs };
}

function silentDuringChange(member: Member): RepairObstacle | undefined {
  if (!fellSilentDuringChange(member)) return undefined;
  return {
    reason: "SilentDuringChange",
    why: "it fell silent while it took a change, which may have cut it off and would reach another host next",
    remedy: "look at its console, and take the change back if that is the cause",
  };
}

function tooManyUnhealthy(
  { group, check, checkedCount, healthyCount }: GroupSurvey,
  member: Member,
): RepairObstacle | undefined {
  const isDefault = check.maxUnhealthy === "" && check.unhealthyRange === "";
  // Nothing is lost with a machine that has never served, and all the machines of a new group count as not healthy.
  if (isDefault && !member.hasServed) return undefined;
  if (unhealthyAllowance(check, checkedCount, healthyCount).allowed) return undefined;

  const tally = `${checkedCount - healthyCount} of ${checkedCount} in ${group.name} are not healthy`;
  const reason = "TooManyUnhealthy";
  if (check.unhealthyRange !== "") return { reason, why: `${tally}, and unhealthyRange is ${check.unhealthyRange}` };
  const limit = isDefault ? "half of the group by default" : check.maxUnhealthy;
  return {
    reason,
    why: `${tally}, and maxUnhealthy is ${limit}`,
    remedy: "look for a cause that they share, raise maxUnhealthy",
  };
}

function replacementsFail({ group, repeatedFailure }: GroupSurvey, member: Member): RepairObstacle | undefined {
  if (repeatedFailure === undefined) return undefined;
  const who = repeatedFailure === member ? "it" : repeatedFailure.name;
  return {
    reason: "ReplacementsFail",
    why: `${who} is a replacement that failed in the same way as a machine before it, so nothing more in ${group.name} is replaced`,
    remedy: `find the cause with \`oakum events machine ${repeatedFailure.name}\`, then fix ${who}`,
  };
}

function retryLimit({ facts, group, check }: GroupSurvey, member: Member): RepairObstacle | undefined {
  if (!isRetry(group, member)) return undefined;
  const { remediationRetries = 0, remediatedAt } = group.record?.status ?? {};
  if (check.maxRetries !== undefined && remediationRetries >= check.maxRetries) {
    return { reason: "RetriesUsed", why: "it is itself a replacement, and maxRetries is reached" };
  }

  const minPauseMs = member.machine.status.failure ? MIN_RETRY_AFTER_FAILURE_MS : 0;
  const untilMs = Number(remediatedAt) + Math.max(durationMs(check.retryPeriod), minPauseMs);
  if (facts.nowMs >= untilMs) return undefined;
  return { reason: "RetryPending", why: "it is itself a replacement, so the next waits for the retry period", untilMs };
}

function lastServing(
  survey: GroupSurvey,
  member: Member,
  going: ReadonlyMap<Member, unknown>,
): RepairObstacle | undefined {
  if (!mayServe(survey.facts, member)) return undefined;
  if (survey.knownToServe.some((other) => other !== member && !going.has(other))) return undefined;
  return {
    reason: "LastServing",
    why: `it may still serve, and no other machine of ${survey.group.name} is known to`,
    remedy: "fix it, add a replica",
  };
}

/**
 * Finds the reason to keep an unhealthy machine, if there is one. `going` holds the machines that this plan replaces
 * already.
 */
export function obstacleToRepair(
  survey: GroupSurvey,
  member: Member,
  going: ReadonlyMap<Member, unknown>,
): RepairObstacle | undefined {
  if (survey.check.reportOnly) return { reason: "Unhealthy", why: "its health check only reports" };
  return (
    mostHostsSilent(survey) ??
    mayYetReconnect(survey, member) ??
    silentDuringChange(member) ??
    tooManyUnhealthy(survey, member) ??
    replacementsFail(survey, member) ??
    retryLimit(survey, member) ??
    lastServing(survey, member, going)
  );
}
