export const MAX_ITEMS = 50;

const MAX_TEXT_LENGTH = 2_000;
const MAX_KEY_LENGTH = 200;

/** Cuts every string, list and map in an agent's report to a fixed size, so that no agent can fill the database. */
export function bounded<T>(value: T, maxItems = MAX_ITEMS): T {
  if (typeof value === "string") return value.slice(0, MAX_TEXT_LENGTH) as T;
  if (Array.isArray(value)) return value.slice(0, maxItems).map((item: unknown) => bounded(item)) as T;
  if (typeof value !== "object" || value === null || value instanceof Date) return value;
  const entries = Object.entries(value).slice(0, maxItems);
  return Object.fromEntries(entries.map(([key, item]) => [key.slice(0, MAX_KEY_LENGTH), bounded(item)])) as T;
}
