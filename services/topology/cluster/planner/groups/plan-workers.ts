// Repairs, scales, replaces and upgrades one group of workers.
import { StrategyType } from "../../../../../libs/api/index.js";
import { groupBy } from "../../../../../libs/base/order.js";
import { rollingLimits } from "../../../../../libs/model/cluster/amounts.js";
import { type Facts, type GroupFacts, isBeingRemoved, type Member } from "../facts/facts.js";
import { planRepairs } from "../health/remediation.js";
import { grow, type RollingUpdate, type SetSize, shrink } from "./arithmetic.js";
import { chooseLeaving } from "./delete-order.js";
import { type Moves, removal, repair, upgradeInPlace, withClaims, withDecision, withNewMachines } from "./moves.js";

/** A request to remove `amount` machines, chosen among those in `from`. */
type Cut = Readonly<{ from: readonly Member[]; amount: number; cause: string }>;

function isStaying({ isLeaving }: Member): boolean {
  return !isLeaving;
}

/** How many of a group's workers may be out of service for work in place. */
export function maxDisruptedIn({ settings, replicas }: GroupFacts): number {
  return Math.max(1, rollingLimits(settings.strategy, replicas).cappedUnavailable);
}

function sizeOf(members: readonly Member[]): SetSize {
  return {
    wanted: members.filter(isStaying).length,
    existing: members.length,
    available: members.filter(({ isAvailable }) => isAvailable).length,
  };
}

/** The outdated machines by their set and version, with the oldest set first. */
function oldSetsOf({ outdated }: GroupFacts): Member[][] {
  const firstCreatedAtMs = (members: readonly Member[]): number =>
    Math.min(...members.map(({ createdAt }) => createdAt?.getTime() ?? 0));
  const sets = groupBy(outdated, ({ machine, version }) => `${machine.metadata.owner?.uid} ${version}`);
  return [...sets.values()].sort((a, b) => firstCreatedAtMs(a) - firstCreatedAtMs(b));
}

/** Removes the machines that go whatever the group's size: those that were deleted, and those that have failed. */
function removeLost(facts: Facts, group: GroupFacts, before: Moves): Moves {
  const deleted = group.members.filter((member) => member.isLeaving && !isBeingRemoved(member));
  const deletions = deleted.map((member) => removal(member, "it was deleted"));
  const { failed, decision } = planRepairs(facts, group);
  const repairs = [...failed].map(([member, failure]) => repair(member, failure));
  const moves = withClaims(withDecision(withClaims(before, deletions), decision), repairs);
  if (!facts.isKubernetes || facts.initializedAt !== undefined) return moves;

  // Before a cluster is initialised no worker serves, so nothing is gained by replacing them in steps.
  const outdated = [...group.outdated].filter((member) => isStaying(member) && !failed.has(member));
  const replacements = outdated.map((member) => removal(member, "it is being replaced"));
  return withClaims(moves, replacements);
}

/** Claims the machines that each cut removes, chosen by the delete policy. */
function makeCuts(group: GroupFacts, before: Moves, cuts: readonly Cut[]): Moves {
  let moves = before;
  let staying = group.members.filter(isStaying);
  for (const { from, amount, cause } of cuts) {
    const chosen = new Set(
      chooseLeaving(from.filter(isStaying), staying, amount, group.settings.strategy.deletePolicy),
    );
    const removals = [...chosen].map((member) => removal(member, cause));
    moves = withClaims(moves, removals, { stopsAtRefusal: true });
    staying = staying.filter((member) => !chosen.has(member));
  }
  return moves;
}

/** Claims in-place upgrades for as many machines as the group's limit allows. */
function upgradeNext(group: GroupFacts, moves: Moves): Moves {
  const version = group.record?.spec.version ?? "";
  const behind = group.members.filter(
    (member) => !member.claim && isStaying(member) && !group.outdated.has(member) && member.version !== version,
  );
  // Machines that are disrupted already go first, as upgrading them does not count against the limit.
  behind.sort((a, b) => Number(b.isDisrupted) - Number(a.isDisrupted));
  const room = maxDisruptedIn(group) - group.members.filter(({ isDisrupted }) => isDisrupted).length;
  const upgrades = behind.map((member) => upgradeInPlace(member, version));
  return withClaims(moves, upgrades, { room });
}

function scaleAndUpdate(group: GroupFacts, before: Moves): Moves {
  const { replicas, settings } = group;
  const current = group.members.filter((member) => !group.outdated.has(member));
  const oldSets = oldSetsOf(group);
  const update: RollingUpdate = {
    replicas,
    limits: rollingLimits(settings.strategy, replicas),
    newSet: sizeOf(current),
    oldSets: oldSets.map(sizeOf),
  };
  const surplus = update.newSet.wanted - replicas;
  if (surplus > 0) {
    const cause = group.wanted ? "the group is shrinking" : "the group is gone";
    return makeCuts(group, before, [{ from: current, amount: surplus, cause }]);
  }

  // `grow` counts the machines that are on their way out, and so waits until their volumes are free.
  const size = oldSets.length > 0 || group.handsOverVolumes ? grow(update) : replicas;
  const oldSizes = shrink(update);
  const cuts = oldSets.map((from, position) => ({
    from,
    amount: sizeOf(from).wanted - (oldSizes[position] ?? 0),
    cause: "it is being replaced",
  }));
  const moves = makeCuts(group, withNewMachines(before, size - update.newSet.wanted), cuts);
  const mayUpgrade = settings.strategy.type === StrategyType.IN_PLACE && moves.granted.length === 0;
  return mayUpgrade ? upgradeNext(group, moves) : moves;
}

/** Adds the group's moves to `before`. Deleted and failed machines are removed before any scaling or update. */
export function planWorkers(facts: Facts, group: GroupFacts, before: Moves): Moves {
  const moves = removeLost(facts, group, before);
  // The group's counts do not show what has just been claimed, so its size is left to the next plan.
  return moves.granted.length > 0 ? moves : scaleAndUpdate(group, moves);
}
