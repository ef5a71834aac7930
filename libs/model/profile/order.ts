// Works out which entries of a host's state have to wait for which others.
import type { HostProfileSpec } from "../../api/index.js";
import { type NamedEntry, orderedEntriesOf } from "./entries.js";
import { inferOrder } from "./inferred-order.js";

/**
 * An entry to wait for. One that was inferred only has to exist, so that a package's pending upgrade does not hold up
 * the repair of its files. One that a profile names has to be just as declared.
 */
export type Dependency = Readonly<{ id: string; until: "it exists" | "it has converged" }>;

export type EntryOrder = Readonly<{
  /** By the id of the entry that waits. */
  dependencies: ReadonlyMap<string, readonly Dependency[]>;
  /** Each cycle lists its ids, with the first one again at the end. Its last edge is not among the dependencies. */
  cycles: readonly (readonly string[])[];
}>;

/** Returns the ids that an entry names under `after` and `onChange`. */
export function namedDependenciesOf({ entry }: NamedEntry): string[] {
  return [...entry.after, ...("onChange" in entry ? entry.onChange : [])];
}

/** Returns the ids on a way from one entry to another along their dependencies, if there is one. */
function findWay(dependencies: EntryOrder["dependencies"], from: string, to: string): string[] | undefined {
  const ways = new Map([[from, [from]]]);
  // A Map's iterator also visits the entries that are added meanwhile.
  for (const [id, way] of ways) {
    if (id === to) return way;
    for (const next of dependencies.get(id) ?? []) if (!ways.has(next.id)) ways.set(next.id, [...way, next.id]);
  }
  return undefined;
}

export function orderOf(state: HostProfileSpec): EntryOrder {
  const entries = orderedEntriesOf(state);
  const { certain, likely, removals } = inferOrder(entries, state);
  const dependencies = new Map<string, Dependency[]>();
  const cycles: string[][] = [];

  /** Adds an edge, or returns the cycle that it would close. */
  function add(id: string, dependency: Dependency): string[] | undefined {
    const wayBack = findWay(dependencies, dependency.id, id);
    if (wayBack) return [id, ...wayBack];
    dependencies.set(id, [...(dependencies.get(id) ?? []), dependency]);
    return undefined;
  }

  for (const { id, needed } of certain) add(id, { id: needed, until: "it exists" });
  for (const named of entries) {
    for (const needed of namedDependenciesOf(named)) {
      const cycle = add(named.id, { id: needed, until: "it has converged" });
      if (cycle) cycles.push(cycle);
    }
  }
  for (const { id, needed } of removals) add(id, { id: needed, until: "it has converged" });
  for (const { id, needed } of likely) add(id, { id: needed, until: "it exists" });
  return { dependencies, cycles };
}
