// Decides the next step towards making room in a full etcd.
import { type EtcdMemberUsage, type EtcdReport, NodeAction, type Operation } from "../../../../../libs/api/index.js";
import type { Whole } from "../../../../../libs/api/kinds.js";
import { listSome } from "../../../../../libs/base/text.js";
import { DOES_NOT_FIT, QUOTA_FLAG } from "../../../../../libs/model/kubernetes/etcd-space.js";
import { fromBlueprint, InvalidConfigurationError } from "../facts/configuration.js";
import { type Facts, type GroupFacts, isRunningAny, type Member } from "../facts/facts.js";
import { ETCD_CHANGING_ACTIONS } from "../steps/actions.js";
import { combine, type Decision, NOTHING, wakeAt, warning } from "../steps/decision.js";
import { storedOperation } from "../steps/operation-names.js";
import { run } from "../steps/operations.js";

export type Recovery = Readonly<{
  /** What oakum does about the alarm. It ends the message of the cluster's wait. */
  outlook: string;
  remedy?: string;
  decision?: Decision;
}>;

/** Each attempt may pause members, so there is a break between attempts even if etcd fills up again at once. */
const PAUSE_BETWEEN_ATTEMPTS_MS = 60_000;
const COMPACTING = "oakum is compacting and defragmenting it";
const RAISE_QUOTA = `raise ${QUOTA_FLAG} under controlPlane.bootstrap.etcd.extraArgs in the class, or delete objects`;

function recoveriesOf({ snapshot }: Facts): Whole<Operation>[] {
  return snapshot.operations.filter(({ spec }) => spec.node?.action === NodeAction.RECOVER_ETCD);
}

function machineOf({ members }: GroupFacts, { peerUrl }: EtcdMemberUsage): Member | undefined {
  return members.find((member) => member.peerUrl === peerUrl);
}

/**
 * Reads the quota from the class, as the group's stored template is not updated during an alarm. It is zero if the
 * class sets none.
 */
function wantedQuotaBytes({ blueprint, cluster }: Facts, { wanted, record, replicas }: GroupFacts): number {
  const version = record?.spec.version ?? cluster.spec.version;
  const section = wanted && fromBlueprint(() => blueprint.sectionOf(wanted, version, replicas));
  const text = section?.bootstrap?.etcd?.extraArgs[QUOTA_FLAG] ?? "0";
  if (/^-?\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidConfigurationError(`etcd's ${QUOTA_FLAG} must be a number of bytes, such as 4294967296`);
}

/** Records a recovery that has succeeded, once. */
export function recordRecovery(facts: Facts): Decision {
  const succeeded = recoveriesOf(facts).find(({ status }) => status.finishedAt && status.error === "");
  const finishedAt = succeeded?.status.finishedAt;
  const recordedAtMs = facts.cluster.status.etcdRecoveredAt?.getTime() ?? 0;
  if (finishedAt === undefined || finishedAt.getTime() <= recordedAtMs) return NOTHING;
  const message = "etcd was full and refused writes; it has room again, and its alarm is cleared";
  return combine([
    { clusterStatus: { etcdRecoveredAt: finishedAt } },
    warning(facts.reference, "EtcdRecovered", message),
  ]);
}

/** A machine cannot leave in the usual way before the alarm is cleared, so a deleted machine's member goes first. */
function handleDownMembers(facts: Facts, group: GroupFacts, down: readonly EtcdMemberUsage[]): Recovery {
  const givenUp = down.find((usage) => machineOf(group, usage)?.isLeaving);
  if (givenUp) {
    const removal = { action: NodeAction.REMOVE_MEMBER, member: machineOf(group, givenUp), peerUrl: givenUp.peerUrl };
    const outlook = `oakum first removes the member of ${givenUp.name}, whose machine is leaving`;
    return { outlook, decision: run(facts, removal) };
  }
  const names = listSome(down.map(({ name, peerUrl }) => name || peerUrl));
  const giveUp = down.every((usage) => machineOf(group, usage)) ? "oakum delete machine" : "etcdctl member remove";
  return {
    outlook: `oakum makes room only while every member answers, and waits for ${names}`,
    remedy: `bring it back, or give it up with \`${giveUp}\``,
  };
}

/** Restarts one member after another with the wanted quota. Returns undefined once all have it. */
function raiseQuota(facts: Facts, group: GroupFacts, report: EtcdReport, etcdQuotaBytes: number): Recovery | undefined {
  for (const usage of report.members) {
    const member = machineOf(group, usage);
    if (member === undefined || usage.quotaBytes === 0 || usage.quotaBytes >= etcdQuotaBytes) continue;
    const { peerUrl, name } = member;
    const key = String(etcdQuotaBytes);
    const raising = run(facts, { action: NodeAction.RAISE_ETCD_QUOTA, member, peerUrl, etcdQuotaBytes, key });
    if (raising.isDone) continue;
    // What an earlier try at making room has found does not hold for the new quota.
    const decision = combine([raising, { removeOperations: recoveriesOf(facts) }]);
    return { outlook: `oakum is raising the quota of ${name}`, decision };
  }
  return undefined;
}

/**
 * Follows the last attempt, and removes it to make way for the next. `isSameAttempt` says that the next would find the
 * same data and quota.
 */
function followAttempt(facts: Facts, last: Whole<Operation>, isSameAttempt: boolean): Recovery {
  const removal = { removeOperations: [last] };
  const { finishedAt, error } = last.status;
  // An attempt that succeeded has been recorded by now. One that has not ended is on a host that has fallen silent.
  if (finishedAt === undefined || error === "") return { outlook: COMPACTING, decision: removal };

  const retryAtMs = finishedAt.getTime() + PAUSE_BETWEEN_ATTEMPTS_MS;
  const retry = facts.nowMs < retryAtMs ? wakeAt(retryAtMs) : removal;
  if (error.startsWith(DOES_NOT_FIT))
    return { outlook: error, remedy: RAISE_QUOTA, decision: isSameAttempt ? NOTHING : retry };
  return { outlook: `making room has failed, and is tried again every minute: ${error}`, decision: retry };
}

function makeRoom(facts: Facts, group: GroupFacts, report: EtcdReport): Recovery {
  const reporting = group.members.filter(({ isConnected, host }) => isConnected && host?.status.kubernetes?.etcd);
  const member = reporting.find(({ isHeld }) => !isHeld) ?? reporting[0];
  // The key holds what decides whether the data fits, so a try under the same key would end as the last one did.
  const key = [report.revision, ...report.members.map(({ quotaBytes }) => quotaBytes)].join(" ");
  const request = { action: NodeAction.RECOVER_ETCD, member, key };

  const [last] = recoveriesOf(facts);
  if (last) return followAttempt(facts, last, storedOperation(facts, request) === last);
  const startAtMs = Number(facts.cluster.status.etcdRecoveredAt ?? 0) + PAUSE_BETWEEN_ATTEMPTS_MS;
  if (facts.nowMs >= startAtMs) return { outlook: COMPACTING, decision: run(facts, request) };
  const outlook = "oakum has just cleared the alarm, and goes on a minute after that if it is back";
  return { outlook, decision: wakeAt(startAtMs) };
}

/** Plans the recovery, at a time when none of its own operations is running. */
export function planRecovery(facts: Facts, group: GroupFacts, report: EtcdReport): Recovery {
  const quotaBytes = wantedQuotaBytes(facts, group);
  const busy = group.members.find((member) => member.isConnected && isRunningAny(member, ETCD_CHANGING_ACTIONS));
  if (busy) return { outlook: `an earlier step on ${busy.name} must end before oakum makes room` };

  const down = report.members.filter(({ healthy }) => !healthy);
  if (down.length > 0) return handleDownMembers(facts, group, down);
  return raiseQuota(facts, group, report, quotaBytes) ?? makeRoom(facts, group, report);
}
