import { isReady } from "../../../../libs/api/conditions.js";
import { NodeAction } from "../../../../libs/api/index.js";
import { ownVolumesOf } from "../../../../libs/machines/volumes.js";
import { mayJoin } from "../../cluster/ingresses.js";
import { giveTurn, obstacleToTurn, TURN_PENDING, turnHolder } from "../../groups/turns.js";
import { configured, wantedSettings } from "../../nodes/settings.js";
import { suitsJoin } from "../../upgrade/node-support.js";
import { DONE, NOT_YET, type Progress, type Work } from "../provisioner.js";
import { install } from "./packages.js";

/** A machine that its group may be about to remove must not become a member of etcd first. */
function isWanted({ pass, group, member }: Work): boolean {
  const isShrinking = group.replicas < (group.record?.spec.replicas ?? 0);
  return !isShrinking && !group.isOutdated(member) && !Object.hasOwn(pass.claims, member.name);
}

/** A worker needs few of the images that kubeadm would fetch, so only the control plane does this. */
function pullMeanwhile(work: Work, version: string): Progress {
  if (work.group.isControlPlane) work.pass.operations.tryOnce(configured(work, NodeAction.PULL_IMAGES, version));
  return NOT_YET;
}

/** The turn goes to whichever machine is prepared first, so a slow or broken one holds up no other. */
function awaitTurn(work: Work, version: string): Progress {
  const { pass, group, editor, member } = work;
  const obstacle = obstacleToTurn(pass, group);
  if (obstacle) {
    pass.wait(member.reference, TURN_PENDING, `${member.name} waits for its turn to join: ${obstacle.cause}`, {
      causes: obstacle.members.map(({ reference }) => reference),
      release: obstacle.release,
    });
    return pullMeanwhile(work, version);
  }
  const isJustGiven = editor.status.turnGivenAt !== undefined;
  if (!isJustGiven && isWanted(work) && mayJoin(pass, member)) giveTurn(pass, editor, member);
  return NOT_YET;
}

function awaitInit({ pass, member }: Work): Progress {
  const controlPlane = pass.observed.groups.find(({ isControlPlane }) => isControlPlane);
  const first = controlPlane && turnHolder(pass, controlPlane);
  const message = `${member.name} joins once ${first?.name ?? "the control plane"} has initialised the cluster`;
  const cause = first?.reference ?? controlPlane?.reference;
  pass.wait(member.reference, TURN_PENDING, message, { causes: cause ? [cause] : [] });
  return NOT_YET;
}

/** Runs init or join. The machine has the settings that were wanted when that began. */
function bringUp(work: Work, version: string): Progress {
  const { pass, group, member } = work;
  const invitation = configured(work, NodeAction.INVITE, version);
  const isFirst = pass.observed.initializedAt === undefined;
  const mayHoldOldMember = group.isControlPlane && ownVolumesOf(member.machine).length > 0;
  const wish = isFirst
    ? configured(work, NodeAction.INIT, version)
    : { ...configured(work, NodeAction.JOIN, version), input: invitation, force: mayHoldOldMember };
  const addition = { action: NodeAction.ADD_MEMBER, member, version, peerUrl: member.peerUrl };

  const hasBegun = pass.operations.find(wish) !== undefined;
  if (!hasBegun) {
    // A cluster that is being adopted exists already.
    if (isFirst && pass.cluster.spec.adopt !== "") return NOT_YET;
    if (isFirst && !group.isControlPlane) return awaitInit(work);
    if (group.isControlPlane && turnHolder(pass, group) !== member) return awaitTurn(work, version);
    if (!mayJoin(pass, member)) return pullMeanwhile(work, version);
    if (!isFirst && !pass.operate(invitation)) return NOT_YET;
    if (!isFirst && group.isControlPlane && !pass.operate(addition)) return NOT_YET;
  }
  pass.operate(wish);
  return { done: false, settings: hasBegun ? undefined : wantedSettings(work) };
}

export function join(work: Work): Progress {
  const { pass, group, member } = work;
  const { spec, status } = member.machine;
  const { versions, bootstrap } = spec;
  if (member.node && !status.firstReadyAt)
    return { done: pass.operate({ action: NodeAction.SETTLE, member, bootstrap }) };
  if (status.version !== "" || versions === undefined) return DONE;
  if (member.host?.status.kubernetes?.joined) return NOT_YET;
  // A worker joins with the kubeadm that last set up the control plane, whatever its own version.
  const wanted = group.isControlPlane
    ? versions
    : { ...versions, kubeadm: pass.observed.kubeadmVersion ?? versions.kubeadm };
  // Its agent can enrol before its provider's answer, with its address, has been stored.
  if (member.host === undefined || status.instanceId === "") return NOT_YET;
  if (!suitsJoin(pass, member, wanted.kubelet)) return { done: false, versions: wanted };
  if (!isReady(member.host) || !install(work, wanted).done) return { done: false, versions: wanted };
  return bringUp(work, wanted.kubeadm);
}
