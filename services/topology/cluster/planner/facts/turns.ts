// The machines of a control plane prepare together, and take turns to join. This says whose turn it is.
import { conditionOf, READY } from "../../../../../libs/api/conditions.js";
import { ConditionStatus, type EtcdMember } from "../../../../../libs/api/index.js";
import { listSome } from "../../../../../libs/base/text.js";
import { type Facts, type GroupFacts, isBeingRemoved, type Member, namesOf } from "./facts.js";

/** Why no other machine can have the turn. `members` are those that are waited for. */
export type TurnObstacle = Readonly<{ members: readonly Member[]; cause: string; remedy: string }>;

/**
 * A machine keeps the turn until it has joined or is gone. Silence does not end it, as kubeadm may still be running.
 */
export function turnHolder(facts: Facts, { record, members }: GroupFacts): Member | undefined {
  if (facts.initializedAt === undefined) return members.find(({ uid }) => uid === record?.status.firstMachine);
  // A machine that etcd lists has begun to join, whatever is stored.
  return members.find(({ hasJoined, uid, etcd }) => !hasJoined && (uid === record?.status.joiningMachine || etcd));
}

/** Whether a machine of the control plane has yet to get its turn. The cluster loses nothing if such a machine goes. */
export function isBeforeTurn(facts: Facts, group: GroupFacts, member: Member): boolean {
  return group.isControlPlane && !member.hasJoined && !member.etcd && member !== turnHolder(facts, group);
}

/** A member of etcd that has no machine, such as one that a failed join has left. It is known by its peer URL. */
export function strayEtcdMember({ view }: Facts, { members }: GroupFacts): EtcdMember | undefined {
  return view?.members.find(({ peerUrl }) => !members.some((member) => member.peerUrl === peerUrl));
}

/** etcd takes a new member only while all that it has are healthy. A Node may still be waiting for its network. */
function holdsUpEtcd(member: Member, justClaimed: ReadonlySet<Member>): boolean {
  const { etcd, node, hasPermit, claim } = member;
  // The view may be older than the machine's join.
  if (etcd === undefined) return member.hasJoined;
  if (!etcd.healthy || etcd.learner || node === undefined) return true;
  return hasPermit || claim !== undefined || justClaimed.has(member);
}

function heldBy(facts: Facts, holder: Member): TurnObstacle {
  const { name, isLeaving, isConnected } = holder;
  if (isLeaving) return { members: [holder], cause: `${name} has the turn, and is being removed`, remedy: "" };
  const doing = facts.initializedAt ? "is joining" : "is initialising the cluster";
  const remedy = isConnected ? "" : `start ${name}, or replace it with \`oakum delete machine ${name}\``;
  return { members: [holder], cause: `${name} has the turn, and ${doing}`, remedy };
}

function heldUpBy(unsettled: readonly Member[]): TurnObstacle {
  const isBroken = unsettled.some(({ isDisrupted, claim, hasPermit }) => isDisrupted && !claim && !hasPermit);
  const leaving = unsettled.find(isBeingRemoved);
  return {
    members: unsettled,
    cause: leaving ? `${leaving.name} must leave first` : `${listSome(namesOf(unsettled))} must be in service first`,
    remedy: isBroken ? "fix them, or replace one with `oakum delete machine`" : "",
  };
}

/** `justClaimed` are the machines whose claims are in this plan, and not stored yet. */
export function obstacleToTurn(
  facts: Facts,
  group: GroupFacts,
  justClaimed: ReadonlySet<Member> = new Set(),
): TurnObstacle | undefined {
  const holder = turnHolder(facts, group);
  if (holder) return heldBy(facts, holder);
  if (facts.initializedAt === undefined) return undefined;
  if (facts.view === undefined) return { members: [], cause: "the API must answer first", remedy: "" };

  const unsettled = group.members.filter((member) => holdsUpEtcd(member, justClaimed));
  if (unsettled.length > 0) return heldUpBy(unsettled);
  const stray = strayEtcdMember(facts, group);
  return stray && { members: [], cause: `the member at ${stray.peerUrl} must leave etcd first`, remedy: "" };
}

/** Whether a machine has done all that it can by itself, and only its turn is missing. */
export function onlyLacksTurn(facts: Facts, group: GroupFacts, member: Member): boolean {
  const { host, machine, newcomer } = member;
  if (!isBeforeTurn(facts, group, member) || machine.status.failure?.terminal) return false;
  if (host === undefined || conditionOf(host, READY)?.status !== ConditionStatus.TRUE) return false;
  return !newcomer?.reason || obstacleToTurn(facts, group) !== undefined;
}
