// Decides whether a restore of etcd can work, and which nodes it affects.
import { type Cluster, type EtcdBackup, EtcdRestore, RestorePhase } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { CONTROL_PLANE } from "../../../libs/api/labels.js";
import { listSome } from "../../../libs/base/text.js";
import { canRollBack, restoresSoFar } from "../../../libs/model/kubernetes/restores.js";
import { minorOf } from "../../../libs/model/kubernetes/versions.js";
import { isGivenUp, isReachable } from "../cluster/planner/etcd/restore-hosts.js";
import { claimedVersionOf, type Member, namesOf } from "../cluster/planner/facts/facts.js";

export type RestoreProposal = Readonly<{ restore: EtcdRestore; warnings: string[] }> | Readonly<{ refusal: string }>;

/** A restore raises etcd's revision by this much, which is more writes than a cluster takes between two restores. */
const REVISIONS_PER_RESTORE = 1_000_000_000;

/** Explains why a control-plane machine cannot take part in the restore. Returns an empty string if it can. */
function obstacleOn(member: Member, backup: EtcdBackup): string {
  const { name, isConnected, isHeld, peerUrl, version } = member;
  if (!isConnected)
    return `${name} of the control plane is silent; start it, or give it up for good with \`oakum delete machine ${name}\`, and restore again`;
  if (isHeld) return `${name} of the control plane is held; lift that with \`oakum host unhold ${name}\``;
  if (peerUrl === "") return `${name} has no address in network.nodes; give it back the one that it had`;

  // An API server is only promised to read data of its own minor version and of the one before.
  const versions = [version, claimedVersionOf(member) || version];
  const unfit = versions.find((each) => ![0, 1].includes(minorOf(each) - minorOf(backup.version)));
  return unfit
    ? `the backup ${backup.name} is of Kubernetes ${backup.version}, which ${name} on ${unfit} cannot run; use one of its own minor version or the one before`
    : "";
}

export function proposeRestore(
  cluster: Whole<Cluster>,
  machines: readonly Member[],
  backup: EtcdBackup,
  id: string,
  nowMs: number,
): RestoreProposal {
  const nodes = machines.filter(({ hasJoined }) => hasJoined);
  const controlPlane = nodes.filter(({ group }) => group === CONTROL_PLANE);
  const hosts = controlPlane.filter((member) => !isGivenUp(member));
  if (hosts.length === 0)
    return { refusal: "no host of the control plane is left, and only they have the cluster's keys; bring one back" };
  const refusal = hosts.map((member) => obstacleOn(member, backup)).find(Boolean);
  if (refusal) return { refusal };

  const currentNodes = new Set(namesOf(machines));
  const nodesInBackup = new Set(backup.nodes);
  const number = restoresSoFar(cluster.status.backup) + 1;
  const restore = EtcdRestore.fromPartial({
    id,
    number,
    backup: backup.name,
    phase: RestorePhase.PREPARE,
    since: new Date(nowMs),
    members: Object.fromEntries(hosts.map(({ name, peerUrl }) => [name, peerUrl])),
    revisionBump: Math.max(1, number - backup.restoresBefore) * REVISIONS_PER_RESTORE,
    joinedNodes: namesOf(nodes).filter((name) => !nodesInBackup.has(name)),
    departedNodes: backup.nodes.filter((name) => !currentNodes.has(name)),
    cordonedNodes: backup.cordonedNodes,
  });
  const unreachable = nodes.filter((member) => member.group !== CONTROL_PLANE && !isReachable(member));
  const remarks: [names: string[], remark: string][] = [
    [restore.joinedNodes, "joined after the backup, and will register again with none of today's pods"],
    [restore.departedNodes, "left after the backup, and will be deleted from the restored cluster"],
    [namesOf(controlPlane.filter(isGivenUp)), "will be left out of etcd; keep that switched off"],
    [namesOf(unreachable), "cannot be reached; restart the kubelet there yourself afterwards"],
  ];
  const warnings = remarks.flatMap(([names, remark]) => (names.length > 0 ? `${listSome(names)} ${remark}` : []));
  return { restore, warnings };
}

/** Returns the restore marked as abandoned. One that is abandoned already is returned unchanged. */
export function abandoned(restore: EtcdRestore, nowMs: number): EtcdRestore {
  const { phase, abandonedIn } = restore;
  if (abandonedIn !== RestorePhase.UNSPECIFIED) return restore;
  const next = canRollBack(phase) ? RestorePhase.ROLL_BACK : phase;
  return { ...restore, abandonedIn: phase, phase: next, since: new Date(nowMs) };
}
