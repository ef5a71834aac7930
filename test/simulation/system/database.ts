// The store's contract in memory, as a process on the network.
import { keyOf } from "../../../libs/api/kinds.js";
import { CompactedError } from "../../../libs/store/change-log.js";
import { ConflictError } from "../../../libs/store/writes.js";
import { Process } from "./scheduler.js";

const rowKeyOf = (kind, metadata) => `${kind.name}/${keyOf(metadata)}`;

export class Database {
  process = new Process("the database");
  /** The changes of revision N are at N - 1. */
  log = [];
  events = [];
  /** Called with the changes of each transaction, and with the process that sent it. */
  onCommit = () => {};
  #rows = new Map();
  #watchers = [];
  #network;

  constructor(network) {
    this.#network = network;
  }

  get = (kind, name, project = "default") => this.#rows.get(rowKeyOf(kind, { project, name }))?.resource;
  all = (wanted) => [...this.#rows.values()].filter(({ kind }) => kind === wanted).map(({ resource }) => resource);

  /** Returns what a process uses instead of a Store. */
  connect() {
    const ask = (read) => this.#network.call(this.process, async () => read());
    const entriesOf = (kinds) => [...this.#rows.values()].filter(({ kind }) => kinds.includes(kind));
    return {
      get: (kind, project, name) => ask(() => this.get(kind, name, project)),
      all: (kind) => ask(() => this.all(kind)),
      snapshot: (kinds) => ask(() => ({ entries: entriesOf(kinds), revision: this.log.length })),
      commit: (transaction) => {
        const sender = this.#network.scheduler.current;
        return ask(() => this.commit(transaction, sender));
      },
      changes: { watch: (query) => this.#watch(query) },
      // The services use SQL directly only to find the hub's address.
      sql: async () => [{ address: "hub.test:1", publicAddress: "hub.test:2" }],
    };
  }

  commit({ writes, events = [] }, sender) {
    const rows = new Map(this.#rows);
    const changes = [];
    const revision = this.log.length + 1;

    for (const write of writes) {
      const { op, kind, resource } = write;
      const key = rowKeyOf(kind, resource.metadata);
      if (!isAllowed(write, rows.get(key)?.resource.metadata, rows)) throw new ConflictError(`${key} has changed`);
      if (op === "remove") changes.push(...removeWithDependents(rows, key));
      if (op !== "create" && op !== "update") continue;
      const row = { kind, resource: { ...resource, metadata: { ...resource.metadata, revision } } };
      changes.push({ ...row, before: rows.get(key)?.resource, removed: false });
      rows.set(key, row);
    }
    this.events.push(...events.map((event) => ({ ...event, atMs: this.#network.scheduler.nowMs })));
    if (changes.length === 0) return this.log.length;
    this.#rows = rows;
    this.log.push(changes);
    for (const notify of this.#watchers.splice(0)) notify();
    this.onCommit(changes, sender);
    return revision;
  }

  /**
   * A watch that lags leaves its reader's cache stale. One that has to start over never sees what happened meanwhile.
   */
  async *#watch({ kinds, after }) {
    const network = this.#network;
    const watcher = network.scheduler.current;
    let revision = after;
    for (;;) {
      const known = await new Promise((resolve) => {
        const notify = () => network.send(watcher, () => resolve(this.log.length));
        if (revision < this.log.length) notify();
        else this.#watchers.push(notify);
      });
      if (network.isCutOff(watcher) || network.isCutOff(this.process)) throw new Error("cannot reach the database");
      if (network.oneIn(100)) throw new CompactedError();
      while (revision < known) {
        const changes = this.log[revision].filter(({ kind }) => kinds.includes(kind));
        revision++;
        yield { changes, revision };
      }
    }
  }
}

/** Removes a row and all that it owns from `rows`. Returns the changes, with each owner after its dependents. */
function removeWithDependents(rows, key) {
  const row = rows.get(key);
  const changes = [];
  for (const [otherKey, { resource }] of rows) {
    if (resource.metadata.owner?.uid !== row.resource.metadata.uid) continue;
    if (resource.metadata.finalizers.length > 0) throw new Error(`${key} cannot be removed before ${otherKey}`);
    changes.push(...removeWithDependents(rows, otherKey));
  }
  rows.delete(key);
  return [...changes, { ...row, removed: true }];
}

/** Whether the precondition of a write holds. `stored` is the metadata of the row that it would change. */
function isAllowed({ op, resource: { metadata } }, stored, rows) {
  const isLivingOwner = ({ resource }) =>
    resource.metadata.uid === metadata.owner.uid && !resource.metadata.deletingSince;
  if (op === "create") return !stored && (!metadata.owner || [...rows.values()].some(isLivingOwner));
  if (stored?.uid !== metadata.uid) return false;
  if (op === "rely") return stored.generation === metadata.generation && !stored.deletingSince;
  // Only a container could use a machine, and the simulation has none, so every resource counts as unused.
  return op === "unused" || stored.revision === metadata.revision;
}
