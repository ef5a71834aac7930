import { createHash } from "node:crypto";
import { open } from "node:fs/promises";
import { sortedEntries } from "./order.js";

export function sha256(data: string | Uint8Array): string {
  return createHash("sha256").update(data).digest("hex");
}

/** Reads through one small buffer, so that a large file costs no memory. */
export async function sha256OfFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  const buffer = Buffer.alloc(1 << 18);
  const file = await open(path);
  try {
    for (;;) {
      const { bytesRead } = await file.read(buffer);
      if (bytesRead === 0) return hash.digest("hex");
      hash.update(buffer.subarray(0, bytesRead));
    }
  } finally {
    await file.close();
  }
}

/** Equal for equal values, whatever the order of their keys. */
export function digestOf(value: unknown): string {
  const isMap = (item: unknown): item is Record<string, unknown> =>
    typeof item === "object" && item !== null && !Array.isArray(item);
  return sha256(JSON.stringify(value, (_, item) => (isMap(item) ? Object.fromEntries(sortedEntries(item)) : item)));
}
