// Works out what requests do to other installed packages, which decides the permit that they need.
import { listSome } from "../../../../../libs/base/text.js";
import { isNodeCritical } from "../../../../../libs/model/profile/slots.js";
import { WaitError } from "../driver.js";
import type { Effect, Solver } from "../host/package-transaction.js";
import { type ChangeRequest, isDowngrade, isReplacement, type TransactionLimits } from "./objections.js";
import { type Solution, solve } from "./solve.js";

/** For each request, the other installed packages that it would remove or move to another version. */
export type SideEffects = ReadonlyMap<ChangeRequest, readonly Effect[]>;

/** Says whether a request's own line already shows that an installed version is removed or replaced. */
export type Replaces = (request: ChangeRequest) => boolean;

function othersReplaced(effects: readonly Effect[], requests: readonly ChangeRequest[], replaces: Replaces): Effect[] {
  const own = requests.filter(replaces).map(({ name }) => name);
  return effects.filter((effect) => isReplacement(effect) && !own.includes(effect.name));
}

/** Works out which of a solution's requests causes each side effect. It runs simulations only if there are any. */
export async function sideEffectsOf(
  solver: Solver,
  solution: Solution,
  limits: TransactionLimits,
  replaces: Replaces,
): Promise<SideEffects> {
  const { accepted } = solution;
  const found = new Map<ChangeRequest, readonly Effect[]>();
  if (!solution.effects.some(isReplacement)) return found;

  async function causedBy(requests: readonly ChangeRequest[]): Promise<Effect[]> {
    const { effects } =
      requests.length === accepted.length ? solution : await solve(solver, requests, limits, accepted);
    return othersReplaced(effects, requests, replaces);
  }

  function attribute(effects: readonly Effect[], requests: readonly ChangeRequest[]): void {
    for (const request of requests) found.set(request, [...(found.get(request) ?? []), ...effects]);
  }

  // The additions need no permit of their own, and so may go ahead without the others.
  const additions = accepted.filter((request) => !replaces(request));
  const replacements = accepted.filter(replaces);
  for (const requests of [additions, replacements]) {
    const ofGroup = await causedBy(requests);
    if (ofGroup.length === 0) continue;
    for (const request of requests) found.set(request, requests.length === 1 ? ofGroup : await causedBy([request]));

    // Some packages need an upgrade only when they are installed together.
    const explained = requests.flatMap((request) => found.get(request) ?? []).map(({ name }) => name);
    const joint = ofGroup.filter(({ name }) => !explained.includes(name));
    attribute(joint, requests);
  }

  const explained = [...found.values()].flat().map(({ name }) => name);
  const rest = othersReplaced(solution.effects, accepted, replaces).filter(({ name }) => !explained.includes(name));
  attribute(rest, replacements);
  return found;
}

/**
 * Returns a clause such as "it also upgrades libssl3 and removes exim4-base", or an empty string if there are no
 * effects.
 */
export function describeSideEffects(effects: readonly Effect[]): string {
  const verbOf = (effect: Effect): string => {
    if (effect.to === "") return "removes";
    return isDowngrade(effect) ? "downgrades" : "upgrades";
  };
  const parts = ["upgrades", "downgrades", "removes"].flatMap((verb) => {
    const names = effects.filter((effect) => verbOf(effect) === verb).map(({ name }) => name);
    return names.length > 0 ? `${verb} ${listSome(names.sort())}` : [];
  });
  return parts.length > 0 ? `it also ${parts.join(" and ")}` : "";
}

/**
 * Throws a WaitError if a transaction would do more than was planned. That can happen because the lists are fetched
 * just before an install, and the next plan then shows it. The permit for a change of version covers whatever comes
 * with the change, unless that needs a drain.
 */
export function requirePlanned(
  effects: readonly Effect[],
  requests: readonly ChangeRequest[],
  planned: SideEffects,
  replaces: Replaces,
): void {
  const known = requests.flatMap((request) => planned.get(request) ?? []).map(({ name }) => name);
  const unplanned = othersReplaced(effects, requests, replaces).filter(
    ({ name }) => !known.includes(name) && (isNodeCritical(name) || !requests.some(replaces)),
  );
  if (unplanned.length > 0) throw new WaitError(`${describeSideEffects(unplanned)}, which takes a permit`);
}
