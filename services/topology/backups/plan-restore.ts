import { Bootstrap, type EtcdRestore, NodeAction, RestorePhase, SnapshotTask } from "../../../libs/api/index.js";
import { listSome } from "../../../libs/base/text.js";
import { hasJoined } from "../../../libs/kubernetes/node-address.js";
import { canRollBack, DOING, isRolledBack } from "../../../libs/kubernetes/restores.js";
import { taintsOf } from "../../../libs/kubernetes/taints.js";
import { isBehind } from "../../../libs/kubernetes/versions.js";
import type { Member } from "../cluster/observe.js";
import type { OperationWish } from "../cluster/operations.js";
import type { Pass } from "../cluster/pass.js";
import { configured } from "../nodes/settings.js";
import { endBackup } from "./plan-backups.js";
import { note } from "./standing.js";

/** After that, health checks judge the Nodes that have not come back. */
const NODES_WITHIN_MS = 120_000;

export const isNode = ({ machine, host }: Member): boolean => hasJoined(machine, host);

/** Deleting a silent machine is how a user says that it will not come back. */
export const isGivenUp = ({ machine, connected }: Member): boolean =>
  machine.metadata.deletingSince !== undefined && !connected;

const isReachable = ({ connected, held }: Member): boolean => connected && !held;

/** All are asked at once. */
const operateAll = (pass: Pass, wishes: readonly OperationWish[]): boolean =>
  wishes.map((wish) => pass.operate(wish)).every(Boolean);

function hostsFor(pass: Pass, { phase, members, abandonedIn }: EtcdRestore): Member[] {
  const all = pass.observed.members;
  const own = all.filter((member) => Object.hasOwn(members, member.name) && !isGivenUp(member));
  if (phase === RestorePhase.RESTART_KUBELETS)
    return all.filter((member) => own.includes(member) || (isNode(member) && isReachable(member)));
  // A host that has only prepared runs as it did, and the next restore clears its side folder away.
  return abandonedIn === RestorePhase.PREPARE ? own.filter(isReachable) : own;
}

function phaseOn({ id, backup: name, phase, members, revisionBump }: EtcdRestore, member: Member): OperationWish {
  const snapshot = SnapshotTask.fromPartial({ backup: { name }, restoreId: id, phase, members, revisionBump });
  return { action: NodeAction.RESTORE, member, key: `${id} ${phase}`, snapshot };
}

function takePhase(pass: Pass, restore: EtcdRestore): boolean {
  const { phase, members } = restore;
  const hosts = hostsFor(pass, restore);
  const lost = Object.keys(members).filter((member) => !hosts.some((host) => host.name === member));
  if (canRollBack(phase) && lost.length >= Object.keys(members).length / 2) {
    pass.wait(pass.subject, "RestoreFailed", `without ${listSome(lost)}, the restored etcd would have no majority`, {
      release: "abandon this restore, and start another",
    });
    return false;
  }
  const wishes = hosts.map((member) => phaseOn(restore, member));
  return operateAll(pass, wishes);
}

/** kubeadm may still be at work on the control plane's pods, and nothing can call it back. */
function isControlPlaneQuiet(pass: Pass, { members }: EtcdRestore): boolean {
  const changing: NodeAction[] = [NodeAction.JOIN, NodeAction.UPGRADE, NodeAction.RECONFIGURE, NodeAction.RENEW];
  const busy = pass.observed.members.filter(
    (member) => Object.hasOwn(members, member.name) && pass.operations.isRunningFor(member, changing),
  );
  for (const { name, reference } of busy)
    pass.wait(reference, "Operating", `an earlier step on ${name} must end first`);
  return busy.length === 0;
}

/** Gives a Node that has registered again what its join had given it. */
function rejoining(restore: EtcdRestore, member: Member): OperationWish[] {
  const { roles, bootstrap = Bootstrap.create() } = member.machine.spec;
  const taints = taintsOf(roles, bootstrap.taints);
  const settling = { action: NodeAction.SETTLE, member, bootstrap: { ...bootstrap, taints }, key: restore.id };
  return Object.hasOwn(restore.members, member.name) ? [settling, phaseOn(restore, member)] : [settling];
}

/** A backup from before an upgrade has kubeadm's old configuration and add-ons. An upgrade under way mends those itself. */
function hasCurrentConfig(pass: Pass, { id: key }: EtcdRestore, configVersion: string): boolean {
  const group = pass.observed.groups.find(({ isControlPlane }) => isControlPlane);
  const hosts = group?.members.filter((member) => isNode(member) && !isGivenUp(member)) ?? [];
  const versions = new Set(hosts.map(({ machine }) => machine.spec.versions?.kubelet ?? ""));
  const [member, [version = ""]] = [hosts.find(isReachable), versions];
  if (group === undefined || member === undefined || versions.size > 1) return true;
  // With the settings that the machine has: others are for a claim in the budget to bring.
  const wish = configured({ pass, group, member }, NodeAction.UPGRADE, version);
  const upgrade = { ...wish, bootstrap: wish.previousBootstrap, key };
  if (!isBehind(configVersion, version) && pass.operations.find(upgrade) === undefined) return true;
  // kubeadm leaves the add-ons out while the restored cluster still lists an API server of the old version.
  return pass.operate(upgrade) && pass.operate({ ...upgrade, action: NodeAction.REFRESH_ADDONS });
}

function catchUp(pass: Pass, restore: EtcdRestore): boolean {
  const [{ view, members }, key] = [pass.observed, restore.id];
  if (view === undefined) {
    pass.wait(pass.subject, "ControlPlaneSilent", "no agent of the control plane can see the restored cluster yet");
    return false;
  }
  const named = (names: readonly string[]): Member[] =>
    members.filter(({ name, node }) => node && names.includes(name));
  const isMended = operateAll(pass, [
    ...restore.departedNodes.map((node) => ({ action: NodeAction.DELETE_NODE, node, key: `${key} ${node}` })),
    ...named(restore.cordonedNodes)
      .filter(({ claim }) => claim === undefined)
      .map((member) => ({ action: NodeAction.UNCORDON, member, key })),
    ...named(restore.joinedNodes).flatMap((member) => rejoining(restore, member)),
  ]);
  const away = members.filter((member) => isNode(member) && isReachable(member) && !member.nodeReady);
  if (away.length > 0 && !pass.hasPassed(Number(restore.since) + NODES_WITHIN_MS)) {
    pass.wait(pass.subject, "NodeNotBack", `not yet Ready: ${listSome(away.map(({ name }) => name))}`);
    return false;
  }
  return isMended && hasCurrentConfig(pass, restore, view.version);
}

function end(pass: Pass, restore: EtcdRestore): void {
  const { subject } = pass;
  note(pass, { restore: undefined, lastRestore: { ...restore, since: new Date(pass.nowMs) } });
  if (isRolledBack(restore))
    return void pass.events.push({ subject, reason: "RestoreRolledBack", message: "etcd has the data that it had" });
  // The cluster has lost what was applied after the backup.
  pass.status.addons = undefined;
  pass.events.push({ subject, reason: "Restored", message: `etcd is as in the backup ${restore.backup}` });
}

/** Undefined at the end. */
function phaseAfter({ phase, abandonedIn }: EtcdRestore): RestorePhase | undefined {
  // Kubelets that may have seen the restored data must read afresh once more.
  if (phase === RestorePhase.ROLL_BACK)
    return abandonedIn === RestorePhase.START ? RestorePhase.RESTART_KUBELETS : undefined;
  return abandonedIn || phase === RestorePhase.CATCH_UP ? undefined : ((phase + 1) as RestorePhase);
}

/** Returns whether a restore is under way, and then nothing else is planned. */
export function planRestore(pass: Pass): boolean {
  const { restore, pending } = pass.status.backup ?? {};
  if (restore === undefined) return false;
  const { phase, backup, abandonedIn } = restore;
  if (pending) endBackup(pass, pending, "a restore has been started");
  pass.wait(pass.subject, "Restoring", `restoring the backup ${backup}: ${DOING[phase]}`, {
    release: abandonedIn
      ? ""
      : `it goes on by itself; \`oakum cluster restore ${pass.subject.name} --abandon\` gives it up`,
  });
  const isDone =
    (abandonedIn !== RestorePhase.UNSPECIFIED && !isRolledBack(restore)) ||
    (phase === RestorePhase.CATCH_UP ? catchUp(pass, restore) : takePhase(pass, restore));
  // From here on, what other steps have found or done no longer holds, so they are taken again afterwards.
  if (phase !== RestorePhase.PREPARE && abandonedIn !== RestorePhase.PREPARE) pass.operations.removeUnused([]);
  if (!isDone || (phase === RestorePhase.PREPARE && !isControlPlaneQuiet(pass, restore))) return true;

  const next = phaseAfter(restore);
  if (next === undefined) end(pass, restore);
  else note(pass, { restore: { ...restore, phase: next, since: new Date(pass.nowMs) } });
  return true;
}
