// The last phase of a restore, which brings the restored cluster in line with the machines that there are now.
import { Bootstrap, type ClusterView, type EtcdRestore, NodeAction } from "../../../../../libs/api/index.js";
import { listSome } from "../../../../../libs/base/text.js";
import { taintsOf } from "../../../../../libs/model/kubernetes/taints.js";
import { isBehind } from "../../../../../libs/model/kubernetes/versions.js";
import { type Facts, type Member, namesOf } from "../facts/facts.js";
import { wait, wakeAt } from "../steps/decision.js";
import { type OperationRequest, storedOperation } from "../steps/operation-names.js";
import { run } from "../steps/operations.js";
import { DONE, inOrder, type Progress, pending, together, waitFor } from "../steps/progress.js";
import { kubeadmRequest } from "../steps/settings.js";
import { isGivenUp, isReachable, isRestoredMember, phaseRequest } from "./restore-hosts.js";

/** After this time, health checks judge the Nodes that have not come back. */
const NODES_WITHIN_MS = 120_000;

/** Gives a Node that has registered again what its join had given it. */
function rejoinRequests(restore: EtcdRestore, member: Member): OperationRequest[] {
  const { roles, bootstrap = Bootstrap.create() } = member.machine.spec;
  const taints = taintsOf(roles, bootstrap.taints);
  const settling = { action: NodeAction.SETTLE, member, bootstrap: { ...bootstrap, taints }, key: restore.id };
  return isRestoredMember(restore, member) ? [settling, phaseRequest(restore, member)] : [settling];
}

/**
 * Deletes the Nodes that have left since the backup, uncordons those that it had cordoned, and sets up the new ones.
 */
function repairNodes(facts: Facts, restore: EtcdRestore): Progress {
  function nodesAmong(names: readonly string[]): Member[] {
    const wanted = new Set(names);
    return facts.members.filter(({ name, node }) => node !== undefined && wanted.has(name));
  }
  const { id, departedNodes, cordonedNodes, joinedNodes } = restore;
  const deletions = departedNodes.map((node) => ({ action: NodeAction.DELETE_NODE, node, key: `${id} ${node}` }));
  const uncordons = nodesAmong(cordonedNodes)
    .filter(({ claim }) => claim === undefined)
    .map((member) => ({ action: NodeAction.UNCORDON, member, key: id }));
  const rejoins = nodesAmong(joinedNodes).flatMap((member) => rejoinRequests(restore, member));
  return together([...deletions, ...uncordons, ...rejoins].map((request) => run(facts, request)));
}

function awaitNodes(facts: Facts, restore: EtcdRestore): Progress {
  const away = facts.members.filter((member) => member.hasJoined && isReachable(member) && !member.isNodeReady);
  const deadlineMs = Number(restore.since) + NODES_WITHIN_MS;
  if (away.length === 0 || facts.nowMs >= deadlineMs) return DONE;
  return pending(wait(facts.reference, "NodeNotBack", `not yet Ready: ${listSome(namesOf(away))}`), wakeAt(deadlineMs));
}

/** A backup from before an upgrade has kubeadm's old configuration and add-ons, so the upgrade is run again. */
function upgradeConfiguration(facts: Facts, restore: EtcdRestore, view: ClusterView): Progress {
  const group = facts.controlPlane;
  const nodes = group?.members.filter((member) => member.hasJoined && !isGivenUp(member)) ?? [];
  const member = nodes.find(isReachable);
  if (group === undefined || member === undefined) return DONE;
  const version = member.machine.spec.versions?.kubelet ?? "";
  // An upgrade that is under way brings the configuration up to date by itself.
  if (nodes.some(({ machine }) => (machine.spec.versions?.kubelet ?? "") !== version)) return DONE;

  // The machine keeps the settings that it has. New ones may come only with a claim in the budget.
  const upgrade = {
    ...kubeadmRequest({ facts, group, member }, NodeAction.UPGRADE, version),
    bootstrap: member.machine.spec.bootstrap,
    key: restore.id,
  };
  if (!isBehind(view.version, version) && storedOperation(facts, upgrade) === undefined) return DONE;
  return inOrder([
    () => run(facts, upgrade),
    // kubeadm leaves the add-ons out while the restored cluster still lists an API server of the old version.
    () => run(facts, { ...upgrade, action: NodeAction.REFRESH_ADDONS }),
  ]);
}

export function catchUp(facts: Facts, restore: EtcdRestore): Progress {
  const { view, reference } = facts;
  if (view === undefined) {
    return waitFor(reference, "ControlPlaneSilent", "no agent of the control plane can see the restored cluster yet");
  }
  return inOrder([
    () => together([repairNodes(facts, restore), awaitNodes(facts, restore)]),
    () => upgradeConfiguration(facts, restore, view),
  ]);
}
