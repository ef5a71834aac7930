// Finds the largest set of requests that the package manager can carry out together with acceptable effects.
import { Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { listSome } from "../../../../../libs/base/text.js";
import { WaitError } from "../driver.js";
import type { Effect, PackageTransaction, Solver } from "../host/package-transaction.js";
import { type ChangeRequest, objectionTo, type TransactionLimits } from "./objections.js";

/** The requests that can go into one transaction, the effects of that, and why each of the other requests cannot. */
export type Solution = Readonly<{
  accepted: readonly ChangeRequest[];
  effects: readonly Effect[];
  refused: ReadonlyMap<ChangeRequest, unknown>;
}>;

type SimulationResult = Readonly<{ effects: readonly Effect[] } | { error: unknown }>;

/** A batch that fails is halved while it is larger than this. For smaller ones, halving saves no simulations. */
const SMALL_BATCH = 6;

/**
 * An error which says that the requests need something that the profile, or the host's administrator, does not allow.
 */
export class RefusalError extends Error {}

/** Builds the transaction for these requests, with the pinned and absent packages that they have to respect. */
export function transactionOf(
  requests: readonly ChangeRequest[],
  { wanted, installed, excluded = [] }: TransactionLimits,
): PackageTransaction {
  const withAction = (action: ChangeRequest["action"]): ChangeRequest[] =>
    requests.filter((request) => request.action === action);
  const isRequested = (name: string): boolean => requests.some((request) => request.name === name);
  const declared = Object.keys(wanted);
  const pinned = declared.filter((name) => entryOf(wanted, name)?.version && installed.has(name));
  return {
    install: withAction("install"),
    upgrade: withAction("upgrade"),
    remove: withAction("remove").map(({ name }) => name),
    keep: [...pinned, ...excluded].filter((name) => !isRequested(name)),
    forbid: declared.filter((name) => entryOf(wanted, name)?.state === Presence.ABSENT && !installed.has(name)),
  };
}

/** Adds requests to a transaction for as long as its simulation is acceptable. */
class Search {
  accepted: readonly ChangeRequest[] = [];
  effects: readonly Effect[] = [];
  readonly refused = new Map<ChangeRequest, unknown>();
  readonly #solver: Solver;
  readonly #limits: TransactionLimits;
  readonly #pool: readonly ChangeRequest[];

  constructor(solver: Solver, limits: TransactionLimits, pool: readonly ChangeRequest[]) {
    this.#solver = solver;
    this.#limits = limits;
    this.#pool = pool;
  }

  async add(requests: readonly ChangeRequest[]): Promise<void> {
    const batch = requests.filter((request) => !this.accepted.includes(request));
    const [first] = batch;
    if (first === undefined) return;
    const attempt = await this.#attempt(batch);
    if ("effects" in attempt) return this.#accept(batch, attempt.effects);
    if (batch.length === 1) return this.#addWithPartners(first, attempt.error);

    const size = batch.length > SMALL_BATCH ? Math.ceil(batch.length / 2) : 1;
    for (let start = 0; start < batch.length; start += size) await this.add(batch.slice(start, start + size));
  }

  #accept(batch: readonly ChangeRequest[], effects: readonly Effect[]): void {
    this.accepted = [...this.accepted, ...batch];
    this.effects = effects;
    for (const request of batch) this.refused.delete(request);
  }

  async #simulate(transaction: PackageTransaction): Promise<SimulationResult> {
    try {
      return { effects: await this.#solver.simulate(transaction) };
    } catch (error) {
      if (error instanceof WaitError) throw error;
      return { error };
    }
  }

  async #attempt(batch: readonly ChangeRequest[]): Promise<SimulationResult> {
    const requests = [...this.accepted, ...batch];
    const transaction = transactionOf(requests, this.#limits);
    const attempt = await this.#simulate(transaction);
    if ("error" in attempt) return attempt;
    const objection =
      objectionTo(attempt.effects, requests, this.#limits) ??
      (await this.#objectionToStandIns(transaction, attempt.effects));
    return objection === undefined ? attempt : { error: new RefusalError(objection) };
  }

  /** To keep a dependant of what it removes, a solver may install any other provider, such as some mail server. */
  async #objectionToStandIns(transaction: PackageTransaction, effects: readonly Effect[]): Promise<string | undefined> {
    const { install, remove } = transaction;
    const newIn = (attempt: SimulationResult): string[] =>
      "effects" in attempt ? attempt.effects.filter(({ from }) => from === "").map(({ name }) => name) : [];
    let standIns = newIn({ effects }).filter((name) => !install.some((request) => request.name === name));
    if (remove.length === 0 || standIns.length === 0) return undefined;

    if (install.length > 0) {
      const forInstalls = newIn(await this.#simulate({ ...transaction, remove: [] }));
      standIns = standIns.filter((name) => !forInstalls.includes(name));
      if (standIns.length === 0) return undefined;
      const forRemovals = newIn(await this.#simulate({ ...transaction, install: [] }));
      standIns = standIns.filter((name) => forRemovals.includes(name));
      if (standIns.length === 0) return undefined;
    }
    return `other packages depend on it, and would get ${listSome(standIns)} in its place; declare the one that you want`;
  }

  /**
   * Retries a request that has failed alone. Some requests only work together, such as the two halves of a swap. A
   * simulation without limits shows which others the request needs, or else what stands in its way.
   */
  async #addWithPartners(request: ChangeRequest, firstError: unknown): Promise<void> {
    let group = [request];
    let error = firstError;
    while (true) {
      const requests = [...this.accepted, ...group];
      const free = await this.#simulateWithoutLimits(requests, error);
      if (free === undefined || "error" in free) break;

      const touched = free.effects.map(({ name }) => name);
      const partners = this.#pool.filter((other) => touched.includes(other.name) && !requests.includes(other));
      if (partners.length === 0) {
        const objection = objectionTo(free.effects, requests, this.#limits);
        if (objection) error = new RefusalError(objection);
        break;
      }
      group = [...group, ...partners];
      const attempt = await this.#attempt(group);
      if ("effects" in attempt) return this.#accept(group, attempt.effects);
      error = attempt.error;
    }
    this.refused.set(request, error);
  }

  /** Resolves to undefined if there are no limits to lift, so that the simulation would only fail in the same way. */
  async #simulateWithoutLimits(
    requests: readonly ChangeRequest[],
    lastError: unknown,
  ): Promise<SimulationResult | undefined> {
    const limited = transactionOf(requests, this.#limits);
    const hasHolds = [...this.#limits.installed.values()].some(({ held }) => held);
    const hasLimits = hasHolds || limited.keep.length + limited.forbid.length > 0;
    if (!hasLimits && !(lastError instanceof RefusalError)) return undefined;
    const free = { ...limited, keep: [], forbid: [] };
    return this.#simulate(hasHolds ? { ...free, ignoresHolds: true } : free);
  }
}

/**
 * Finds as many of the requests as can go together, so that a bad one stops no other. Usually that takes one
 * simulation. Where two conflict, the earlier one wins. Other requests from `pool` are added only if a request needs
 * them.
 */
export async function solve(
  solver: Solver,
  requests: readonly ChangeRequest[],
  limits: TransactionLimits,
  pool: readonly ChangeRequest[] = requests,
): Promise<Solution> {
  const search = new Search(solver, limits, pool);
  await search.add(requests);
  // An install that came later may have given the dependants of a removal something else to depend on.
  if (search.accepted.length > 0) await search.add(requests.filter(({ action }) => action === "remove"));
  return { accepted: search.accepted, effects: search.effects, refused: search.refused };
}
