import { existsSync } from "node:fs";
import { open, rename } from "node:fs/promises";
import { dirname } from "node:path";

/** A rename that can be repeated, and that a power loss does not undo. */
export async function moveIfThere(from: string, to: string): Promise<void> {
  if (!existsSync(from)) return;
  await rename(from, to);
  for (const path of new Set([dirname(to), dirname(from)])) {
    const folder = await open(path, "r");
    await folder.sync().finally(() => folder.close());
  }
}
