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

export type Candidate = Readonly<{
  store: Store;
  log: Logger;
  /** The service's name, which is also its lease's. */
  service: string;
  /** Stays the same over a restart, which then need not wait for its own lease to expire. */
  holder: string;
  kinds: readonly Kind[];
  /** Registers indexes and listeners, and returns the work to run once the cache is loaded. */
  prepare: (term: Term) => () => Promise<unknown>;
  ttlMs?: number;
}>;

/** Runs a service's controllers whenever this process holds its lease, until the signal aborts. */
export async function lead(candidate: Candidate, signal: AbortSignal): Promise<void> {
  const { store, log, service, holder, ttlMs = 15_000 } = candidate;
  let isLeading = false;
  observe("leader", signal, () => [[Number(isLeading), { service }]]);
  while (!signal.aborted) {
    try {
      const lease = await acquireLease(store.sql, service, holder, ttlMs);
      isLeading = lease !== undefined;
      if (lease) await serveTerm(candidate, lease, ttlMs, signal);
    } catch (error) {
      if (!signal.aborted) log.warn({ error: messageOf(error) }, "the controllers have stopped; starting them again");
    }
    isLeading = false;
    await sleep(ttlMs / 15, signal);
  }
}

export function termOn({ store, log, service }: Candidate, cache: Cache, lease: Lease, signal: AbortSignal): Term {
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

async function serveTerm(candidate: Candidate, lease: Lease, ttlMs: number, stop: AbortSignal): Promise<void> {
  const { store, log } = candidate;
  const ending = stopper();
  const { signal } = ending;
  const end = (): void => ending.abort();
  stop.addEventListener("abort", end);
  if (stop.aborted) end();

  const cache = new Cache(store, candidate.kinds);
  const work = candidate.prepare(termOn(candidate, cache, lease, signal));

  const renew = async (): Promise<void> => {
    // Only the store's check keeps writes safe. This timer also ends outside effects when the database is out of reach.
    const expiry = setTimeout(end, ttlMs);
    while (!signal.aborted) {
      await sleep(ttlMs / 5, signal);
      const held = signal.aborted || (await renewLease(store.sql, lease, ttlMs).catch(() => undefined));
      if (held === false) end();
      if (held) expiry.refresh();
    }
    clearTimeout(expiry);
  };
  const working = cache.reached(0, signal).then(work).finally(end);
  await Promise.allSettled([working, cache.run(log, signal), renew()]);
  stop.removeEventListener("abort", end);
  await releaseLease(store.sql, lease);
  await working;
}
