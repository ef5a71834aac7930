// Plans the phases of a restore that the hosts carry out.
import { type EtcdRestore, NodeAction, RestorePhase, SnapshotTask } from "../../../../../libs/api/index.js";
import { listSome } from "../../../../../libs/base/text.js";
import { canRollBack } from "../../../../../libs/model/kubernetes/restores.js";
import type { Facts, Member } from "../facts/facts.js";
import type { OperationRequest } from "../steps/operation-names.js";
import { run } from "../steps/operations.js";
import { type Progress, together, waitFor } from "../steps/progress.js";

/** Deleting a silent machine is how a user says that it will not come back. */
export function isGivenUp({ machine, isConnected }: Member): boolean {
  return machine.metadata.deletingSince !== undefined && !isConnected;
}

export function isReachable({ isConnected, isHeld }: Member): boolean {
  return isConnected && !isHeld;
}

export function isRestoredMember({ members }: EtcdRestore, { name }: Member): boolean {
  return Object.hasOwn(members, name);
}

/** Returns the operation that makes a host carry out the restore's current phase. */
export function phaseRequest(restore: EtcdRestore, member: Member): OperationRequest {
  const { id, backup: name, phase, members, revisionBump } = restore;
  const snapshot = SnapshotTask.fromPartial({ backup: { name }, restoreId: id, phase, members, revisionBump });
  return { action: NodeAction.RESTORE, member, key: `${id} ${phase}`, snapshot };
}

function participantsIn(facts: Facts, restore: EtcdRestore): Member[] {
  const restored = facts.members.filter((member) => isRestoredMember(restore, member) && !isGivenUp(member));
  if (restore.phase === RestorePhase.RESTART_KUBELETS) {
    return facts.members.filter((member) => restored.includes(member) || (member.hasJoined && isReachable(member)));
  }
  // An unreachable host that has only prepared need not be waited for: it still runs as before, and the next restore
  // removes the folder that it prepared.
  return restore.abandonedIn === RestorePhase.PREPARE ? restored.filter(isReachable) : restored;
}

/** A step that is done once every host that has a part in the restore's phase has carried it out. */
export function runPhase(facts: Facts, restore: EtcdRestore): Progress {
  const participants = participantsIn(facts, restore);
  const planned = Object.keys(restore.members);
  const lost = planned.filter((name) => !participants.some((member) => member.name === name));
  if (canRollBack(restore.phase) && lost.length >= planned.length / 2) {
    const message = `without ${listSome(lost)}, the restored etcd would have no majority`;
    return waitFor(facts.reference, "RestoreFailed", message, { remedy: "abandon this restore, and start another" });
  }
  return together(participants.map((member) => run(facts, phaseRequest(restore, member))));
}
