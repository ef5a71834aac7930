import type { Kind } from "../api/kinds.js";
import { messageOf } from "../base/errors.js";
import { sleep, stopper } from "../base/waiting.js";
import type { Transaction } from "../store/commit.js";
import { acquireLease, type Lease, releaseLease, renewLease } from "../store/leases.js";
import type { Store } from "../store/store.js";
import { changesAnything } from "../store/writes.js";
import type { Logger } from "../telemetry/log.js";
import { observe } from "../telemetry/metrics.js";
import { Cache } from "./cache.js";

/** What controllers work with for as long as their process holds the lease. */
export interface Term {
  readonly cache: Cache;
  readonly log: Logger;
  /** Aborts when the lease is lost or the service stops. */
  readonly signal: AbortSignal;
  /** Commits under the lease, unless there is nothing to write, and resolves once the cache shows the result. */
  commit(transaction: Omit<Transaction, "lease">): Promise<void>;
}

export type LeaderOptions = Readonly<{
  store: Store;
  log: Logger;
  /** The service's name, which is also its lease's. */
  service: string;
  /** Names this process. It stays the same over a restart, so the process need not wait for its own lease to expire. */
  holder: string;
  /** The kinds that the term's cache holds. */
  kinds: readonly Kind[];
  /** Registers indexes and listeners, and returns the work to run once the cache is loaded. */
  prepare: (term: Term) => () => Promise<unknown>;
  /** How long the lease lasts unless it is renewed. */
  ttlMs?: number;
}>;

const DEFAULT_TTL_MS = 15_000;
const RENEWALS_PER_TTL = 5;
const ATTEMPTS_PER_TTL = 15;

/** Runs a service's controllers whenever this process holds its lease, until the signal aborts. */
export async function lead(options: LeaderOptions, signal: AbortSignal): Promise<void> {
  const { store, log, service, holder, ttlMs = DEFAULT_TTL_MS } = options;
  let isLeading = false;
  observe("leader", signal, () => [[Number(isLeading), { service }]]);
  while (!signal.aborted) {
    try {
      const lease = await acquireLease(store.sql, service, holder, ttlMs);
      isLeading = lease !== undefined;
      if (lease) await serveTerm(options, lease, ttlMs, signal);
    } catch (error) {
      if (!signal.aborted) log.warn({ error: messageOf(error) }, "the controllers have stopped; starting them again");
    }
    isLeading = false;
    await sleep(ttlMs / ATTEMPTS_PER_TTL, signal);
  }
}

/** Returns a Term that commits under this lease and reads from this cache. */
export function termOn({ store, log, service }: LeaderOptions, cache: Cache, lease: Lease, signal: AbortSignal): Term {
  return {
    cache,
    log,
    signal,
    async commit(transaction): Promise<void> {
      if (!transaction.writes.some(changesAnything) && !transaction.events?.length) return;
      const revision = await store.commit({ actor: `service:${service}`, ...transaction, lease });
      await cache.reached(revision, signal);
    },
  };
}

/** Renews the lease until the term ends, and ends the term if the lease is lost. */
async function keepRenewing(store: Store, lease: Lease, ttlMs: number, term: AbortController): Promise<void> {
  // Only the store's own check of the lease keeps writes safe. This timer also stops effects outside the database, when
  // the database cannot be reached.
  const expiry = setTimeout(() => term.abort(), ttlMs);
  while (!term.signal.aborted) {
    await sleep(ttlMs / RENEWALS_PER_TTL, term.signal);
    if (term.signal.aborted) break;
    const isHeld = await renewLease(store.sql, lease, ttlMs).catch(() => undefined);
    if (isHeld === true) expiry.refresh();
    if (isHeld === false) term.abort();
  }
  clearTimeout(expiry);
}

/** Runs the controllers until the lease is lost, they fail or `stop` aborts, and then releases the lease. */
async function serveTerm(options: LeaderOptions, lease: Lease, ttlMs: number, stop: AbortSignal): Promise<void> {
  const { store, log } = options;
  const ending = stopper();
  const { signal } = ending;
  const end = (): void => ending.abort();
  stop.addEventListener("abort", end);
  if (stop.aborted) end();

  const cache = new Cache(store, options.kinds);
  const work = options.prepare(termOn(options, cache, lease, signal));

  const working = cache.reached(0, signal).then(work).finally(end);
  await Promise.allSettled([working, cache.run(log, signal), keepRenewing(store, lease, ttlMs, ending)]);

  stop.removeEventListener("abort", end);
  await releaseLease(store.sql, lease);
  // If the controllers have failed, this throws their error.
  await working;
}
