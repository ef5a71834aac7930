// The store's contract in memory, as a process on the network.
import { keyOf } from "../../../libs/api/kinds.js";
import { CompactedError } from "../../../libs/store/change-log.js";
import { ConflictError } from "../../../libs/store/writes.js";
import { Process } from "./scheduler.js";

const placeOf = (kind, metadata) => `${kind.name}/${keyOf(metadata)}`;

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

  get = (kind, name, project = "default") => this.#rows.get(placeOf(kind, { project, name }))?.resource;
  all = (wanted) => [...this.#rows.values()].flatMap(({ kind, resource }) => (kind === wanted ? resource : []));

  /** What a process has in place of a Store. */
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
      // Its one use is to find the hub.
      sql: async () => [{ address: "hub.test:1", publicAddress: "hub.test:2" }],
    };
  }

  commit({ writes, events = [] }, sender) {
    const rows = new Map(this.#rows);
    const changes = [];
    const revision = this.log.length + 1;
    const remove = (place) => {
      const row = rows.get(place);
      for (const [other, { resource }] of rows) {
        if (resource.metadata.owner?.uid !== row.resource.metadata.uid) continue;
        if (resource.metadata.finalizers.length > 0) throw new Error(`${place} cannot be removed before ${other}`);
        remove(other);
      }
      rows.delete(place);
      changes.push({ ...row, removed: true });
    };
    for (const write of writes) {
      const { op, kind, resource } = write;
      const place = placeOf(kind, resource.metadata);
      if (!isAllowed(write, rows.get(place)?.resource.metadata, rows)) throw new ConflictError(`${place} has changed`);
      if (op === "remove") remove(place);
      if (op !== "create" && op !== "update") continue;
      const row = { kind, resource: { ...resource, metadata: { ...resource.metadata, revision } } };
      changes.push({ ...row, before: rows.get(place)?.resource, removed: false });
      rows.set(place, row);
    }
    this.events.push(...events.map((event) => ({ ...event, atMs: this.#network.scheduler.nowMs })));
    if (changes.length === 0) return this.log.length;
    this.#rows = rows;
    this.log.push(changes);
    for (const tell of this.#watchers.splice(0)) tell();
    this.onCommit(changes, sender);
    return revision;
  }

  /** A late one leaves its cache stale. One that has to start over never sees what happened in between. */
  async *#watch({ kinds, after }) {
    const network = this.#network;
    const watcher = network.scheduler.current;
    for (let revision = after; ; ) {
      const known = await new Promise((resolve) => {
        const tell = () => network.send(watcher, () => resolve(this.log.length));
        if (revision < this.log.length) tell();
        else this.#watchers.push(tell);
      });
      if (network.isCutOff(watcher) || network.isCutOff(this.process)) throw new Error("cannot reach the database");
      if (network.oneIn(100)) throw new CompactedError();
      while (revision < known)
        yield { changes: this.log[revision].filter(({ kind }) => kinds.includes(kind)), revision: ++revision };
    }
  }
}

function isAllowed({ op, resource: { metadata } }, stored, rows) {
  const isLivingOwner = ({ resource }) =>
    resource.metadata.uid === metadata.owner.uid && !resource.metadata.deletingSince;
  if (op === "create") return !stored && (!metadata.owner || [...rows.values()].some(isLivingOwner));
  if (stored?.uid !== metadata.uid) return false;
  if (op === "rely") return stored.generation === metadata.generation && !stored.deletingSince;
  // No machine here has a container, which is all that could use one.
  return op === "unused" || stored.revision === metadata.revision;
}
