import { existsSync } from "node:fs";
import { open, rename } from "node:fs/promises";
import { dirname } from "node:path";

/** Renames a file or folder so that the move survives a power loss. It does nothing if `from` does not exist. */
export async function moveIfThere(from: string, to: string): Promise<void> {
  if (!existsSync(from)) return;
  await rename(from, to);
  for (const path of new Set([dirname(to), dirname(from)])) {
    const folder = await open(path, "r");
    await folder.sync().finally(() => folder.close());
  }
}
