import { fails, holds, isReady, unknown } from "../../../libs/api/conditions.js";
import { NodeAction, type NodeVersions } from "../../../libs/api/index.js";
import { durationMs } from "../../../libs/manifest/units.js";
import type { Member } from "../observe.js";
import type { OperationWish } from "../operations.js";
import { mayLoseMember } from "../rollout/quorum.js";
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

function joining({ pass, member }: Work, action: NodeAction, version: string): OperationWish {
  const { roles, bootstrap } = member.machine.spec;
  const { spec, status } = pass.observed.infrastructure ?? {};
  const place = {
    address: member.machine.status.addresses[0] ?? "",
    peerUrl: member.peerUrl,
    endpoint: status?.endpoint,
    network: spec?.network,
  };
  return { action, member, version, roles, bootstrap, clusterName: pass.cluster.metadata.name, ...place };
}

/** Only one machine is ever allowed to try, and that is stored first: silence must never lead to a second cluster. */
function initialise(work: Work, version: string): void {
  const { pass, group, editor, member } = work;
  if (group.record?.status.firstMachine !== member.uid) editor.status.firstMachine = member.uid;
  else pass.operate(joining(work, NodeAction.INIT, version));
}

function drain({ pass, group: { settings }, member }: Work): boolean {
  const wish = { action: NodeAction.DRAIN, member, volumeDetachTimeout: settings.volumeDetachTimeout };
  const limitMs = durationMs(settings.drainTimeout);
  const gaveUp = limitMs > 0 && pass.hasPassed((member.claim?.since?.getTime() ?? 0) + limitMs);
  return gaveUp || pass.operate(wish);
}

export const kubeadm: ClusterProvisioner = {
  join(work) {
    const { pass, group, member } = work;
    const { view, initializedAt } = pass.observed;
    const { versions } = member.machine.spec;
    if (member.node || member.machine.status.version !== "" || versions === undefined) return DONE;
    if (member.host?.status.kubernetes?.joined) return NOT_YET;
    // A worker joins with the kubeadm that last set up the control plane, whatever its own version.
    const wanted = group.isControlPlane ? versions : { ...versions, kubeadm: view?.version ?? versions.kubeadm };
    if (member.host === undefined || !isReady(member.host) || !install(work, wanted).done)
      return { done: false, versions: wanted };

    const invitation = { action: NodeAction.INVITE, member, version: wanted.kubeadm, roles: member.machine.spec.roles };
    if (initializedAt === undefined) {
      if (group.isControlPlane) initialise(work, versions.kubelet);
    } else if (
      pass.operate(invitation) &&
      (!group.isControlPlane || pass.operate({ action: NodeAction.ADD_MEMBER, member, peerUrl: member.peerUrl }))
    ) {
      pass.operate({ ...joining(work, NodeAction.JOIN, wanted.kubeadm), input: invitation });
    }
    return NOT_YET;
  },

  upgrade(work, version) {
    const { pass, member } = work;
    const { kubelet = "" } = member.machine.spec.versions ?? {};
    if (kubelet !== version) {
      // kubeadm comes first, so a missing package or a refused upgrade is found before anything is drained.
      const raised = install(work, { kubeadm: version, kubelet });
      if (!raised.done || !pass.operate({ action: NodeAction.UPGRADE, member, version }) || !drain(work))
        return { ...raised, done: false };
      pass.steps.push({ action: "restart", machine: member.name, group: member.group, detail: `kubelet ${version}` });
    }
    const restarted = install(work, { kubeadm: version, kubelet: version });
    if (!restarted.done) return restarted;
    if (member.node?.version === version && member.nodeReady)
      return { done: pass.operate({ action: NodeAction.UNCORDON, member }) };
    pass.wait(member.reference, "NodeNotBack", `the Node ${member.name} is not yet Ready on ${version}`);
    return NOT_YET;
  },

  leave(work) {
    const { pass, group, member } = work;
    const { view, initializedAt } = pass.observed;
    if (initializedAt === undefined) return DONE;
    if (view === undefined) return NOT_YET;
    // A join that finished after the clean-up would leave a Node behind.
    if (member.connected && pass.operations.isRunningFor(member, [NodeAction.JOIN, NodeAction.ADD_MEMBER]))
      return NOT_YET;
    const deletion = { action: NodeAction.DELETE_NODE, member };
    if (pass.operations.find(deletion) === undefined && member.node && !drain(work)) return NOT_YET;

    const removal = { action: NodeAction.REMOVE_MEMBER, member, peerUrl: member.peerUrl };
    const asked = pass.operations.find(removal);
    // Also for a host that is unreachable, or never became a Node. The quorum is checked once more, as time has passed.
    if (
      (asked || member.etcd) &&
      !((asked || mayLoseMember(pass, member.peerUrl, member.reference)) && pass.operate(removal))
    )
      return NOT_YET;
    if (member.machine.status.instanceId === "" || pass.operate(deletion)) return DONE;
    const { nodeDeletionTimeout } = group.settings;
    const limitMs = nodeDeletionTimeout ? durationMs(nodeDeletionTimeout) : DEFAULT_NODE_DELETION_MS;
    const askedAt = pass.operations.find(deletion)?.metadata.createdAt;
    return { done: limitMs > 0 && askedAt !== undefined && pass.hasPassed(askedAt.getTime() + limitMs) };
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
