// What a cluster does while its etcd has an alarm, and so refuses writes.
import {
  type EtcdAlarm,
  type EtcdReport,
  NodeAction,
  type Operation,
  RestorePhase,
} from "../../../../../libs/api/index.js";
import type { Whole } from "../../../../../libs/api/kinds.js";
import { listSome } from "../../../../../libs/base/text.js";
import { describeUsage, NOSPACE } from "../../../../../libs/model/kubernetes/etcd-space.js";
import type { Facts, GroupFacts } from "../facts/facts.js";
import { combine, type Decision, NOTHING, wait } from "../steps/decision.js";
import { failPendingBackup, planBackups } from "./plan-backups.js";
import { planRecovery, type Recovery } from "./plan-recovery.js";

const RECOVERY_ACTIONS: readonly NodeAction[] = [NodeAction.RECOVER_ETCD, NodeAction.RAISE_ETCD_QUOTA];

/** Returns the newest report on etcd. Only the control plane's agents are trusted to give one. */
function latestReport({ members }: GroupFacts): EtcdReport | undefined {
  const reports = members
    .filter(({ isConnected }) => isConnected)
    .flatMap(({ host }) => host?.status.kubernetes?.etcd ?? []);
  return reports.sort((a, b) => b.revision - a.revision)[0];
}

/**
 * A restore replaces the data that the alarm is about. But a backup can hold an alarm too, and catching up needs
 * writes.
 */
function restoreGoesFirst({ cluster }: Facts): boolean {
  const restore = cluster.status.backup?.restore;
  if (restore === undefined) return false;
  return restore.phase !== RestorePhase.CATCH_UP || restore.abandonedIn !== RestorePhase.UNSPECIFIED;
}

function runningRecovery({ snapshot }: Facts, { members }: GroupFacts): Whole<Operation> | undefined {
  return snapshot.operations.find(
    ({ spec, status }) =>
      RECOVERY_ACTIONS.includes(spec.node?.action ?? NodeAction.UNSPECIFIED) &&
      !status.finishedAt &&
      members.some(({ name, isConnected }) => name === spec.host && isConnected),
  );
}

function describeFull(report: EtcdReport | undefined): string {
  const [fullest] = (report?.members ?? [])
    .filter(({ sizeBytes }) => sizeBytes > 0)
    .sort((a, b) => a.quotaBytes - a.sizeBytes - (b.quotaBytes - b.sizeBytes));
  const usage = fullest ? ` (${fullest.name} has ${describeUsage(fullest)})` : "";
  return `etcd is full and refuses writes${usage}`;
}

function waitForPeople(facts: Facts, alarms: readonly EtcdAlarm[]): Decision {
  const named = listSome(alarms.map(({ type, member }) => (member ? `${type} for ${member}` : type)));
  const message = `etcd has the alarm ${named} and refuses writes; oakum never clears it, and changes nothing meanwhile`;
  const remedy = `\`oakum cluster restore ${facts.reference.name}\`, or fix the member and run \`etcdctl alarm disarm\``;
  return combine([
    wait(facts.reference, "EtcdAlarm", message, { remedy }),
    // A backup would hold the alarm and perhaps wrong data, and would push out an older one that is good.
    failPendingBackup(facts, `etcd has the alarm ${named}`),
  ]);
}

/** Decides how to make room in etcd. Returns undefined if etcd is not full. */
function recoveryOf(facts: Facts, controlPlane: GroupFacts, report: EtcdReport | undefined): Recovery | undefined {
  // A member that is being defragmented or restarted reports nothing, and it may be the only one.
  const running = runningRecovery(facts, controlPlane);
  if (running === undefined) return report && planRecovery(facts, controlPlane, report);
  const isRaising = running.spec.node?.action === NodeAction.RAISE_ETCD_QUOTA;
  const doing = isRaising ? `raising the quota of ${running.spec.host}` : "compacting and defragmenting it";
  return { outlook: `oakum is ${doing}` };
}

/**
 * Returns the whole plan while etcd has an alarm, and otherwise undefined. Nothing else is planned during an alarm: no
 * drain or join could succeed, and Nodes' conditions are not updated, so a health check would replace healthy machines.
 */
export function planEtcdAlarms(facts: Facts): Decision | undefined {
  const { controlPlane } = facts;
  if (controlPlane === undefined || restoreGoesFirst(facts)) return undefined;
  const report = latestReport(controlPlane);
  const otherAlarms = report?.alarms.filter(({ type }) => type !== NOSPACE) ?? [];
  if (otherAlarms.length > 0) return waitForPeople(facts, otherAlarms);

  const recovery = recoveryOf(facts, controlPlane, report);
  if (recovery === undefined) return undefined;
  const { outlook, remedy, decision = NOTHING } = recovery;
  return combine([
    decision,
    wait(facts.reference, "EtcdFull", `${describeFull(report)}; ${outlook}`, { remedy }),
    // A full etcd still gives snapshots.
    facts.cluster.status.backup?.restore ? NOTHING : planBackups(facts),
  ]);
}
