import { type AnyResource, type Entry, type Kind, keyOf } from "../api/kinds.js";
import { messageOf } from "../base/errors.js";
import { sleep, Wakeup } from "../base/waiting.js";
import { CompactedError } from "../store/change-log.js";
import type { Store } from "../store/store.js";
import type { Logger } from "../telemetry/log.js";
import { inTrace } from "../telemetry/spans.js";

/** `resource` is the new state, or the last one if it was removed. */
export type Listener<T> = (resource: T, before: T | undefined, removed: boolean) => void;

type Index = Readonly<{ keysOf: (resource: never) => readonly string[]; buckets: Map<string, Set<AnyResource>> }>;
type Table = Readonly<{ kind: Kind; items: Map<string, AnyResource>; indexes: Index[]; listeners: Listener<never>[] }>;
type Update = Entry & Readonly<{ removed: boolean }>;

/** A copy of some kinds, kept current by a watch. It always shows whole transactions. Never modify what it returns. */
export class Cache {
  readonly #store: Store;
  readonly #tables: ReadonlyMap<string, Table>;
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

  /** Returns a look-up by the keys that `keysOf` gives each resource. */
  index<T extends AnyResource>(kind: Kind<T>, keysOf: (resource: T) => readonly string[]): (key: string) => T[] {
    const index: Index = { keysOf, buckets: new Map() };
    this.#table(kind).indexes.push(index);
    for (const resource of this.all(kind)) file(index, resource);
    return (key) => [...(index.buckets.get(key) ?? [])] as T[];
  }

  /** Register before `run`, whose first load reports every resource. */
  onChange<T extends AnyResource>(kind: Kind<T>, listener: Listener<T>): void {
    this.#table(kind).listeners.push(listener);
  }

  /** Resolves once the cache shows this revision. Revision 0 stands for the first load. */
  async reached(revision: number, signal: AbortSignal): Promise<void> {
    while (this.#revision < revision) {
      signal.throwIfAborted();
      await this.#advanced.wait(Number.POSITIVE_INFINITY, signal);
    }
  }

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
        if (error instanceof CompactedError) mustLoad = true;
        else if (!signal.aborted) {
          log.warn({ error: messageOf(error) }, "cannot follow the database; retrying");
          await sleep(1_000, signal);
        }
      }
    }
  }

  async #load(kinds: readonly Kind[]): Promise<void> {
    const { entries, revision } = await this.#store.snapshot(kinds);
    const current = new Set(entries.map(({ resource }) => resource.metadata.uid));
    const gone = kinds.flatMap((kind) =>
      this.all(kind)
        .filter((resource) => !current.has(resource.metadata.uid))
        .map((resource) => ({ kind, resource, removed: true })),
    );
    this.#apply([...gone, ...entries.map((entry) => ({ ...entry, removed: false }))], revision);
  }

  #apply(updates: readonly Update[], revision: number): void {
    const befores = updates.map(({ kind, resource, removed }) => {
      const { items, indexes } = this.#table(kind);
      const key = keyOf(resource.metadata);
      const before = items.get(key);
      if (before) for (const index of indexes) unfile(index, before);
      if (removed) items.delete(key);
      else {
        items.set(key, resource);
        for (const index of indexes) file(index, resource);
      }
      return before;
    });
    this.#revision = revision;
    for (const [position, { kind, resource, removed }] of updates.entries()) {
      for (const listener of this.#table(kind).listeners)
        listener(resource as never, befores[position] as never, removed);
    }
    this.#advanced.wake();
  }

  #table(kind: Kind): Table {
    const table = this.#tables.get(kind.name);
    if (table === undefined) throw new Error(`this cache does not hold ${kind.plural}`);
    return table;
  }
}

function file({ keysOf, buckets }: Index, resource: AnyResource): void {
  for (const key of keysOf(resource as never)) buckets.set(key, (buckets.get(key) ?? new Set()).add(resource));
}

function unfile({ keysOf, buckets }: Index, resource: AnyResource): void {
  for (const key of keysOf(resource as never)) {
    if (buckets.get(key)?.delete(resource) && buckets.get(key)?.size === 0) buckets.delete(key);
  }
}
