// Writes into a file that no other can be renamed over, and explains the failures that have no workaround.

import { constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { dirname } from "node:path";
import { codeOf } from "../../../../../libs/base/errors.js";
import { NOT_A_FILE } from "../host/file-store.js";

/** An id of -1 is left as it is. */
export type FileState = Readonly<{ content: string | Uint8Array; mode: number; uid: number; gid: number }>;

function syscallOf(error: unknown): unknown {
  return error instanceof Error && "syscall" in error ? error.syscall : "";
}

/** Whether a replacement failed because the file is a mount point, or because its folder takes no new file. */
export function isUnreplaceable(error: unknown): boolean {
  const code = codeOf(error) ?? "";
  if (syscallOf(error) === "rename") return code === "EBUSY";
  return syscallOf(error) === "open" && ["EROFS", "EPERM", "EACCES"].includes(code);
}

async function overwrite(file: FileHandle, { content, mode, uid, gid }: FileState): Promise<void> {
  const bytes = Buffer.from(content);
  // During the write, the file is readable only by those who may read both the old text and the new.
  const { mode: oldMode } = await file.stat();
  await file.chmod(oldMode & mode & 0o777);
  await file.chown(uid, gid);

  // The file is cut to length only afterwards, so that no reader finds it empty.
  let offset = 0;
  while (offset < bytes.length) {
    const { bytesWritten } = await file.write(bytes, offset, bytes.length - offset, offset);
    offset += bytesWritten;
  }
  await file.truncate(bytes.length);
  await file.chmod(mode);
  await file.sync();
}

/** Overwrites a file without replacing it. A write that fails part of the way, as on a full disk, is undone. */
export async function writeInPlace(path: string, wanted: FileState): Promise<void> {
  const file = await open(path, constants.O_RDWR | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = await file.stat();
    if (!stats.isFile()) throw new Error(NOT_A_FILE);
    const before = { content: await file.readFile(), mode: stats.mode & 0o7777, uid: stats.uid, gid: stats.gid };
    await overwrite(file, wanted).catch(async (error: unknown) => {
      // The first failure is the one to report.
      await overwrite(file, before).catch(() => undefined);
      throw error;
    });
  } finally {
    await file.close();
  }
}

function obstacleOf(path: string, error: unknown): string | undefined {
  switch (codeOf(error)) {
    case "EROFS":
      return `${path} is on a read-only mount; mount that read-write, or stop declaring it`;
    case "EBUSY":
      return `${path} is a mount point, which cannot be removed; unmount it, or declare its content`;
    case "ENOSPC":
    case "EDQUOT":
      return `there is no room for ${path}; free some space on its file system`;
    case "EPERM":
      if (/chown|chmod/.test(String(syscallOf(error)))) {
        return `the file system of ${path} refuses that owner or mode; leave those unset`;
      }
      return `${path} or its folder is immutable or append-only; see \`lsattr -d ${path} ${dirname(path)}\`, and lift that with chattr`;
    default:
      return undefined;
  }
}

/** Returns an error that names the cause and the remedy in place of the kernel's code, where they are known. */
export function explainFailure(path: string, error: unknown): unknown {
  const obstacle = obstacleOf(path, error);
  return obstacle === undefined ? error : new Error(obstacle, { cause: error });
}
