export const MOST_ITEMS = 50;

const LONGEST_TEXT = 2_000;

/** Bounds what one agent can make the store hold. */
export function bounded<T>(value: T, mostItems = MOST_ITEMS): T {
  if (typeof value === "string") return value.slice(0, LONGEST_TEXT) as T;
  if (Array.isArray(value)) return value.slice(0, mostItems).map((item: unknown) => bounded(item)) as T;
  if (typeof value !== "object" || value === null || value instanceof Date) return value;
  const entries = Object.entries(value).slice(0, mostItems);
  return Object.fromEntries(entries.map(([key, item]) => [key.slice(0, 200), bounded(item)])) as T;
}
