// How a machine becomes a node. The first machine of the control plane initialises the cluster, and the others join it.
import { isReady } from "../../../../../libs/api/conditions.js";
import { NodeAction, type NodeVersions } from "../../../../../libs/api/index.js";
import { ownVolumesOf } from "../../../../../libs/model/machine/volumes.js";
import { referencesTo } from "../facts/facts.js";
import { obstacleToTurn, turnHolder } from "../facts/turns.js";
import { type Decision, NOTHING, wait } from "../steps/decision.js";
import { type OperationRequest, storedOperation } from "../steps/operation-names.js";
import { run, runOnce } from "../steps/operations.js";
import { along, DONE, inOrder, PENDING, type Progress, pending, waitFor } from "../steps/progress.js";
import { kubeadmRequest, wantedSettings } from "../steps/settings.js";
import { awaitSupportForJoin } from "../versions/node-support.js";
import { awaitNetwork } from "./network.js";
import { awaitPackages } from "./packages.js";
import type { MemberWork } from "./work.js";

/** A worker needs few of the images that kubeadm would fetch, so only the control plane fetches them while it waits. */
function pullImagesMeanwhile(work: MemberWork, version: string): Decision {
  if (!work.group.isControlPlane) return NOTHING;
  return runOnce(work.facts, kubeadmRequest(work, NodeAction.PULL_IMAGES, version));
}

function awaitInitialisation({ facts, group, member }: MemberWork): Progress {
  if (facts.initializedAt) return DONE;
  // A cluster that is being adopted exists already, and must not be initialised again.
  if (facts.cluster.spec.adopt !== "") return PENDING;
  if (group.isControlPlane) return DONE;

  const first = facts.controlPlane && turnHolder(facts, facts.controlPlane);
  const message = `${member.name} joins once ${first?.name ?? "the control plane"} has initialised the cluster`;
  const cause = first?.reference ?? facts.controlPlane?.reference;
  return waitFor(member.reference, "TurnPending", message, { causes: cause && [cause] });
}

/** A machine that its group may be about to remove must not become a member of etcd first. */
function isStaying({ group, member, justClaimed }: MemberWork): boolean {
  const isShrinking = group.replicas < (group.record?.spec.replicas ?? 0);
  const isClaimed = member.claim !== undefined || justClaimed.has(member);
  return !isShrinking && !isClaimed && !group.outdated.has(member);
}

/** The turn is stored before it is used, so that no crash can lead to two machines having it. */
function takeTurn({ facts, member }: MemberWork): Progress {
  const holder = facts.initializedAt ? { joiningMachine: member.uid } : { firstMachine: member.uid };
  return pending({ groupStatus: { ...holder, turnGivenAt: new Date(facts.nowMs) } });
}

/** The turn goes to whichever machine is prepared first, so a slow or broken one holds up no other. */
function awaitTurn(work: MemberWork, version: string): Progress {
  const { facts, group, member } = work;
  if (!group.isControlPlane || turnHolder(facts, group) === member) return DONE;
  const obstacle = obstacleToTurn(facts, group, work.justClaimed);
  if (obstacle) {
    const message = `${member.name} waits for its turn to join: ${obstacle.cause}`;
    const details = { causes: referencesTo(obstacle.members), remedy: obstacle.remedy };
    return pending(wait(member.reference, "TurnPending", message, details), pullImagesMeanwhile(work, version));
  }
  if (work.isTurnGiven || !isStaying(work)) return PENDING;
  return inOrder([() => awaitNetwork(facts, member), () => takeTurn(work)]);
}

function awaitNetworkWhilePulling(work: MemberWork, version: string): Progress {
  const network = awaitNetwork(work.facts, work.member);
  return network.isDone ? network : along(network, pullImagesMeanwhile(work, version));
}

function addEtcdMember({ facts, group, member }: MemberWork, version: string): Progress {
  if (!group.isControlPlane || facts.initializedAt === undefined) return DONE;
  return run(facts, { action: NodeAction.ADD_MEMBER, member, version, peerUrl: member.peerUrl });
}

/** `kubeadm init` for the first machine, and otherwise `kubeadm join` with the token that its input makes. */
function initOrJoinRequest(work: MemberWork, version: string): OperationRequest {
  if (work.facts.initializedAt === undefined) return kubeadmRequest(work, NodeAction.INIT, version);
  const mayHoldOldMember = work.group.isControlPlane && ownVolumesOf(work.member.machine).length > 0;
  return {
    ...kubeadmRequest(work, NodeAction.JOIN, version),
    input: kubeadmRequest(work, NodeAction.INVITE, version),
    force: mayHoldOldMember,
  };
}

/** This step is never done: once kubeadm has succeeded, the machine still waits for its Node to appear. */
function runKubeadm(work: MemberWork, version: string): Progress {
  const { facts } = work;
  const request = initOrJoinRequest(work, version);
  if (storedOperation(facts, request)) return pending(run(facts, request));
  return inOrder([
    () => awaitInitialisation(work),
    () => awaitTurn(work, version),
    () => awaitNetworkWhilePulling(work, version),
    () => (request.input ? run(facts, request.input) : DONE),
    () => addEtcdMember(work, version),
    // The machine's spec records the settings with which kubeadm was started.
    () => pending(run(facts, request), { machineSpec: wantedSettings(work) }),
  ]);
}

/** A worker joins with the kubeadm that last set up the control plane, whatever its own version. */
function versionsForJoin({ facts, group }: MemberWork, own: NodeVersions): NodeVersions {
  return group.isControlPlane ? own : { ...own, kubeadm: facts.kubeadmVersion ?? own.kubeadm };
}

export function join(work: MemberWork): Progress {
  const { facts, member } = work;
  const { host, machine } = member;
  if (member.node && !member.hasServed) {
    return run(facts, { action: NodeAction.SETTLE, member, bootstrap: machine.spec.bootstrap });
  }
  if (member.hasBeenNode || machine.spec.versions === undefined) return DONE;
  if (member.hasJoined) return PENDING;
  // An agent can enrol before its provider's answer, with the machine's address, has been stored.
  if (host === undefined || machine.status.instanceId === "") return PENDING;

  const versions = versionsForJoin(work, machine.spec.versions);
  const progress = inOrder([
    () => awaitSupportForJoin(facts, member, versions.kubelet),
    () => (isReady(host) ? DONE : PENDING),
    () => awaitPackages(member, versions),
    () => runKubeadm(work, versions.kubeadm),
  ]);
  return along(progress, { machineSpec: { versions } });
}
