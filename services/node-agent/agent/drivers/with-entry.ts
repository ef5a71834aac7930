/** Returns a copy of the entries with one of them set, or removed if the value is undefined. */
export function withEntry<T>(
  entries: Readonly<Record<string, T>> | undefined,
  name: string,
  value: NoInfer<T> | undefined,
): Record<string, T> {
  const others = Object.entries(entries ?? {}).filter(([other]) => other !== name);
  return Object.fromEntries(value === undefined ? others : [...others, [name, value]]);
}
