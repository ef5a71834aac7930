import { CONNECTED, conditionOf, READY } from "../../../libs/api/conditions.js";
import { type HealthCheck, type MachineGroupStatus, NodeAction } from "../../../libs/api/index.js";
import { count } from "../../../libs/base/text.js";
import { durationMs } from "../../../libs/manifest/units.js";
import type { GroupState, Member } from "../cluster/observe.js";
import type { Pass } from "../cluster/pass.js";
import { isBeforeTurn, onlyLacksTurn } from "../groups/turns.js";
import { brake, type Health, judgeHealth } from "./verdicts.js";

const DEFAULT_HEALTHY_PERIOD_MS = 3_600_000;
/** A machine that cannot even be started fails at once, and so would its replacement, without end. */
const LEAST_RETRY_AFTER_FAILURE_MS = 60_000;

/** Agents come back one by one, each after its own back-off. */
const RECONNECT_GRACE_MS = 120_000;

/** These restart a node's API server, through which its own kubelet reports, so its Node may be Unknown meanwhile. */
function isBeingRestarted({ operations }: Pass, member: Member): boolean {
  const actions = [NodeAction.UPGRADE, NodeAction.RECONFIGURE, NodeAction.RENEW];
  return member.connected && operations.isRunningFor(member, actions);
}

/** The time that a machine of the control plane has spent waiting for others must not count against it. */
function endOfWaiting(pass: Pass, group: GroupState, member: Member): Date | undefined {
  const { turnGivenAt } = group.record?.status ?? {};
  if (!isBeforeTurn(pass, group, member)) return turnGivenAt;
  // It may have waited for long, and have stopped being prepared only a moment ago.
  const hasBeenPassed = Number(turnGivenAt) >= Number(member.createdAt);
  return hasBeenPassed && member.host ? conditionOf(member.host, READY)?.since : undefined;
}

function healthOf(pass: Pass, group: GroupState, check: HealthCheck, member: Member): Health {
  const { machine, host, node } = member;
  const { failure, version, firstReadyAt } = machine.status;
  const { isKubernetes, view, initializedAt, infrastructure } = pass.observed;
  const facts = {
    canTell: !isKubernetes || (initializedAt ? view !== undefined : group.isControlPlane),
    failure: failure?.terminal ? `${failure.reason}: ${failure.message}` : undefined,
    node: (isKubernetes ? node : firstReadyAt) ? "present" : version ? "gone" : "none",
    startedAt: [
      machine.metadata.createdAt,
      conditionOf(machine, "Provisioned")?.since,
      infrastructure && conditionOf(infrastructure, "Ready")?.since,
      initializedAt,
      endOfWaiting(pass, group, member),
    ],
    conditions: [...(node?.conditions ?? []), ...(host?.status.conditions ?? [])],
  } as const;
  return judgeHealth(check, facts, pass.nowMs);
}

/** Whether a machine is itself the replacement of one that failed not long ago. */
export function isRetry({ record, settings }: GroupState, { machine }: Member, nowMs: number): boolean {
  const lastMs = record?.status.remediatedAt?.getTime();
  const { minHealthyPeriod } = settings.healthCheck ?? {};
  if (lastMs === undefined || (machine.metadata.createdAt?.getTime() ?? 0) < lastMs) return false;
  return nowMs - lastMs < (minHealthyPeriod ? durationMs(minHealthyPeriod) : DEFAULT_HEALTHY_PERIOD_MS);
}

/** Whether it fell silent with most of the others, who have only just come back. */
function mayYetReconnect(pass: Pass, hosts: readonly Member[], member: Member): boolean {
  const sinceMs = ({ host }: Member): number => Number((host && conditionOf(host, CONNECTED)?.since) ?? 0);
  const returns = hosts.flatMap((other) => (other.connected ? sinceMs(other) : [])).sort((a, b) => a - b);
  const majorityMs = returns[Math.ceil(hosts.length / 2) - 1] ?? 0;
  if (member.connected || member.host === undefined || sinceMs(member) > majorityMs) return false;
  return !pass.hasPassed(majorityMs + RECONNECT_GRACE_MS);
}

function obstacleTo(
  pass: Pass,
  group: GroupState,
  check: HealthCheck,
  member: Member,
  braked: string | undefined,
): [reason: string, why: string] | undefined {
  if (check.reportOnly) return ["Unhealthy", "its health check only reports"];
  const hosts = pass.observed.members.filter(({ host }) => host);
  const silent = hosts.filter(({ connected }) => !connected).length;
  // It is likelier that the hub is cut off than that they have all failed.
  if (silent > hosts.length / 2)
    return [
      "MostHostsSilent",
      `${silent} of the cluster's ${count(hosts.length, "host")} are silent, so nothing is replaced`,
    ];
  if (mayYetReconnect(pass, hosts, member))
    return ["Reconnecting", "most hosts have only just come back, so it gets two minutes to follow"];
  if (braked) return ["TooManyUnhealthy", braked];
  if (!isRetry(group, member, pass.nowMs)) return undefined;
  const { remediationRetries = 0, remediatedAt } = group.record?.status ?? {};
  if (remediationRetries >= (check.maxRetries ?? Number.POSITIVE_INFINITY))
    return ["RetriesUsed", "it is itself a replacement, and maxRetries is reached"];
  const periodMs = Math.max(
    durationMs(check.retryPeriod),
    member.machine.status.failure ? LEAST_RETRY_AFTER_FAILURE_MS : 0,
  );
  return pass.hasPassed((remediatedAt?.getTime() ?? 0) + periodMs)
    ? undefined
    : ["RetryPending", "it is itself a replacement, so the next waits for the retry period"];
}

/** The machines that the group's health check wants replaced now, each with its cause. */
export function findFailed(pass: Pass, group: GroupState): Map<Member, string> {
  const failed = new Map<Member, string>();
  const check = group.settings.healthCheck;
  if (check === undefined) return failed;
  const checked = group.members
    .filter((member) => !member.held && !member.leaving && !onlyLacksTurn(pass, group, member))
    .map((member) => ({ member, ...healthOf(pass, group, check, member) }));
  const healthy = checked.filter(({ verdict }) => verdict === "healthy").length;
  const limit = check.unhealthyRange
    ? `unhealthyRange is ${check.unhealthyRange}`
    : `maxUnhealthy is ${check.maxUnhealthy}`;
  const braked = brake(check, checked.length, healthy).allowed
    ? undefined
    : `${checked.length - healthy} of ${checked.length} in ${group.name} are not healthy, and ${limit}`;
  for (const { member, verdict, cause, leftMs } of checked) {
    if (leftMs !== undefined) pass.hasPassed(pass.nowMs + leftMs + 1_000);
    if (verdict !== "unhealthy" || isBeingRestarted(pass, member)) continue;
    const [reason, why] = obstacleTo(pass, group, check, member, braked) ?? [];
    if (reason === undefined) failed.set(member, cause);
    else
      pass.wait(member.reference, reason, `${member.name} is unhealthy (${cause}), but ${why}`, {
        release: `mend it, or replace it with \`oakum delete machine ${member.name}\``,
      });
  }
  return failed;
}

/** What a group's status must remember of a repair. `pending` is what this pass has already changed of that status. */
export function statusAfterRepair(
  pass: Pass,
  group: GroupState,
  _pending: Partial<MachineGroupStatus>,
  member: Member,
  _cause: string,
): Partial<MachineGroupStatus> {
  const retries = isRetry(group, member, pass.nowMs) ? (group.record?.status.remediationRetries ?? 0) + 1 : 0;
  return { remediatedAt: new Date(pass.nowMs), remediationRetries: retries };
}
