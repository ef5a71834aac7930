// Changes the control plane one member of etcd at a time, and only while the others can carry the cluster.
import { READY } from "../../../../../libs/api/conditions.js";
import {
  ConditionStatus,
  DeletePolicy,
  type EtcdMember,
  NodeAction,
  StrategyType,
} from "../../../../../libs/api/index.js";
import { kinds } from "../../../../../libs/api/kinds.js";
import { listSome } from "../../../../../libs/base/text.js";
import { type Facts, type GroupFacts, isBeingRemoved, type Member, namesOf, referencesTo } from "../facts/facts.js";
import { isBeforeTurn, strayEtcdMember, turnHolder } from "../facts/turns.js";
import { planRepairs, type Repairs } from "../health/remediation.js";
import { type Decision, wait } from "../steps/decision.js";
import { run } from "../steps/operations.js";
import { inOrder } from "../steps/progress.js";
import { awaitQuorumWithout } from "../steps/quorum.js";
import { nodesToAdopt } from "./adoption.js";
import { isHealthyVoter, nextToLeave, worstOf } from "./control-plane-order.js";
import { chooseLeaving } from "./delete-order.js";
import {
  type ClaimRequest,
  type Moves,
  removal,
  repair,
  upgradeInPlace,
  withClaims,
  withDecision,
  withNewMachines,
} from "./moves.js";

const SHRINKING = "the control plane is shrinking";
const REPLACED = "it is being replaced";

function isOrWasNode({ node, hasBeenNode }: Member): boolean {
  return node !== undefined || hasBeenNode;
}

function needsSuccessor(group: GroupFacts, member: Member): boolean {
  return member.isLeaving || group.outdated.has(member);
}

/** How many machines the control plane should have, with the one that stands in while others are replaced. */
function sizeOf({ replicas, settings }: GroupFacts, isReplacing: boolean): number {
  return isReplacing && settings.strategy.maxSurge !== "0" ? replicas + 1 : replicas;
}

/** Returns a removal if the machine has been deleted or has failed its health check. */
function removalOfLost(member: Member, { failed }: Repairs): ClaimRequest | undefined {
  if (member.isLeaving) return removal(member, "it was deleted");
  const failure = failed.get(member);
  return failure === undefined ? undefined : repair(member, failure);
}

function removeIfQuorumHolds(facts: Facts, moves: Moves, request: ClaimRequest): Moves {
  const quorum = awaitQuorumWithout(facts, request.member.peerUrl, request.member.reference);
  return quorum.isDone ? withClaims(moves, [request]) : withDecision(moves, quorum);
}

/** Adopts all the nodes at once, as each is a member of etcd already. Returns undefined if nothing is left to adopt. */
function adopt(facts: Facts, group: GroupFacts, moves: Moves): Moves | undefined {
  if (facts.cluster.spec.adopt === "") return undefined;
  const nodes = nodesToAdopt(facts, group, (name) => !facts.snapshot.isNameTaken(kinds.machine, name));
  const amount = Math.min(group.replicas - group.members.length, nodes.length);
  if (amount > 0) return withNewMachines(moves, amount);
  if (facts.initializedAt) return undefined;
  if (group.members.length > 0) return moves;

  const message = `no enrolled host that hostSelector chooses is on the control plane of ${facts.cluster.spec.adopt}`;
  const remedy = "enrol them, or remove `adopt` to make a new cluster";
  return withDecision(moves, wait(facts.reference, "NoSpareHost", message, { remedy }));
}

/** Machines that have not had their turn are no part of etcd, so any number of them may go at once. */
function removalsBeforeTurn(facts: Facts, group: GroupFacts, repairs: Repairs): ClaimRequest[] {
  const begun = group.members.filter((member) => !isBeforeTurn(facts, group, member));
  const removals: ClaimRequest[] = [];
  const waiting: Member[] = [];
  for (const member of group.members.filter((each) => !begun.includes(each) && !each.claim)) {
    const lost = removalOfLost(member, repairs);
    if (lost) removals.push(lost);
    else if (group.outdated.has(member)) removals.push(removal(member, REPLACED));
    else waiting.push(member);
  }

  // A machine that is named in deleteFirst goes ahead of those that wait, even though it has joined.
  const staying = [...begun.filter(({ standing }) => standing !== "marked"), ...waiting];
  const isReplacing = begun.some((member) => needsSuccessor(group, member));
  const surplus = chooseLeaving(waiting, staying, staying.length - sizeOf(group, isReplacing), DeletePolicy.BALANCED);
  return [...removals, ...surplus.map((member) => removal(member, SHRINKING))];
}

/** All machines are made at once, so that they enrol and install their packages together. */
function prepareFirstStart(facts: Facts, group: GroupFacts, before: Moves): Moves {
  const repairs = planRepairs(facts, group);
  const first = turnHolder(facts, group);
  const lostFirst = first && !first.claim ? removalOfLost(first, repairs) : undefined;
  const removals = [...removalsBeforeTurn(facts, group, repairs), ...(lostFirst ? [lostFirst] : [])];
  const moves = withClaims(withDecision(before, repairs.decision), removals);
  return withNewMachines(moves, group.replicas - group.members.length);
}

/** A member of etcd with no machine would block every later join. One that is a working Node is left to people. */
function removeStray(facts: Facts, group: GroupFacts, { name, peerUrl }: EtcdMember): Decision {
  const node = facts.view?.nodes.find((each) => each.name === name);
  if (node?.conditions.some(({ type, status }) => type === READY && status === ConditionStatus.TRUE)) {
    const message = `${name} is a working member of etcd at ${peerUrl}, which is no machine's address`;
    const remedy = "adopt its host, or run `kubeadm reset` there";
    return wait(group.reference ?? facts.reference, "UnknownMember", message, { remedy });
  }
  return inOrder([
    () => awaitQuorumWithout(facts, peerUrl, group.reference),
    () => run(facts, { action: NodeAction.REMOVE_MEMBER, peerUrl }),
  ]);
}

/** Removes the most broken machine, which needs only a quorum of the others. Returns undefined if none is broken. */
function removeBroken(facts: Facts, group: GroupFacts, repairs: Repairs, moves: Moves): Moves | undefined {
  function isBroken(member: Member): boolean {
    if (repairs.failed.has(member)) return true;
    return (member.isLeaving && !isHealthyVoter(member)) || (group.outdated.has(member) && !isOrWasNode(member));
  }
  const broken = group.members.filter((member) => !isBeforeTurn(facts, group, member) && isBroken(member));
  const worst = worstOf(broken);
  if (worst === undefined) return undefined;
  const isAnotherJoining = group.members.some(
    (member) => member.etcd && !isOrWasNode(member) && !broken.includes(member),
  );
  if (isAnotherJoining) return moves;
  return removeIfQuorumHolds(facts, moves, removalOfLost(worst, repairs) ?? removal(worst, REPLACED));
}

function waitForOthers(facts: Facts, group: GroupFacts, unsettled: readonly Member[]): Decision {
  const names = listSome(namesOf(unsettled));
  const message = `the control plane changes only while its other machines are healthy, and waits for ${names}`;
  const isBroken = unsettled.some(({ isDisrupted }) => isDisrupted);
  return wait(group.reference ?? facts.reference, "ControlPlaneUnsettled", message, {
    causes: referencesTo(unsettled),
    remedy: isBroken ? "fix them, or replace one with `oakum delete machine`" : "",
  });
}

/** A machine that has been deleted serves until its turn to leave comes. */
function isSettled(member: Member): boolean {
  return isHealthyVoter(member) && (member.isAvailable || (member.isLeaving && !member.isDisrupted));
}

/**
 * Chooses the next machine to upgrade in place. Returns undefined if machines are replaced instead, or all are
 * upgraded.
 */
function nextUpgrade({ members, settings, record }: GroupFacts): ClaimRequest | undefined {
  if (settings.strategy.type !== StrategyType.IN_PLACE) return undefined;
  const version = record?.spec.version ?? "";
  const behind = members.filter((member) => member.version !== version);
  const next = behind.find(({ isHeld }) => !isHeld) ?? behind[0];
  return next && upgradeInPlace(next, version);
}

/** Takes one step in scaling, replacing or upgrading. Each needs all the other machines to be healthy. */
function changeOneMachine(facts: Facts, group: GroupFacts, moves: Moves): Moves {
  const { members, replicas } = group;
  const isReplacing = members.some((member) => needsSuccessor(group, member));
  const size = sizeOf(group, isReplacing);
  const hasOneTooMany = members.length > replicas || (isReplacing && members.length === size);
  const leaving = hasOneTooMany ? nextToLeave(group) : undefined;
  const upgrade = nextUpgrade(group);
  if (leaving === undefined && members.length >= size && upgrade === undefined) return moves;

  const unsettled = members.filter((member) => member !== leaving && !isSettled(member));
  // Making a machine changes nothing in etcd, so it need not wait for those that are still starting.
  const areOnlyStarting = unsettled.every(({ hasServed }) => !hasServed);
  if (members.length < replicas && areOnlyStarting) return withNewMachines(moves, replicas - members.length);
  if (unsettled.length > 0) return withDecision(moves, waitForOthers(facts, group, unsettled));

  if (leaving) return removeIfQuorumHolds(facts, moves, removal(leaving, isReplacing ? REPLACED : SHRINKING));
  if (members.length < size) return withNewMachines(moves, 1);
  return upgrade ? withClaims(moves, [upgrade]) : moves;
}

export function planControlPlane(facts: Facts, group: GroupFacts, before: Moves): Moves {
  const adopting = adopt(facts, group, before);
  if (adopting) return adopting;
  if (facts.initializedAt === undefined) return prepareFirstStart(facts, group, before);
  if (facts.view === undefined || group.members.some(isBeingRemoved)) return before;
  const stray = strayEtcdMember(facts, group);
  if (stray) return withDecision(before, removeStray(facts, group, stray));

  const repairs = planRepairs(facts, group);
  const moves = withClaims(withDecision(before, repairs.decision), removalsBeforeTurn(facts, group, repairs));
  if (moves.granted.length > 0) return moves;
  const repairing = removeBroken(facts, group, repairs, moves);
  if (repairing) return repairing;
  return group.members.some(({ claim }) => claim) ? moves : changeOneMachine(facts, group, moves);
}
