// Opens and makes folders so that no user can redirect root's writes with a link.
import { constants } from "node:fs";
import { type FileHandle, lstat, mkdir, open, readdir } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { codeOf } from "../../../../../libs/base/errors.js";
import { unlessMissing } from "../../../../../libs/base/files.js";
import { homeOwnerOf } from "./home-owners.js";

const OPEN_FOLDER = constants.O_RDONLY | constants.O_DIRECTORY;
const OPEN_FOLDER_NO_LINK = OPEN_FOLDER | constants.O_NOFOLLOW;
/** Opens a file for reading without following a link at its name, and without waiting if it is a pipe. */
export const READ_NO_LINK = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
const SET_GROUP_ID = 0o2000;
/** As an id for chown, this leaves the present one. */
export const UNCHANGED_ID = -1;

/** Returns a path that leads into an open folder, whatever is renamed meanwhile. */
function pathInside(folder: FileHandle, name = ""): string {
  return `/proc/self/fd/${folder.fd}/${name}`;
}

/** A folder in a home is given to its user, who could otherwise not write in their own ~/.config. */
async function makeFolder(parent: FileHandle, path: string): Promise<FileHandle> {
  const owner = await homeOwnerOf(path, pathInside(parent));
  const safePath = pathInside(parent, basename(path));
  await mkdir(safePath, { mode: 0o755 }).catch((error: unknown) => {
    if (codeOf(error) !== "EEXIST") throw error;
  });

  const folder = await open(safePath, OPEN_FOLDER_NO_LINK);
  try {
    // The user may have renamed another folder to this name meanwhile, and must not be given what is in that.
    if (owner && (await readdir(pathInside(folder))).length === 0) {
      const inheritsGroup = ((await parent.stat()).mode & SET_GROUP_ID) !== 0;
      await folder.chown(owner.uid, inheritsGroup ? UNCHANGED_ID : owner.gid);
    }
    return folder;
  } catch (error) {
    await folder.close();
    throw error;
  }
}

/**
 * Opens a folder part by part, and makes what is missing. Only root's links are followed, because a user who owns a
 * part of the path, as with ~/.ssh, could otherwise point root's write at any other folder.
 */
export async function openFolder(path: string): Promise<FileHandle> {
  if (path === "/") return open(path, OPEN_FOLDER);

  const parent = await openFolder(dirname(path));
  try {
    const safePath = pathInside(parent, basename(path));
    const stats = await unlessMissing(lstat(safePath));
    if (stats === undefined) return await makeFolder(parent, path);
    if (stats.isSymbolicLink()) {
      if (stats.uid === 0 && (await parent.stat()).uid === 0) return await open(safePath, OPEN_FOLDER);
      throw new Error(`${path} is a link that a user controls, which oakum never writes through; make it a folder`);
    }
    if (!stats.isDirectory()) throw new Error(`${path} is not a folder; move it away`);
    return await open(safePath, OPEN_FOLDER_NO_LINK);
  } finally {
    await parent.close();
  }
}

/** Runs `work` with a path to the file that no user's link can redirect. Its errors name the real path. */
export async function atSafePath<T>(path: string, work: (safePath: string) => Promise<T>): Promise<T> {
  const folder = await openFolder(dirname(path));
  try {
    return await work(pathInside(folder, basename(path)));
  } catch (error) {
    if (error instanceof Error) error.message = error.message.split(pathInside(folder)).join(`${dirname(path)}/`);
    throw error;
  } finally {
    await folder.close();
  }
}
