import { isReady } from "../../../libs/api/conditions.js";
import { type BackupAttempt, BackupCause, NodeAction, SnapshotTask } from "../../../libs/api/index.js";
import { CONTROL_PLANE } from "../../../libs/api/labels.js";
import { restoresSoFar } from "../../../libs/kubernetes/restores.js";
import { lowest } from "../../../libs/kubernetes/versions.js";
import { durationMs } from "../../../libs/manifest/units.js";
import type { Pass } from "../cluster/pass.js";
import { newAttempt, note } from "./standing.js";

type Policy = Readonly<{ everyMs: number; keep: number; beforeUpgrade: boolean }>;

const DEFAULTS: Policy = { everyMs: 6 * 3_600_000, keep: 12, beforeUpgrade: true };
const ON_REQUEST_ONLY: Policy = { ...DEFAULTS, everyMs: 0, beforeUpgrade: false };
const RETRY_SCHEDULED_MS = 300_000;
const RETRY_FOR_UPGRADE_MS = 30_000;
const FRESH_FOR_UPGRADE_MS = 600_000;
const RUNNER_WITHIN_MS = 60_000;

function policyOf({ cluster: { spec }, observed, state }: Pass): Policy {
  if (state.withoutBackups) return ON_REQUEST_ONLY;
  if (spec.backup === undefined) {
    const isSimulated = observed.members.some(({ machine }) => machine.status.simulated);
    return isSimulated ? ON_REQUEST_ONLY : DEFAULTS;
  }
  const { every, keep = DEFAULTS.keep, beforeUpgrade = DEFAULTS.beforeUpgrade } = spec.backup;
  return { everyMs: every ? durationMs(every) : DEFAULTS.everyMs, keep, beforeUpgrade };
}

/** Whether the control plane may go on to this version. Otherwise a backup is taken first. */
export function isBackedUpFor(pass: Pass, version: string): boolean {
  const { last, pending, failed } = pass.status.backup ?? {};
  if (!policyOf(pass).beforeUpgrade) return true;
  if (last?.toVersion === version && pass.nowMs < Number(last.at) + FRESH_FOR_UPGRADE_MS) return true;
  const failure = failed?.toVersion === version ? failed : undefined;
  if (pending === undefined && (failure === undefined || pass.hasPassed(Number(failure.at) + RETRY_FOR_UPGRADE_MS)))
    note(pass, { pending: newAttempt(pass.cluster, BackupCause.UPGRADE, pass.nowMs, version) });
  const message = `the upgrade to ${version} waits for a backup of etcd`;
  if (failure === undefined) pass.wait(pass.subject, "BackingUp", message);
  else
    pass.wait(pass.subject, "BackupFailed", `${message}, which failed and is tried again: ${failure.error}`, {
      release: "mend the cause, or set backup.beforeUpgrade to false",
    });
  return false;
}

function taskOf(pass: Pass, { name, cause }: BackupAttempt): SnapshotTask {
  const nodes = pass.observed.members.filter(({ node }) => node);
  const backup = {
    name,
    cause,
    version: lowest(nodes.flatMap(({ group, version }) => (group === CONTROL_PLANE ? version : []))) ?? "",
    nodes: nodes.map((member) => member.name),
    cordonedNodes: nodes.flatMap((member) => (member.claim ? member.name : [])),
    restoresBefore: restoresSoFar(pass.status.backup),
  };
  return SnapshotTask.fromPartial({ backup, keep: policyOf(pass).keep });
}

/** An empty error is a success. */
export function endBackup(pass: Pass, pending: BackupAttempt, error: string): void {
  const [{ subject }, ended] = [pass, { ...pending, at: new Date(pass.nowMs), error }];
  const what = pending.name + (pending.toVersion && `, before the upgrade to ${pending.toVersion}`);
  if (error === "") pass.events.push({ subject, reason: "BackedUp", message: what });
  else if (error !== pass.status.backup?.failed?.error || pending.cause === BackupCause.REQUEST)
    pass.events.push({ subject, reason: "BackupFailed", message: `${what}: ${error}`, warning: true });
  note(pass, { pending: undefined, ...(error === "" ? { last: ended, failed: undefined } : { failed: ended }) });
}

function take(pass: Pass, pending: BackupAttempt): void {
  const wish = { action: NodeAction.SNAPSHOT, key: pending.name, snapshot: taskOf(pass, pending) };
  const stored = pass.operations.find(wish);
  if (stored?.status.finishedAt)
    return void endBackup(pass, pending, stored.status.error && `on ${stored.spec.host}: ${stored.status.error}`);
  const earlierWaits = pass.waits.length;
  pass.operate(wish);
  // A cluster is no less ready for being backed up.
  const hasNoRunner = pass.waits.splice(earlierWaits).some(({ reason }) => reason === "AgentUnavailable");
  if (hasNoRunner && stored === undefined && pass.hasPassed(Number(pending.at) + RUNNER_WITHIN_MS))
    endBackup(pass, pending, "no host of the control plane is connected, not held, and has a healthy etcd member");
}

function isDue(pass: Pass, initializedAt: Date): boolean {
  const [{ everyMs }, { last, failed }] = [policyOf(pass), pass.status.backup ?? {}];
  if (everyMs === 0) return false;
  // The first is taken as soon as there is a whole cluster to keep.
  const dueMs = last === undefined && isReady(pass.cluster) ? 0 : Number(last?.at ?? initializedAt) + everyMs;
  return pass.hasPassed(Math.max(dueMs, failed ? Number(failed.at) + RETRY_SCHEDULED_MS : 0));
}

export function planBackups(pass: Pass): void {
  const [{ initializedAt }, pending] = [pass.observed, pass.cluster.status.backup?.pending];
  if (initializedAt === undefined) return;
  // Only an attempt that is stored is acted on, so a crash leads to no second backup.
  if (pending) take(pass, pending);
  else if (pass.status.backup?.pending === undefined && isDue(pass, initializedAt))
    note(pass, { pending: newAttempt(pass.cluster, BackupCause.SCHEDULE, pass.nowMs) });
}
