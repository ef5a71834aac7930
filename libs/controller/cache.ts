import { type AnyResource, type Entry, type Kind, keyOf } from "../api/kinds.js";
import { messageOf } from "../base/errors.js";
import { sleep, Wakeup } from "../base/waiting.js";
import { CompactedError } from "../store/change-log.js";
import type { Store } from "../store/store.js";
import type { Logger } from "../telemetry/log.js";
import { inTrace } from "../telemetry/spans.js";

/** `resource` is the new state, or the last one if it was removed. */
export type ChangeListener<T> = (resource: T, before: T | undefined, removed: boolean) => void;

type CacheIndex = Readonly<{ keysOf: (resource: never) => readonly string[]; buckets: Map<string, Set<AnyResource>> }>;
type CacheTable = Readonly<{
  kind: Kind;
  items: Map<string, AnyResource>;
  indexes: CacheIndex[];
  listeners: ChangeListener<never>[];
}>;
type CacheUpdate = Entry & Readonly<{ removed: boolean }>;

const RETRY_DELAY_MS = 1_000;

/**
 * A copy in memory of all resources of some kinds, which a watch keeps current. It always shows whole transactions.
 * Its resources are shared, so callers must never modify them.
 */
export class Cache {
  readonly #store: Store;
  readonly #tables: ReadonlyMap<string, CacheTable>;
  readonly #advanced = new Wakeup();
  #revision = -1;

  constructor(store: Store, kinds: readonly Kind[]) {
    this.#store = store;
    this.#tables = new Map(kinds.map((kind) => [kind.name, { kind, items: new Map(), indexes: [], listeners: [] }]));
  }

  get<T extends AnyResource>(kind: Kind<T>, key: string): T | undefined {
    return this.#table(kind).items.get(key) as T | undefined;
  }

  all<T extends AnyResource>(kind: Kind<T>): T[] {
    return [...this.#table(kind).items.values()] as T[];
  }

  /** Adds an index, and returns a function that looks resources up by any of the keys that `keysOf` gives them. */
  index<T extends AnyResource>(kind: Kind<T>, keysOf: (resource: T) => readonly string[]): (key: string) => T[] {
    const index: CacheIndex = { keysOf, buckets: new Map() };
    this.#table(kind).indexes.push(index);
    for (const resource of this.all(kind)) addToIndex(index, resource);
    return (key) => [...(index.buckets.get(key) ?? [])] as T[];
  }

  /** Adds a listener. Call this before `run`, whose first load reports every resource. */
  onChange<T extends AnyResource>(kind: Kind<T>, listener: ChangeListener<T>): void {
    this.#table(kind).listeners.push(listener);
  }

  /** Resolves once the cache shows this revision. Revision 0 stands for the first load. */
  async reached(revision: number, signal: AbortSignal): Promise<void> {
    while (this.#revision < revision) {
      signal.throwIfAborted();
      await this.#advanced.wait(Number.POSITIVE_INFINITY, signal);
    }
  }

  /** Resolves once the cache shows a later revision than it does now. */
  changed(signal: AbortSignal): Promise<void> {
    return this.reached(this.#revision + 1, signal);
  }

  /** Follows the store until the signal aborts, through outages and compaction. */
  async run(log: Logger, signal: AbortSignal): Promise<void> {
    const kinds = [...this.#tables.values()].map((table) => table.kind);
    let mustLoad = true;
    while (!signal.aborted) {
      try {
        if (mustLoad) await this.#load(kinds);
        mustLoad = false;
        for await (const batch of this.#store.changes.watch({ kinds, after: this.#revision, signal })) {
          inTrace(batch.trace ?? "", () => this.#apply(batch.changes, batch.revision));
        }
        return;
      } catch (error) {
        if (error instanceof CompactedError) {
          mustLoad = true;
        } else if (!signal.aborted) {
          log.warn({ error: messageOf(error) }, "cannot follow the database; retrying");
          await sleep(RETRY_DELAY_MS, signal);
        }
      }
    }
  }

  async #load(kinds: readonly Kind[]): Promise<void> {
    const { entries, revision } = await this.#store.snapshot(kinds);
    const storedUids = new Set(entries.map(({ resource }) => resource.metadata.uid));
    const removals = kinds.flatMap((kind) =>
      this.all(kind)
        .filter((resource) => !storedUids.has(resource.metadata.uid))
        .map((resource) => ({ kind, resource, removed: true })),
    );
    const present = entries.map((entry) => ({ ...entry, removed: false }));
    this.#apply([...removals, ...present], revision);
  }

  /** Listeners are called only after all updates have been made, so that they see the whole transaction. */
  #apply(updates: readonly CacheUpdate[], revision: number): void {
    const previous = updates.map((update) => this.#replace(update));
    this.#revision = revision;
    for (const [position, { kind, resource, removed }] of updates.entries()) {
      for (const listener of this.#table(kind).listeners) {
        listener(resource as never, previous[position] as never, removed);
      }
    }
    this.#advanced.wake();
  }

  /** Updates a table and its indexes, and returns the resource that was there before. */
  #replace({ kind, resource, removed }: CacheUpdate): AnyResource | undefined {
    const { items, indexes } = this.#table(kind);
    const key = keyOf(resource.metadata);
    const before = items.get(key);
    if (before) {
      for (const index of indexes) removeFromIndex(index, before);
    }
    if (removed) {
      items.delete(key);
    } else {
      items.set(key, resource);
      for (const index of indexes) addToIndex(index, resource);
    }
    return before;
  }

  #table(kind: Kind): CacheTable {
    const table = this.#tables.get(kind.name);
    if (table === undefined) throw new Error(`this cache does not hold ${kind.plural}`);
    return table;
  }
}

function addToIndex({ keysOf, buckets }: CacheIndex, resource: AnyResource): void {
  for (const key of keysOf(resource as never)) {
    const bucket = buckets.get(key);
    if (bucket) bucket.add(resource);
    else buckets.set(key, new Set([resource]));
  }
}

function removeFromIndex({ keysOf, buckets }: CacheIndex, resource: AnyResource): void {
  for (const key of keysOf(resource as never)) {
    const bucket = buckets.get(key);
    bucket?.delete(resource);
    if (bucket?.size === 0) buckets.delete(key);
  }
}
