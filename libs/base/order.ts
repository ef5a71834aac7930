/** Compares by code unit, so that the order is the same in every locale. */
export function compareText(a: string, b: string): number {
  if (a === b) return 0;
  return a < b ? -1 : 1;
}

export function sortedByName<T extends { metadata: { name: string } }>(resources: Iterable<T>): T[] {
  return [...resources].sort((a, b) => compareText(a.metadata.name, b.metadata.name));
}

/** Returns an object's entries in the order of their keys. */
export function sortedEntries<T>(map: Readonly<Record<string, T>>): [string, T][] {
  return Object.entries(map).sort(([a], [b]) => compareText(a, b));
}

/** Does what `Map.groupBy` does, which Node 20 lacks. */
export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export function mapByName<T extends { metadata: { name: string } }>(resources: readonly T[]): Map<string, T> {
  return new Map(resources.map((resource) => [resource.metadata.name, resource]));
}
