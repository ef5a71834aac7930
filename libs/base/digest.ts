import { createHash } from "node:crypto";
import { open } from "node:fs/promises";
import { isObject } from "./objects.js";
import { sortedEntries } from "./order.js";

const READ_BUFFER_BYTES = 256 * 1024;

/** Returns the SHA-256 of the data, in hex. */
export function sha256(data: string | Uint8Array): string {
  return createHash("sha256").update(data).digest("hex");
}

/** Resolves to the SHA-256 of a file. It reads through one small buffer, so a large file costs no memory. */
export async function sha256OfFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  const buffer = Buffer.alloc(READ_BUFFER_BYTES);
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

/** Returns the SHA-256 of a value's JSON. Equal values have equal digests, whatever the order of their keys. */
export function digestOf(value: unknown): string {
  const json = JSON.stringify(value, (_, item) => (isObject(item) ? Object.fromEntries(sortedEntries(item)) : item));
  return sha256(json);
}
