// A group's planner decides how many machines to make, and which to take out of service. A machine is taken out by a
// claim in the cluster's disruption budget, which may refuse it.
import { count, listSome } from "../../../../../libs/base/text.js";
import type { ClaimPurpose } from "../../../../../libs/model/disruption/claims.js";
import { type Member, namesOf, referencesTo } from "../facts/facts.js";
import { type Decision, NOTHING, wait } from "../steps/decision.js";

export type Budget = Readonly<{
  /** How many of the cluster's machines may be disrupted at once. */
  limit: number;
  /** The machines that are disrupted now, including those that this plan has claimed so far. */
  disrupted: readonly Member[];
}>;

export type ClaimRequest = Readonly<{
  member: Member;
  purpose: ClaimPurpose;
  cause: string;
  /** What the health check has found, if it is the health check that removes the machine. */
  failure?: string;
  /** A hold keeps every other claim off a machine, but not the one that drains it for the hold itself. */
  isForHold?: boolean;
}>;

export type Moves = Readonly<{
  newMachines: number;
  granted: readonly ClaimRequest[];
  /** The budget that is left after these moves. */
  budget: Budget;
  decisions: readonly Decision[];
}>;

export function noMoves(budget: Budget): Moves {
  return { newMachines: 0, granted: [], budget, decisions: [] };
}

export function withNewMachines(moves: Moves, amount: number): Moves {
  return { ...moves, newMachines: moves.newMachines + Math.max(0, amount) };
}

export function withDecision(moves: Moves, decision: Decision): Moves {
  return { ...moves, decisions: [...moves.decisions, decision] };
}

export function removal(member: Member, cause: string): ClaimRequest {
  return { member, purpose: { kind: "remove" }, cause };
}

export function repair(member: Member, failure: string): ClaimRequest {
  return { ...removal(member, `it is unhealthy: ${failure}`), failure };
}

export function upgradeInPlace(member: Member, version: string): ClaimRequest {
  return { member, purpose: { kind: "upgrade", version }, cause: `upgrading to ${version}` };
}

/** A machine that is new, or that is disrupted already, takes no room in the budget. */
function takesRoom({ hasServed, isDisrupted }: Member): boolean {
  return hasServed && !isDisrupted;
}

/** A removal needs nothing of the machine. Any other work needs its agent, which must not be busy with other steps. */
function canBeWorkedOn({ member, purpose, isForHold }: ClaimRequest): boolean {
  if (purpose.kind === "remove") return true;
  if (!isForHold && (!member.isConnected || member.hasPermit)) return false;
  // A claim stops a machine from joining, and only a node can be upgraded.
  return purpose.kind !== "upgrade" || member.node !== undefined;
}

function waitForRoom({ limit, disrupted }: Budget, { member, cause }: ClaimRequest): Decision {
  const allowed = `the cluster lets ${count(limit, "host")} be out at once`;
  const message = `${member.name} is next (${cause}), but ${allowed}, and has ${listSome(namesOf(disrupted), 3)} out`;
  const causes = referencesTo(disrupted.slice(0, 3));
  return wait(member.reference, "BudgetUsed", message, { causes, remedy: "raise disruption.maxUnavailable" });
}

/**
 * Returns undefined if the claim is granted. Otherwise it returns the wait, or nothing if the machine's conditions
 * explain it.
 */
function refusalOf(budget: Budget, request: ClaimRequest): Decision | undefined {
  const { member, cause, isForHold } = request;
  if (member.isHeld && !member.isLeaving && !isForHold) {
    const remedy = `oakum host unhold ${member.name}`;
    return wait(member.reference, "Held", `${member.name} is next (${cause}), but is held`, { remedy, resting: true });
  }
  if (!canBeWorkedOn(request)) return NOTHING;
  return takesRoom(member) && budget.disrupted.length >= budget.limit ? waitForRoom(budget, request) : undefined;
}

type ClaimOptions = Readonly<{
  /** If true, no machine goes ahead of one that has been refused. */
  stopsAtRefusal?: boolean;
  /** The group's own limit on how many more of its machines may be disrupted. */
  room?: number;
}>;

/** Asks the budget for the claims, in order. */
export function withClaims(moves: Moves, requests: readonly ClaimRequest[], options: ClaimOptions = {}): Moves {
  const granted = [...moves.granted];
  const decisions = [...moves.decisions];
  let { budget } = moves;
  let { room = Number.POSITIVE_INFINITY } = options;
  for (const request of requests) {
    const { member } = request;
    if (room <= 0 && !member.isDisrupted) continue;
    const refusal = refusalOf(budget, request);
    if (refusal) {
      decisions.push(refusal);
      if (options.stopsAtRefusal) break;
      continue;
    }
    granted.push(request);
    if (!member.isDisrupted) room--;
    if (takesRoom(member)) budget = { ...budget, disrupted: [...budget.disrupted, member] };
  }
  return { ...moves, granted, budget, decisions };
}
