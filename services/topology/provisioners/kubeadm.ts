import { fails, holds, isReady, unknown } from "../../../libs/api/conditions.js";
import { NodeAction, type NodeVersions } from "../../../libs/api/index.js";
import { wantsDrain } from "../../../libs/disruption/budgets.js";
import { durationMs } from "../../../libs/manifest/units.js";
import { RELEASER } from "../../../libs/profiles/holds.js";
import { mayJoin } from "../cluster/ingresses.js";
import type { Member } from "../cluster/observe.js";
import { mayLoseMember } from "../groups/quorum.js";
import { drain, uncordon } from "../nodes/drain.js";
import { configured, wantedSettings } from "../nodes/settings.js";
import type { ClusterProvisioner, Progress, Work } from "./provisioner.js";

const [DONE, NOT_YET] = [{ done: true }, { done: false }];
const DEFAULT_NODE_DELETION_MS = 10_000;

/** Whether its agent has put these packages in place, and has nothing left to do. */
function hasPackages({ host }: Member, { kubeadm, kubelet }: NodeVersions): boolean {
  const { packages = {}, software = {} } = host?.status ?? {};
  return (
    packages.kubeadm?.wanted === kubeadm &&
    packages.kubelet?.wanted === kubelet &&
    [software.kubeadm, software.kubelet].every((slot) => slot?.matches)
  );
}

/** Asks for the packages, and says whether they are there. */
function install({ pass, member }: Work, versions: NodeVersions): Progress {
  const done = hasPackages(member, versions);
  if (!done)
    pass.wait(
      member.reference,
      "Installing",
      `${member.name} needs kubeadm ${versions.kubeadm} and the kubelet ${versions.kubelet}`,
    );
  return { done, versions };
}

/** Only one machine is ever allowed to try, and that is stored first: silence must never lead to a second cluster. */
function mayInitialise({ pass, group, editor, member }: Work): boolean {
  if (!group.isControlPlane || pass.cluster.spec.adopt !== "") return false;
  if (group.record?.status.firstMachine === member.uid) return mayJoin(pass, member);
  editor.status.firstMachine = member.uid;
  return false;
}

/** Runs init or join. The machine has the settings that were wanted when that began. */
function bringUp(work: Work, version: string): Progress {
  const { pass, group, member } = work;
  const invitation = configured(work, NodeAction.INVITE, version);
  const isFirst = pass.observed.initializedAt === undefined;
  const wish = isFirst
    ? configured(work, NodeAction.INIT, version)
    : { ...configured(work, NodeAction.JOIN, version), input: invitation };
  const hasBegun = pass.operations.find(wish) !== undefined;
  const addition = { action: NodeAction.ADD_MEMBER, member, version, peerUrl: member.peerUrl };
  const mayBegin = (): boolean =>
    isFirst
      ? mayInitialise(work)
      : mayJoin(pass, member) && pass.operate(invitation) && (!group.isControlPlane || pass.operate(addition));
  if (!hasBegun && !mayBegin()) return NOT_YET;
  pass.operate(wish);
  return { done: false, settings: hasBegun ? undefined : wantedSettings(work) };
}

/** A host that goes back to its owner must not stay a node. One that cannot be reached is left as it is. */
function isClean({ pass, group, member }: Omit<Work, "editor">): boolean {
  if (!group.isStatic || !member.connected) return true;
  const force = member.machine.status.version !== "";
  return pass.operate({ action: NodeAction.RESET, member, force, clusterUid: pass.cluster.metadata.uid });
}

/** kubeadm's own upgrade ends with the add-ons. Where machines are replaced instead, the last old one sees to them. */
function hasCurrentAddons(work: Work): boolean {
  const { pass, group, member } = work;
  const { version = "", template } = group.record?.spec ?? {};
  const isLast = group.members.every((other) => (other.version === version) !== (other === member));
  if (!group.isControlPlane || !isLast || member.machine.status.version === "") return true;
  return pass.operate({ ...configured(work, NodeAction.REFRESH_ADDONS, version), bootstrap: template?.bootstrap });
}

export const kubeadm: ClusterProvisioner = {
  join(work) {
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
      : { ...versions, kubeadm: pass.observed.view?.version ?? versions.kubeadm };
    // Its agent can enrol before its provider's answer, with its address, has been stored.
    if (member.host === undefined || status.instanceId === "") return NOT_YET;
    if (!isReady(member.host) || !install(work, wanted).done) return { done: false, versions: wanted };
    return bringUp(work, wanted.kubeadm);
  },

  upgrade(work, version) {
    const { pass, member } = work;
    const { kubelet = "" } = member.machine.spec.versions ?? {};
    // Its host may have other steps waiting, and takes them all under one permit.
    if (member.host && wantsDrain(member.host) && !drain(work)) return NOT_YET;
    if (kubelet !== version) {
      // kubeadm comes first, so a missing package or a refused upgrade is found before anything is drained.
      const raised = install(work, { kubeadm: version, kubelet });
      if (!raised.done || !pass.operate(configured(work, NodeAction.UPGRADE, version)) || !drain(work))
        return { ...raised, done: false };
      pass.steps.push({ action: "restart", machine: member.name, group: member.group, detail: `kubelet ${version}` });
    }
    const restarted = install(work, { kubeadm: version, kubelet: version });
    return restarted.done ? { done: uncordon(work, version) } : restarted;
  },

  leave(work) {
    const { pass, group, member } = work;
    const { view, initializedAt } = pass.observed;
    if (initializedAt === undefined) return { done: isClean(work) };
    if (view === undefined) return NOT_YET;
    // A join that finished after the clean-up would leave a Node behind.
    if (member.connected && pass.operations.isRunningFor(member, [NodeAction.JOIN, NodeAction.ADD_MEMBER]))
      return NOT_YET;
    // One that has come back and joined since has its Node deleted again.
    const key = pass.operations.hasEndedFor(member, NodeAction.JOIN) ? "after joining" : "";
    const deletion = { action: NodeAction.DELETE_NODE, member, key };
    if (pass.operations.find(deletion) === undefined && member.node && !drain(work)) return NOT_YET;

    const removal = { action: NodeAction.REMOVE_MEMBER, member, peerUrl: member.peerUrl };
    const asked = pass.operations.find(removal);
    // Also for a host that is unreachable, or never became a Node. The quorum is checked once more, as time has passed.
    if (
      (asked || member.etcd) &&
      !((asked || mayLoseMember(pass, member.peerUrl, member.reference)) && pass.operate(removal))
    )
      return NOT_YET;
    if (!hasCurrentAddons(work) || !isClean(work)) return NOT_YET;
    if (member.machine.status.instanceId === "" || pass.operate(deletion)) return DONE;
    const { nodeDeletionTimeout } = group.settings;
    const limitMs = nodeDeletionTimeout ? durationMs(nodeDeletionTimeout) : DEFAULT_NODE_DELETION_MS;
    const askedAt = pass.operations.find(deletion)?.metadata.createdAt;
    return { done: limitMs > 0 && askedAt !== undefined && pass.hasPassed(askedAt.getTime() + limitMs) };
  },

  disband(work) {
    const { pass, member } = work;
    if (!pass.status.releasing) return { done: isClean(work) };
    const wish = { action: NodeAction.RELEASE, member, clusterName: pass.cluster.metadata.name };
    return { done: member.host === undefined || member.host.status.hold?.by === RELEASER || pass.operate(wish) };
  },

  membership({ pass: { observed }, member: { machine, node, nodeReady, peerUrl, etcd } }) {
    const hasJoined = machine.status.version !== "";
    if (hasJoined && observed.view === undefined)
      return unknown("ControlPlaneSilent", "no agent of the control plane can see its Node");
    if (node === undefined)
      return hasJoined ? fails("NodeGone", "its Node has been deleted") : fails("Joining", "it is joining the cluster");
    if (!nodeReady) return fails("NodeNotReady", "its Node is not Ready");
    return peerUrl === "" || etcd?.healthy
      ? holds("Joined")
      : fails("ComponentsUnhealthy", "its etcd member or its API server does not answer");
  },
};
