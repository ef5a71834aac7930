// How a node leaves its cluster, before its machine is destroyed.
import { NodeAction } from "../../../../../libs/api/index.js";
import { durationMs } from "../../../../../libs/api/units.js";
import { RELEASER } from "../../../../../libs/model/profile/holds.js";
import { isRunningAny } from "../facts/facts.js";
import { type OperationRequest, storedOperation } from "../steps/operation-names.js";
import { run } from "../steps/operations.js";
import { along, DONE, inOrder, PENDING, type Progress, together, waitUntil } from "../steps/progress.js";
import { awaitQuorumWithout } from "../steps/quorum.js";
import { kubeadmRequest, type MemberContext } from "../steps/settings.js";
import { drain } from "./drain.js";
import type { MemberWork } from "./work.js";

const DEFAULT_NODE_DELETION_MS = 10_000;

function nodeDeletionRequest({ member }: MemberWork): OperationRequest {
  // A machine that has come back and joined since the first deletion has its Node deleted again.
  const key = member.endedActions.includes(NodeAction.JOIN) ? "after joining" : "";
  return { action: NodeAction.DELETE_NODE, member, key };
}

/** A join that finished after the clean-up would leave a Node behind. */
function awaitEndOfJoin({ member }: MemberWork): Progress {
  const isJoining = member.isConnected && isRunningAny(member, [NodeAction.JOIN, NodeAction.ADD_MEMBER]);
  return isJoining ? PENDING : DONE;
}

function drainNode(work: MemberWork): Progress {
  const isBeingDeleted = storedOperation(work.facts, nodeDeletionRequest(work)) !== undefined;
  return work.member.node === undefined || isBeingDeleted ? DONE : drain(work);
}

/** This is also done for a host that is unreachable, or that never became a Node. */
function removeEtcdMember({ facts, member }: MemberWork): Progress {
  const removal = { action: NodeAction.REMOVE_MEMBER, member, peerUrl: member.peerUrl };
  if (storedOperation(facts, removal)) return run(facts, removal);
  if (member.etcd === undefined) return DONE;
  return inOrder([
    // The quorum was checked before the machine was claimed, but time has passed since.
    () => awaitQuorumWithout(facts, member.peerUrl, member.reference),
    () => run(facts, removal),
  ]);
}

/**
 * Where machines are replaced, nothing runs `kubeadm upgrade apply`. A new machine does its part as an old one leaves.
 */
function upgradeKubeadmObjects({ facts, group, member }: MemberWork): Progress {
  const version = group.record?.spec.version ?? "";
  if (!group.isControlPlane || !member.hasBeenNode || member.version === version) return DONE;
  const successor = group.members.find((other) => other.version === version && other.isAvailable && !other.isHeld);
  if (successor === undefined) return DONE;
  return run(facts, kubeadmRequest({ facts, group, member: successor }, NodeAction.UPGRADE_OBJECTS, version));
}

/**
 * kubeadm's own upgrade ends with kube-proxy and CoreDNS. Where machines are replaced, the last old one sees to them.
 */
function upgradeKubeadmAddons(work: MemberWork): Progress {
  const { facts, group, member } = work;
  const { version = "", template } = group.record?.spec ?? {};
  if (!group.isControlPlane || !member.hasBeenNode || member.version === version) return DONE;
  const isLastOldOne = group.members.every((other) => other === member || other.version === version);
  if (!isLastOldOne) return DONE;
  return run(facts, { ...kubeadmRequest(work, NodeAction.REFRESH_ADDONS, version), bootstrap: template?.bootstrap });
}

/** A host that goes back to its owner must not stay a node. One that cannot be reached is left as it is. */
function resetHost({ facts, group, member }: MemberContext): Progress {
  if (!group.usesExistingHosts || !member.isConnected) return DONE;
  const clusterUid = facts.cluster.metadata.uid;
  return run(facts, { action: NodeAction.RESET, member, force: member.hasBeenNode, clusterUid });
}

/**
 * The machine waits for this only until `nodeDeletionTimeout`, where zero means for ever. The operation then goes on
 * alone.
 */
function deleteNode(work: MemberWork): Progress {
  const { facts, group, member } = work;
  if (member.machine.status.instanceId === "") return DONE;
  const request = nodeDeletionRequest(work);
  const deletion = run(facts, request);

  const { nodeDeletionTimeout } = group.settings;
  const timeoutMs = nodeDeletionTimeout ? durationMs(nodeDeletionTimeout) : DEFAULT_NODE_DELETION_MS;
  const startedAt = storedOperation(facts, request)?.metadata.createdAt;
  if (deletion.isDone || timeoutMs === 0 || startedAt === undefined) return deletion;
  return along(waitUntil(facts, startedAt.getTime() + timeoutMs), deletion);
}

export function leave(work: MemberWork): Progress {
  if (work.facts.initializedAt === undefined) return resetHost(work);
  if (work.facts.view === undefined) return PENDING;
  const leaveEtcd = (): Progress => inOrder([() => drainNode(work), () => removeEtcdMember(work)]);
  return inOrder([
    () => awaitEndOfJoin(work),
    // These two go side by side, so that a slow drain does not put the upgrade off, and a failing upgrade risks no
    // quorum.
    () => together([upgradeKubeadmObjects(work), leaveEtcd()]),
    () => upgradeKubeadmAddons(work),
    () => resetHost(work),
    () => deleteNode(work),
  ]);
}

/** A cluster that is released goes on running, so its hosts are only let go. One that is deleted has them reset. */
export function disband(context: MemberContext): Progress {
  const { facts, member } = context;
  if (!facts.cluster.status.releasing) return resetHost(context);
  if (member.host === undefined || member.host.status.hold?.by === RELEASER) return DONE;
  return run(facts, { action: NodeAction.RELEASE, member, clusterName: facts.cluster.metadata.name });
}
