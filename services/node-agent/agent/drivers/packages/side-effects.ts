import { listSome } from "../../../../../libs/base/text.js";
import { isNodeCritical } from "../../../../../libs/model/profile/slots.js";
import { WaitError } from "../driver.js";
import type { Effect, Solver } from "../host/package-transaction.js";
import { isDowngrade, isReplacement, type Limits, type Request } from "./objections.js";
import { type Solution, solve } from "./solve.js";

/** For each request: the other installed packages that would go, or get another version, for its sake. */
export type SideEffects = ReadonlyMap<Request, readonly Effect[]>;

/** Whether a request's own line already says that an installed version goes. */
export type Replaces = (request: Request) => boolean;

function othersReplaced(effects: readonly Effect[], requests: readonly Request[], replaces: Replaces): Effect[] {
  const own = requests.filter(replaces).map(({ name }) => name);
  return effects.filter((effect) => isReplacement(effect) && !own.includes(effect.name));
}

/** Says which of a solution's requests causes each of its side effects. It only simulates if there are any. */
export async function sideEffectsOf(
  solver: Solver,
  solution: Solution,
  limits: Limits,
  replaces: Replaces,
): Promise<SideEffects> {
  const { accepted } = solution;
  const found = new Map<Request, readonly Effect[]>();
  if (!solution.effects.some(isReplacement)) return found;

  async function causedBy(requests: readonly Request[]): Promise<Effect[]> {
    const { effects } =
      requests.length === accepted.length ? solution : await solve(solver, requests, limits, accepted);
    return othersReplaced(effects, requests, replaces);
  }

  // The additions need no permit of their own, and so may go ahead without the others.
  const additions = accepted.filter((request) => !replaces(request));
  for (const requests of [additions, accepted.filter(replaces)]) {
    const ofAll = await causedBy(requests);
    if (ofAll.length === 0) continue;
    for (const request of requests) found.set(request, requests.length === 1 ? ofAll : await causedBy([request]));

    // Some packages need an upgrade only when they are installed together.
    const explained = requests.flatMap((request) => found.get(request) ?? []).map(({ name }) => name);
    const joint = ofAll.filter(({ name }) => !explained.includes(name));
    for (const request of requests) found.set(request, [...(found.get(request) ?? []), ...joint]);
  }

  const explained = [...found.values()].flat().map(({ name }) => name);
  const rest = othersReplaced(solution.effects, accepted, replaces).filter(({ name }) => !explained.includes(name));
  for (const request of accepted.filter(replaces)) found.set(request, [...(found.get(request) ?? []), ...rest]);
  return found;
}

/** Such as "it also upgrades libssl3 and removes exim4-base". Empty if there are none. */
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
 * The lists are fetched just before an install, which may then do more than was planned. The next plan shows that.
 * The permit for a change of version covers what comes with it, unless that needs a drain.
 */
export function requirePlanned(
  effects: readonly Effect[],
  requests: readonly Request[],
  planned: SideEffects,
  replaces: Replaces,
): void {
  const known = requests.flatMap((request) => planned.get(request) ?? []).map(({ name }) => name);
  const unplanned = othersReplaced(effects, requests, replaces).filter(
    ({ name }) => !known.includes(name) && (isNodeCritical(name) || !requests.some(replaces)),
  );
  if (unplanned.length > 0) throw new WaitError(`${describeSideEffects(unplanned)}, which takes a permit`);
}
