/** Whether a value is a map of keys and values, as opposed to a list or a single value. */
export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
