import { createHash } from "node:crypto";
import { sortedEntries } from "./order.js";

export function sha256(data: string | Uint8Array): string {
  return createHash("sha256").update(data).digest("hex");
}

/** Equal for equal values, whatever the order of their keys. */
export function digestOf(value: unknown): string {
  const isMap = (item: unknown): item is Record<string, unknown> =>
    typeof item === "object" && item !== null && !Array.isArray(item);
  return sha256(JSON.stringify(value, (_, item) => (isMap(item) ? Object.fromEntries(sortedEntries(item)) : item)));
}
