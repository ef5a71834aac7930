import { constants } from "node:fs";
import { type FileHandle, lstat, mkdir, open, readdir } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { codeOf } from "../../../../../libs/base/errors.js";
import { unlessMissing } from "../../../../../libs/base/files.js";
import { homeOwnerOf } from "./homes.js";

const FOLDER = constants.O_RDONLY | constants.O_DIRECTORY;
const SET_GROUP_ID = 0o2000;

/** A path that stays with an open folder, whatever is renamed meanwhile. */
export const inside = (folder: FileHandle, name: string): string => `/proc/self/fd/${folder.fd}/${name}`;

/** A folder in a home is given to its user, who could otherwise not write in their own ~/.config. */
async function makeFolder(parent: FileHandle, path: string): Promise<FileHandle> {
  const owner = await homeOwnerOf(path, inside(parent, ""));
  const own = inside(parent, basename(path));
  await mkdir(own, { mode: 0o755 }).catch((error: unknown) => {
    if (codeOf(error) !== "EEXIST") throw error;
  });
  const folder = await open(own, FOLDER | constants.O_NOFOLLOW);
  try {
    // The user may have renamed another folder to this name meanwhile, and must not be given what is in that.
    if (owner && (await readdir(inside(folder, ""))).length === 0) {
      const inheritsGroup = ((await parent.stat()).mode & SET_GROUP_ID) !== 0;
      await folder.chown(owner.uid, inheritsGroup ? -1 : owner.gid);
    }
    return folder;
  } catch (error) {
    await folder.close();
    throw error;
  }
}

/**
 * Opens a folder part by part, making what is missing. Only root's links are followed: a user who
 * owns a part of the path, as with ~/.ssh, could otherwise point root's write at any other folder.
 */
export async function openFolder(path: string): Promise<FileHandle> {
  if (path === "/") return open(path, FOLDER);
  const parent = await openFolder(dirname(path));
  try {
    const own = inside(parent, basename(path));
    const stats = await unlessMissing(lstat(own));
    if (stats === undefined) return await makeFolder(parent, path);
    if (stats.isSymbolicLink()) {
      if (stats.uid === 0 && (await parent.stat()).uid === 0) return await open(own, FOLDER);
      throw new Error(`${path} is a link that a user controls, which oakum never writes through; make it a folder`);
    }
    if (!stats.isDirectory()) throw new Error(`${path} is not a folder; move it away`);
    return await open(own, FOLDER | constants.O_NOFOLLOW);
  } finally {
    await parent.close();
  }
}

/** Runs `work` with a path to the file that no link of a user's can redirect. */
export async function atSafePath<T>(path: string, work: (safePath: string) => Promise<T>): Promise<T> {
  const folder = await openFolder(dirname(path));
  try {
    return await work(inside(folder, basename(path)));
  } catch (error) {
    if (error instanceof Error) error.message = error.message.split(inside(folder, "")).join(`${dirname(path)}/`);
    throw error;
  } finally {
    await folder.close();
  }
}
