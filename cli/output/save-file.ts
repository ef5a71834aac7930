import { type FileHandle, stat } from "node:fs/promises";
import { UsageError } from "../../libs/base/errors.js";
import { replaceFile } from "../../libs/base/files.js";

/** A device would be replaced, and not written to. */
export async function requirePlainFile(path: string, remedy = "name one"): Promise<void> {
  if ((await stat(path).catch(() => undefined))?.isFile() === false)
    throw new UsageError(`${path} is not a plain file; ${remedy}`);
}

/** For its owner alone. An earlier file of that name stays until `fill` has written and checked the new one. */
export function saveFile(path: string, fill: (file: FileHandle, draftPath: string) => Promise<void>): Promise<void> {
  return replaceFile(path, "", 0o600, fill).catch((error: NodeJS.ErrnoException) => {
    throw error.syscall
      ? new Error(`cannot write ${path}: ${error.message.split(",")[0]}; choose another file`)
      : error;
  });
}
