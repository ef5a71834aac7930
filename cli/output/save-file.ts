// Writes the files that commands hand to the user, such as backups and keys.

import { type FileHandle, mkdir, stat } from "node:fs/promises";
import { messageOf, UsageError } from "../../libs/base/errors.js";
import { namesIn, replaceFile } from "../../libs/base/files.js";
import { describeSystemError, isSystemCallError } from "./system-errors.js";

/** Refuses a path that is not a regular file. `saveFile` would replace a device instead of writing to it. */
export async function requirePlainFile(path: string, remedy = "name one"): Promise<void> {
  const stats = await stat(path).catch(() => undefined);
  if (stats && !stats.isFile()) throw new UsageError(`${path} is not a plain file; ${remedy}`);
}

/**
 * Writes a file that only its owner can read. An existing file is kept until `fill` has written and checked the new
 * one.
 */
export async function saveFile(
  path: string,
  fill: (file: FileHandle, draftPath: string) => Promise<void>,
): Promise<void> {
  try {
    await replaceFile(path, "", 0o600, fill);
  } catch (error) {
    if (!isSystemCallError(error)) throw error;
    throw new Error(`cannot write ${path}: ${describeSystemError(error)}; choose another file`);
  }
}

/** Creates a folder that only its owner can enter, unless it exists. Resolves to the names of the files in it. */
export async function ensurePrivateFolder(folder: string): Promise<string[]> {
  await mkdir(folder, { recursive: true, mode: 0o700 }).catch((error: unknown) => {
    throw new UsageError(`cannot make ${folder}: ${messageOf(error)}`);
  });
  return namesIn(folder);
}
