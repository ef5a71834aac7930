import { constants } from "node:fs";
import { type FileHandle, lstat, mkdir, open } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { unlessMissing } from "../../../../libs/base/files.js";

/** A path that stays with an open folder, whatever is renamed meanwhile. */
export const inside = (folder: FileHandle, name: string): string => `/proc/self/fd/${folder.fd}/${name}`;

/**
 * Opens a folder part by part, making what is missing. Only root's links are followed: a user who
 * owns a part of the path, as with ~/.ssh, could otherwise point root's write at any other folder.
 */
export async function openFolder(path: string): Promise<FileHandle> {
  const flags = constants.O_RDONLY | constants.O_DIRECTORY;
  if (path === "/") return open(path, flags);
  const parent = await openFolder(dirname(path));
  try {
    const own = inside(parent, basename(path));
    const stats = await unlessMissing(lstat(own));
    if (stats === undefined) await mkdir(own, { mode: 0o755, recursive: true });
    else if (stats.isSymbolicLink()) {
      if (stats.uid === 0 && (await parent.stat()).uid === 0) return await open(own, flags);
      throw new Error(`${path} is a link that a user controls, which oakum never writes through; make it a folder`);
    } else if (!stats.isDirectory()) throw new Error(`${path} is not a folder; move it away`);
    return await open(own, flags | constants.O_NOFOLLOW);
  } finally {
    await parent.close();
  }
}

/** Runs `work` with a path to the file that no link of a user's can redirect. */
export async function atSafePath(path: string, work: (safePath: string) => Promise<void>): Promise<void> {
  const folder = await openFolder(dirname(path));
  try {
    await work(inside(folder, basename(path)));
  } catch (error) {
    if (error instanceof Error) error.message = error.message.split(inside(folder, "")).join(`${dirname(path)}/`);
    throw error;
  } finally {
    await folder.close();
  }
}
