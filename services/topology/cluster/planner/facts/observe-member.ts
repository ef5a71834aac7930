import { AVAILABLE, CONNECTED, conditionOf, READY } from "../../../../../libs/api/conditions.js";
import {
  ConditionStatus,
  type Host,
  type Machine,
  type NodeAction,
  type NodeStatus,
} from "../../../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../../../libs/api/kinds.js";
import { CONTROL_PLANE, entryOf, groupOf } from "../../../../../libs/api/labels.js";
import { purposeOf } from "../../../../../libs/model/disruption/claims.js";
import { hasJoined, nodeAddressesOf } from "../../../../../libs/model/kubernetes/node-address.js";
import { peerUrlOf } from "../../../../../libs/model/kubernetes/quorum.js";
import { hasPartIn } from "../../../../../libs/model/machine/ingresses.js";
import { inForce } from "../../../../../libs/model/profile/holds.js";
import type { DeletionRank, Member } from "./facts.js";
import type { SnapshotIndex } from "./snapshot-index.js";

/** What a machine's group adds to its facts. */
export type GroupTerms = Readonly<{ minReadyMs: number | undefined; deleteFirst: ReadonlySet<string> }>;

/** The facts that are read directly. The others are judged from these. */
type Reported = Omit<Member, "standing" | "isAvailable" | "isDisrupted">;

function hostStatusOf(host: Whole<Host> | undefined, type: string): ConditionStatus | undefined {
  return host && conditionOf(host, type)?.status;
}

function readyStatusOf(node: NodeStatus | undefined): ConditionStatus | undefined {
  return node?.conditions.find(({ type }) => type === READY)?.status;
}

/**
 * A claim outlives its machine for a moment, and a borrowed host's next machine has the same name, so the uid is
 * compared.
 */
function readClaim({ snapshot }: SnapshotIndex, machine: Whole<Machine>): Pick<Member, "claim" | "claimedFor"> {
  const claim = entryOf(snapshot.budget?.spec.claims ?? {}, machine.metadata.name);
  const claimedFor = claim?.uid === machine.metadata.uid ? purposeOf(claim) : undefined;
  return { claim: claimedFor && claim, claimedFor };
}

function readActions(index: SnapshotIndex, machine: Whole<Machine>): Pick<Member, "runningActions" | "endedActions"> {
  const runningActions: NodeAction[] = [];
  const endedActions: NodeAction[] = [];
  for (const { metadata, spec, status } of index.operationsByNode.get(machine.metadata.name) ?? []) {
    if (spec.node === undefined) continue;
    if (status.finishedAt === undefined) runningActions.push(spec.node.action);
    // What an earlier machine of the same name has done says nothing about this one.
    else if (metadata.name.startsWith(machine.metadata.uid)) endedActions.push(spec.node.action);
  }
  return { runningActions, endedActions };
}

function readNetwork(
  index: SnapshotIndex,
  machine: Whole<Machine>,
  host: Whole<Host> | undefined,
): Pick<Member, "addresses" | "address" | "peerUrl" | "etcd"> {
  const noted = index.memberNodeByMachineUid.get(machine.metadata.uid);
  const addresses = nodeAddressesOf(machine, host, index.infrastructure, noted);
  const address = addresses[0] ?? "";
  if (groupOf(machine) !== CONTROL_PLANE || address === "") return { addresses, address, peerUrl: "", etcd: undefined };

  const peerUrl = peerUrlOf(address);
  const etcd = index.view?.members.find((member) => member.peerUrl === peerUrl);
  return { addresses, address, peerUrl, etcd };
}

function readMember(index: SnapshotIndex, machine: Whole<Machine>): Reported {
  const { name, uid, createdAt, deletingSince } = machine.metadata;
  const host = index.hostByMachineUid.get(uid);
  const node = hasJoined(machine, host) ? index.nodeByName.get(name) : undefined;
  const { claim, claimedFor } = readClaim(index, machine);
  const hold = host?.status.hold ?? inForce(host?.spec.hold, index.nowMs);
  return {
    name,
    uid,
    reference: referenceTo(kinds.machine, machine),
    group: groupOf(machine),
    zone: machine.status.zone,
    createdAt,
    machine,
    host,
    node,
    nodeReports: index.reportedNodesByName.map((nodes) => nodes.get(name)),
    newcomer: index.newcomerByMachineUid.get(uid),
    claim,
    claimedFor,
    version: node?.version || machine.status.version || (machine.spec.versions?.kubelet ?? ""),
    isConnected: hostStatusOf(host, CONNECTED) === ConditionStatus.TRUE,
    isHeld: hold !== undefined,
    hasPermit: Object.hasOwn(index.snapshot.budget?.spec.permits ?? {}, name),
    hasJoined: hasJoined(machine, host),
    hasBeenNode: machine.status.version !== "",
    isNodeReady: readyStatusOf(node) === ConditionStatus.TRUE,
    hasServed: machine.status.firstReadyAt !== undefined,
    isLeaving: deletingSince !== undefined || claimedFor?.kind === "remove",
    ...readNetwork(index, machine, host),
    ...readActions(index, machine),
  };
}

/** Its host, its Node and its member of etcd are all known to work, as far as it has them. */
function isKnownHealthy({ isKubernetes }: SnapshotIndex, { host, isNodeReady, peerUrl, etcd }: Reported): boolean {
  if (hostStatusOf(host, AVAILABLE) !== ConditionStatus.TRUE) return false;
  if (isKubernetes && !isNodeReady) return false;
  return peerUrl === "" || etcd?.healthy === true;
}

/** This is not the opposite of `isKnownHealthy`: a machine that is silent is neither. */
function isKnownUnhealthy({ isKubernetes, view }: SnapshotIndex, member: Reported): boolean {
  if (member.machine.status.failure?.terminal || !member.hasServed) return true;
  if (hostStatusOf(member.host, AVAILABLE) === ConditionStatus.FALSE) return true;
  if (!isKubernetes || view === undefined) return false;
  return !member.isNodeReady && readyStatusOf(member.node) !== ConditionStatus.UNKNOWN;
}

function standingOf(index: SnapshotIndex, member: Reported, { deleteFirst }: GroupTerms): DeletionRank {
  if (member.machine.metadata.deletingSince) return "deleting";
  if (deleteFirst.has(member.name)) return "marked";
  if (member.isHeld) return "held";
  if (isKnownUnhealthy(index, member)) return "unhealthy";
  return isKnownHealthy(index, member) ? "fine" : "unsure";
}

function isInIngresses({ serving, infrastructure }: SnapshotIndex, { name, group }: Reported): boolean {
  return serving.has(name) || !hasPartIn(infrastructure?.ingresses ?? [], group);
}

function hasServedLongEnough({ nowMs }: SnapshotIndex, { machine }: Reported, { minReadyMs }: GroupTerms): boolean {
  const { firstReadyAt } = machine.status;
  if (firstReadyAt === undefined) return false;
  return minReadyMs === undefined || nowMs >= firstReadyAt.getTime() + minReadyMs;
}

export function observeMember(index: SnapshotIndex, machine: Whole<Machine>, terms: GroupTerms): Member {
  const member = readMember(index, machine);
  const isInService = isKnownHealthy(index, member) && member.claim === undefined && !member.hasPermit;
  const isEstablished = isInIngresses(index, member) && hasServedLongEnough(index, member, terms);
  return {
    ...member,
    standing: standingOf(index, member, terms),
    isAvailable: isInService && isEstablished && !member.isLeaving,
    isDisrupted: member.hasServed && !isInService,
  };
}
