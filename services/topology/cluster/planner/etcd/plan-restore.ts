// Takes a restore of etcd through its phases. The phase is stored in the cluster's status.
import { type EtcdRestore, RestorePhase } from "../../../../../libs/api/index.js";
import { DOING, isRolledBack } from "../../../../../libs/model/kubernetes/restores.js";
import { type Facts, isRunningAny } from "../facts/facts.js";
import { ETCD_CHANGING_ACTIONS } from "../steps/actions.js";
import { combine, type Decision, NOTHING, wait } from "../steps/decision.js";
import { DONE, inOrder, type Progress, together, waitFor } from "../steps/progress.js";
import { removeUnusedOperations } from "../steps/unused-operations.js";
import { failPendingBackup } from "./plan-backups.js";
import { catchUp } from "./restore-catch-up.js";
import { isRestoredMember, runPhase } from "./restore-hosts.js";

function announce(facts: Facts, { phase, backup, abandonedIn }: EtcdRestore): Decision {
  const abandoning = `it goes on by itself; \`oakum cluster restore ${facts.reference.name} --abandon\` gives it up`;
  const remedy = abandonedIn === RestorePhase.UNSPECIFIED ? abandoning : "";
  return wait(facts.reference, "Restoring", `restoring the backup ${backup}: ${DOING[phase]}`, { remedy });
}

/** Waits for kubeadm, which may still be changing the control plane's pods and cannot be stopped. */
function awaitEarlierSteps(facts: Facts, restore: EtcdRestore): Progress {
  const busy = facts.members.filter(
    (member) => isRestoredMember(restore, member) && isRunningAny(member, ETCD_CHANGING_ACTIONS),
  );
  return together(
    busy.map(({ name, reference }) => waitFor(reference, "Operating", `an earlier step on ${name} must end first`)),
  );
}

function takePhase(facts: Facts, restore: EtcdRestore): Progress {
  // A restore that was abandoned too late to be rolled back just ends.
  if (restore.abandonedIn !== RestorePhase.UNSPECIFIED && !isRolledBack(restore)) return DONE;
  if (restore.phase === RestorePhase.CATCH_UP) return catchUp(facts, restore);
  if (restore.phase !== RestorePhase.PREPARE) return runPhase(facts, restore);
  return inOrder([() => runPhase(facts, restore), () => awaitEarlierSteps(facts, restore)]);
}

/** Returns the next phase, or undefined if the restore is over. */
function phaseAfter({ phase, abandonedIn }: EtcdRestore): RestorePhase | undefined {
  if (phase === RestorePhase.ROLL_BACK) {
    // Kubelets that may have seen the restored data must read afresh once more.
    return abandonedIn === RestorePhase.START ? RestorePhase.RESTART_KUBELETS : undefined;
  }
  if (abandonedIn !== RestorePhase.UNSPECIFIED || phase === RestorePhase.CATCH_UP) return undefined;
  return (phase + 1) as RestorePhase;
}

function moveOn({ nowMs, reference: subject }: Facts, restore: EtcdRestore): Decision {
  const since = new Date(nowMs);
  const phase = phaseAfter(restore);
  if (phase !== undefined) return { backupStatus: { restore: { ...restore, phase, since } } };

  const backupStatus = { restore: undefined, lastRestore: { ...restore, since } };
  if (isRolledBack(restore)) {
    return {
      backupStatus,
      events: [{ subject, reason: "RestoreRolledBack", message: "etcd has the data that it had" }],
    };
  }
  return {
    backupStatus,
    // The cluster has lost the add-ons that were applied after the backup, so all are applied again.
    clusterStatus: { addons: undefined },
    events: [{ subject, reason: "Restored", message: `etcd is as in the backup ${restore.backup}` }],
  };
}

/** Returns the whole plan while a restore is under way, and otherwise undefined. */
export function planRestore(facts: Facts): Decision | undefined {
  const restore = facts.cluster.status.backup?.restore;
  if (restore === undefined) return undefined;
  const progress = takePhase(facts, restore);
  // Once etcd is touched, what other steps have found or done no longer holds, so they are taken again afterwards.
  const hasTouchedEtcd = restore.phase !== RestorePhase.PREPARE && restore.abandonedIn !== RestorePhase.PREPARE;
  return combine([
    failPendingBackup(facts, "a restore has been started"),
    announce(facts, restore),
    progress,
    hasTouchedEtcd ? removeUnusedOperations(facts, progress, []) : NOTHING,
    progress.isDone ? moveOn(facts, restore) : NOTHING,
  ]);
}
