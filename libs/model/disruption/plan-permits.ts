// Decides which hosts may take a disruptive or risky step now.
import type { Permit, Waves } from "../../api/index.js";
import { compareText } from "../../base/order.js";
import { count, listSome } from "../../base/text.js";
import type { BudgetMember } from "./member.js";
import { countProofs, waveAheadOf } from "./waves.js";

export type BudgetState = Readonly<{
  members: readonly BudgetMember[];
  /** How many hosts may be out at once, by the limit's name. */
  limits: ReadonlyMap<string, number>;
  permits: ReadonlyMap<string, Permit>;
  waves?: Waves | undefined;
}>;

export type PermitPlan = Readonly<{
  permits: Map<string, Permit>;
  waiting: string[];
  waves: Waves | undefined;
  reason: "Idle" | "Disrupting" | "BudgetUsed" | "InWaves" | "Stopped";
  message: string;
}>;

type PermitObstacle = Pick<PermitPlan, "reason" | "message">;

function stoppedAt({
  name,
  failure,
  remedy = "it has converged or its profile is corrected",
}: BudgetMember): PermitObstacle {
  return { reason: "Stopped", message: `stopped at ${name}, until ${remedy}: ${failure}` };
}

function sharesLimit(a: BudgetMember, b: BudgetMember): boolean {
  return a.limits.some((limit) => b.limits.includes(limit));
}

/** Finds a limit of the member that the other hosts have filled, and those of them that count against it. */
function findFullLimit(
  member: BudgetMember,
  others: readonly BudgetMember[],
  limits: BudgetState["limits"],
): Readonly<{ limit: string; max: number; counted: BudgetMember[] }> | undefined {
  for (const limit of member.limits) {
    const max = limits.get(limit) ?? 1;
    const counted = others.filter((other) => other.limits.includes(limit));
    if (counted.length >= max) return { limit, max, counted };
  }
  return undefined;
}

/**
 * Whether so many hosts have a permit that the member's cannot pass on to a corrected state. That happens if a host
 * that was down has got one too, while the member was silent and had yet to hear of the correction.
 */
function isCrowdedOut(member: BudgetMember, holders: readonly BudgetMember[], { limits }: BudgetState): boolean {
  const rivals = holders.filter(({ stateId }) => member.availability === "up" || stateId === member.stateId);
  return findFullLimit(member, rivals, limits) !== undefined;
}

/** Ends the permits that are spent, and passes the others on to corrected states. */
function standingPermits(
  members: readonly BudgetMember[],
  state: BudgetState,
  newId: () => string,
): Map<string, Permit> {
  const unspent = members.flatMap((member) => {
    const permit = state.permits.get(member.name);
    return permit === undefined || permit.id === member.spentPermit ? [] : [{ member, permit }];
  });
  const current = unspent.filter(({ member, permit }) => permit.stateId === member.stateId);
  const outdated = unspent.filter(({ member, permit }) => permit.stateId !== member.stateId);
  const permits = new Map(current.map(({ member, permit }) => [member.name, permit]));
  const holders = current.map(({ member }) => member);

  let isWavePassedOn = false;
  for (const { member, permit } of outdated) {
    // The corrected state has proved nothing yet, so of a whole wave only one host keeps its turn.
    if (permit.wavesOnly ? isWavePassedOn : isCrowdedOut(member, holders, state)) continue;
    isWavePassedOn ||= permit.wavesOnly ?? false;
    permits.set(member.name, { ...permit, minReady: member.terms?.minReady, id: newId(), stateId: member.stateId });
    holders.push(member);
  }
  return permits;
}

/** One round of granting permits. Each grant counts against the hosts that are considered after it. */
class GrantRound {
  readonly permits: Map<string, Permit>;
  readonly waves: Waves;
  /** The hosts whose failure stops the change. */
  readonly failed: readonly BudgetMember[];
  readonly #limits: ReadonlyMap<string, number>;
  readonly #holders: BudgetMember[];
  readonly #cohortWarners: readonly BudgetMember[];
  /** The hosts that count against the limits. */
  readonly #unavailable: BudgetMember[];

  constructor(members: readonly BudgetMember[], state: BudgetState, newId: () => string) {
    this.permits = standingPermits(members, state, newId);
    this.waves = countProofs(members, state.permits, state.waves);
    this.#limits = state.limits;

    const hasPermit = ({ name }: BudgetMember): boolean => this.permits.has(name);
    this.#holders = members.filter(hasPermit);
    // A failed change counts even without a permit. A restore ends all permits, and must not start that change again.
    this.failed = members.filter((each) => each.failure !== undefined && (hasPermit(each) || each.hasFailedChange));
    this.#cohortWarners = members.filter(({ warnsCohort }) => warnsCohort);
    this.#unavailable = members.filter((each) => hasPermit(each) || each.availability !== "up" || each.claimed);
  }

  findObstacle(member: BudgetMember): PermitObstacle | undefined {
    const isBeingWorkedOn = member.claimed && !member.leaving;
    if (isBeingWorkedOn || member.limits.length === 0) return undefined;
    const isPeer = (other: BudgetMember): boolean => sharesLimit(member, other) && this.#canBlock(other, member);
    const isInCohort = (other: BudgetMember): boolean => other.cohort === member.cohort && member.availability === "up";
    const failure = this.failed.find(isPeer) ?? this.#cohortWarners.find(isInCohort);
    if (failure) return stoppedAt(failure);

    const { needs = "room" } = member;
    const fullLimit = needs === "wave" ? undefined : this.#describeFullLimit(member);
    if (fullLimit) return { reason: "BudgetUsed", message: fullLimit };

    const waveAhead = needs === "room" ? undefined : waveAheadOf(member, this.#holders.filter(isPeer), this.waves);
    return waveAhead === undefined ? undefined : { reason: "InWaves", message: waveAhead };
  }

  grant(member: BudgetMember, id: string, now: Date): void {
    const permit = { id, stateId: member.stateId, since: now, minReady: undefined, ...member.terms };
    this.permits.set(member.name, member.needs === "wave" ? { ...permit, wavesOnly: true } : permit);
    this.#holders.push(member);
    if (!this.#unavailable.includes(member)) this.#unavailable.push(member);
  }

  /**
   * Disrupting a host that is down already costs nothing, so it waits only for hosts that are trying the same state.
   */
  #canBlock(other: BudgetMember, member: BudgetMember): boolean {
    return member.availability === "up" || (this.permits.has(other.name) && other.stateId === member.stateId);
  }

  #describeFullLimit(member: BudgetMember): string | undefined {
    // A leaving host has its room already, so it waits only for the hosts that are trying a change.
    const others = member.leaving ? this.#holders : this.#unavailable;
    const blocking = others.filter((other) => this.#canBlock(other, member));
    const full = findFullLimit(member, blocking, this.#limits);
    if (full === undefined) return undefined;
    const causes = full.counted.map((other) => `${other.name} ${this.#whyUnavailable(other)}`);
    return `${full.limit} lets ${count(full.max, "host")} be out at once, and ${listSome(causes, 3)}`;
  }

  #whyUnavailable({ name, availability, claimed }: BudgetMember): string {
    if (claimed) return "is being worked on";
    if (this.permits.has(name)) return "has a permit";
    return availability === "down" ? "has a service down" : "does not report";
  }
}

/** Grants as many permits as the limits have room for, and as the waves have grown to. */
export function planPermits(state: BudgetState, now: Date, newId: () => string): PermitPlan {
  const members = state.members.toSorted((a, b) => compareText(a.name, b.name));
  const round = new GrantRound(members, state, newId);
  const { permits, waves } = round;

  // Hosts that are down come first, because repairing them is what makes room. A silent host gets no permit.
  const wanting = members.filter(({ name, wantsPermit, held }) => wantsPermit && !held && !permits.has(name));
  const down = wanting.filter(({ availability }) => availability === "down");
  const up = wanting.filter(({ availability }) => availability === "up");

  const waiting: string[] = [];
  const obstacles = round.failed.map(stoppedAt);
  for (const member of [...down, ...up]) {
    const obstacle = round.findObstacle(member);
    if (obstacle) {
      waiting.push(member.name);
      obstacles.push(obstacle);
    } else {
      round.grant(member, newId(), now);
    }
  }

  const [firstObstacle] = obstacles;
  if (firstObstacle) return { permits, waiting, waves, ...firstObstacle };
  if (permits.size === 0) return { permits, waiting, waves: undefined, reason: "Idle", message: "" };
  const message = `permits are with ${listSome([...permits.keys()])}`;
  return { permits, waiting, waves, reason: "Disrupting", message };
}
