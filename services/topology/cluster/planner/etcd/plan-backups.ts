// A backup is first stored in the cluster's status as pending, and only then taken, so that a crash cannot cause a
// second one.
import { isReady } from "../../../../../libs/api/conditions.js";
import { type BackupAttempt, BackupCause, NodeAction, SnapshotTask } from "../../../../../libs/api/index.js";
import { CONTROL_PLANE } from "../../../../../libs/api/labels.js";
import { durationMs } from "../../../../../libs/api/units.js";
import { restoresSoFar } from "../../../../../libs/model/kubernetes/restores.js";
import { lowest } from "../../../../../libs/model/kubernetes/versions.js";
import { type Facts, namesOf } from "../facts/facts.js";
import { combine, type Decision, NOTHING, wait, wakeAt, warning } from "../steps/decision.js";
import { storedOperation } from "../steps/operation-names.js";
import { run } from "../steps/operations.js";
import { DONE, type Progress, pending } from "../steps/progress.js";
import { newAttempt } from "./standing.js";

/** An `everyMs` of zero means that there is no schedule. */
type Policy = Readonly<{ everyMs: number; keep: number; beforeUpgrade: boolean }>;

const DEFAULTS: Policy = { everyMs: 6 * 3_600_000, keep: 12, beforeUpgrade: true };
const ON_REQUEST_ONLY: Policy = { ...DEFAULTS, everyMs: 0, beforeUpgrade: false };
const RETRY_SCHEDULED_MS = 300_000;
const RETRY_FOR_UPGRADE_MS = 30_000;
const FRESH_FOR_UPGRADE_MS = 600_000;
const AGENT_WITHIN_MS = 60_000;

function policyOf({ cluster, members }: Facts): Policy {
  if (cluster.spec.backup === undefined) {
    const isSimulated = members.some(({ machine }) => machine.status.simulated);
    return isSimulated ? ON_REQUEST_ONLY : DEFAULTS;
  }
  const { every, keep = DEFAULTS.keep, beforeUpgrade = DEFAULTS.beforeUpgrade } = cluster.spec.backup;
  return { everyMs: every ? durationMs(every) : DEFAULTS.everyMs, keep, beforeUpgrade };
}

function requestBackupAt(facts: Facts, timeMs: number, cause: BackupCause, toVersion = ""): Decision {
  if (facts.nowMs < timeMs) return wakeAt(timeMs);
  return { backupStatus: { pending: newAttempt(facts.cluster, cause, facts.nowMs, toVersion) } };
}

/** A step that is done once there is a fresh backup for the upgrade to this version, if the cluster wants one. */
export function backUpBeforeUpgrade(facts: Facts, version: string): Progress {
  const status = facts.cluster.status.backup;
  const isFresh = status?.last?.toVersion === version && facts.nowMs < Number(status.last.at) + FRESH_FOR_UPGRADE_MS;
  if (isFresh || !policyOf(facts).beforeUpgrade) return DONE;

  const failure = status?.failed?.toVersion === version ? status.failed : undefined;
  const startAtMs = failure ? Number(failure.at) + RETRY_FOR_UPGRADE_MS : 0;
  const request = status?.pending ? NOTHING : requestBackupAt(facts, startAtMs, BackupCause.UPGRADE, version);
  const message = `the upgrade to ${version} waits for a backup of etcd`;
  if (failure === undefined) return pending(request, wait(facts.reference, "BackingUp", message));

  const failing = `${message}, which failed and is tried again: ${failure.error}`;
  const remedy = "fix the cause, or set backup.beforeUpgrade to false";
  return pending(request, wait(facts.reference, "BackupFailed", failing, { remedy }));
}

function describeAttempt({ name, toVersion }: BackupAttempt): string {
  return toVersion === "" ? name : `${name}, before the upgrade to ${toVersion}`;
}

function finishBackup(facts: Facts, attempt: BackupAttempt): Decision {
  const last = { ...attempt, at: new Date(facts.nowMs), error: "" };
  return {
    backupStatus: { pending: undefined, last, failed: undefined },
    events: [{ subject: facts.reference, reason: "BackedUp", message: describeAttempt(attempt) }],
  };
}

/** Gives up the pending backup, if there is one. */
export function failPendingBackup(facts: Facts, error: string): Decision {
  const { pending: attempt, failed: lastFailed } = facts.cluster.status.backup ?? {};
  if (attempt === undefined) return NOTHING;
  const failed = { ...attempt, at: new Date(facts.nowMs), error };
  // Retries that keep failing in the same way make only one event. A backup that a user asked for always gets one.
  const isWorthAnEvent = error !== lastFailed?.error || attempt.cause === BackupCause.REQUEST;
  return combine([
    { backupStatus: { pending: undefined, failed } },
    isWorthAnEvent ? warning(facts.reference, "BackupFailed", `${describeAttempt(attempt)}: ${error}`) : NOTHING,
  ]);
}

function snapshotTaskOf(facts: Facts, { name, cause }: BackupAttempt): SnapshotTask {
  const nodes = facts.members.filter(({ node }) => node !== undefined);
  const controlPlaneVersions = nodes.filter(({ group }) => group === CONTROL_PLANE).map(({ version }) => version);
  const backup = {
    name,
    cause,
    version: lowest(controlPlaneVersions) ?? "",
    nodes: namesOf(nodes),
    cordonedNodes: namesOf(nodes.filter(({ claim }) => claim !== undefined)),
    restoresBefore: restoresSoFar(facts.cluster.status.backup),
  };
  return SnapshotTask.fromPartial({ backup, keep: policyOf(facts).keep });
}

/** A failed backup is not retried as other operations are. The next attempt gets a name of its own. */
function takeBackup(facts: Facts, attempt: BackupAttempt): Decision {
  const request = { action: NodeAction.SNAPSHOT, key: attempt.name, snapshot: snapshotTaskOf(facts, attempt) };
  const stored = storedOperation(facts, request);
  if (stored?.status.finishedAt) {
    const { error } = stored.status;
    return error === "" ? finishBackup(facts, attempt) : failPendingBackup(facts, `on ${stored.spec.host}: ${error}`);
  }

  // The waits are left out, as a cluster is no less ready for being backed up.
  const { waits = [], ...running } = run(facts, request);
  const hasNoAgent = stored === undefined && waits.some(({ reason }) => reason === "AgentUnavailable");
  if (!hasNoAgent) return running;
  const giveUpAtMs = Number(attempt.at) + AGENT_WITHIN_MS;
  if (facts.nowMs < giveUpAtMs) return wakeAt(giveUpAtMs);
  return failPendingBackup(facts, "no host of the control plane is connected, not held, and has a healthy etcd member");
}

function scheduleBackup(facts: Facts, initializedAt: Date): Decision {
  const { everyMs } = policyOf(facts);
  if (everyMs === 0) return NOTHING;
  const { last, failed } = facts.cluster.status.backup ?? {};
  // The first backup is taken as soon as there is a whole cluster to keep.
  const isFirstDue = last === undefined && isReady(facts.cluster);
  const dueAtMs = isFirstDue ? 0 : Number(last?.at ?? initializedAt) + everyMs;
  const retryAtMs = failed ? Number(failed.at) + RETRY_SCHEDULED_MS : 0;
  return requestBackupAt(facts, Math.max(dueAtMs, retryAtMs), BackupCause.SCHEDULE);
}

/** `soFar` is the plan so far, in which an upgrade may have asked for a backup already. */
export function planBackups(facts: Facts, soFar: Decision = NOTHING): Decision {
  if (facts.initializedAt === undefined || soFar.backupStatus?.pending) return NOTHING;
  const attempt = facts.cluster.status.backup?.pending;
  return attempt ? takeBackup(facts, attempt) : scheduleBackup(facts, facts.initializedAt);
}
