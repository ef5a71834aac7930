// Directories, links, and the mode and the owner of any path.
import {
  type FileHandle,
  lstat,
  open,
  readdir,
  readlink,
  rename,
  rmdir,
  stat,
  symlink,
  unlink,
} from "node:fs/promises";
import { basename, dirname, isAbsolute, join } from "node:path";
import { entryOf } from "../../../../../libs/api/labels.js";
import { codeOf } from "../../../../../libs/base/errors.js";
import { draftName, unlessMissing } from "../../../../../libs/base/files.js";
import { run } from "../../../../../libs/base/programs.js";
import { isInside } from "../../../../../libs/model/profile/entries.js";
import { accountId, requiredId } from "../host/account-database.js";
import type { HostBackend, SimulatedState } from "../host/backend.js";
import { type Aspect, type Attributes, formatMode } from "../host/file-store.js";
import { readMounts } from "../mounts.js";
import { hasSelinux } from "./disk.js";
import { atSafePath, openFolder, READ_NO_LINK, UNCHANGED_ID } from "./folders.js";
import { explainFailure } from "./in-place.js";

export type PathType = "file" | "directory" | "link" | "other";

/** What is at a path. On a real host, its owner and its group are numbers. */
export type PathObservation = Attributes & Readonly<{ type: PathType; target?: string }>;

export interface Paths {
  /** Resolves to undefined if nothing is there. It never follows a link. */
  observe(path: string): Promise<PathObservation | undefined>;
  /** Lists the respects in which a path is not as wanted. */
  compare(observed: Attributes, wanted: Attributes): Promise<Aspect[]>;
  isEmpty(directory: string): Promise<boolean>;
  /** Whether a link at `path` to `target` would lead to something. */
  leadsSomewhere(path: string, target: string): Promise<boolean>;
  /** Makes the directory and its parents if they are missing, and gives it these attributes. */
  ensureDirectory(path: string, wanted: Attributes): Promise<void>;
  /** Changes an existing file or directory. Resolves to false if there is none. */
  setAttributes(path: string, wanted: Attributes): Promise<boolean>;
  removeDirectory(path: string, withContents: boolean): Promise<void>;
  /** Replaces a link or a file in one step. */
  writeLink(path: string, target: string): Promise<void>;
  removeLink(path: string): Promise<void>;
}

async function observe(path: string): Promise<PathObservation | undefined> {
  const stats = await unlessMissing(lstat(path));
  if (stats === undefined) return undefined;
  const attributes = { mode: formatMode(stats.mode & 0o7777), owner: String(stats.uid), group: String(stats.gid) };
  if (stats.isSymbolicLink()) return { ...attributes, type: "link", target: await readlink(path) };
  if (stats.isDirectory()) return { ...attributes, type: "directory" };
  return { ...attributes, type: stats.isFile() ? "file" : "other" };
}

async function compare(observed: Attributes, { mode, owner, group }: Attributes): Promise<Aspect[]> {
  const differs: Aspect[] = [];
  if (mode && mode !== observed.mode) differs.push("mode");
  if (owner && String(await accountId("passwd", owner)) !== observed.owner) differs.push("owner");
  if (group && String(await accountId("group", group)) !== observed.group) differs.push("group");
  return differs;
}

async function idsOf({ owner, group }: Attributes): Promise<[uid: number, gid: number]> {
  return [await requiredId("passwd", owner, UNCHANGED_ID), await requiredId("group", group, UNCHANGED_ID)];
}

/** Closes the handle afterwards. The mode comes last, because a change of owner clears the set-id bits. */
async function changeAndClose(handle: FileHandle, [uid, gid]: [number, number], mode: string): Promise<void> {
  try {
    const stats = await handle.stat();
    const hasNewOwner = ![UNCHANGED_ID, stats.uid].includes(uid) || ![UNCHANGED_ID, stats.gid].includes(gid);
    if (hasNewOwner) await handle.chown(uid, gid);
    if (mode) await handle.chmod(Number.parseInt(mode, 8));
  } finally {
    await handle.close();
  }
}

function explaining<T>(path: string, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    throw explainFailure(path, error);
  });
}

async function setAttributes(path: string, wanted: Attributes): Promise<boolean> {
  const ids = await idsOf(wanted);
  if ((await observe(path)) === undefined) return false;
  await atSafePath(path, async (safePath) => {
    const handle = await open(safePath, READ_NO_LINK);
    const own = await handle.stat();
    const folder = await stat(dirname(safePath));
    // In a folder of their own, a user can make a second name for somebody else's file.
    if (own.isFile() && own.nlink > 1 && folder.uid !== 0) {
      await handle.close();
      throw new Error("it is a hard link in a user's folder, which oakum never changes; make it a plain file");
    }
    await changeAndClose(handle, ids, wanted.mode);
  });
  return true;
}

async function ensureDirectory(path: string, wanted: Attributes): Promise<void> {
  const ids = await idsOf(wanted);
  const isNew = (await observe(path)) === undefined;
  await changeAndClose(await openFolder(path), ids, wanted.mode || (isNew ? "0755" : ""));
  if (isNew && hasSelinux()) await run(["restorecon", "--", path]);
}

async function removeDirectory(path: string, withContents: boolean): Promise<void> {
  const folder = await openFolder(dirname(path));
  try {
    const realPath = join(await readlink(`/proc/self/fd/${folder.fd}`), basename(path));
    const mounted = (await readMounts()).find(({ point }) => point === realPath || isInside(point, realPath));
    if (mounted) throw new Error(`something is mounted at ${mounted.point}; unmount that first`);
    // rm descends by descriptors, so a user who swaps a folder for a link meanwhile cannot lead it elsewhere.
    const argv = ["rm", "--recursive", "--one-file-system", "--", `/proc/self/fd/3/${basename(path)}`] as const;
    if (withContents) await run(argv, { descriptors: [folder.fd] });
    else await atSafePath(path, (safePath) => rmdir(safePath));
  } catch (error) {
    throw codeOf(error) === "ENOTEMPTY" ? new Error("it is not empty; empty it, or set deleteContents") : error;
  } finally {
    await folder.close();
  }
}

function writeLink(path: string, target: string): Promise<void> {
  return atSafePath(path, async (safePath) => {
    const draft = join(dirname(safePath), draftName());
    await symlink(target, draft);
    await rename(draft, safePath).catch(async (error: unknown) => {
      await unlink(draft);
      throw error;
    });
  });
}

export const realPaths: Paths = {
  observe,
  compare,
  isEmpty: async (directory) => ((await unlessMissing(readdir(directory))) ?? []).length === 0,
  leadsSomewhere: (path, target) =>
    stat(isAbsolute(target) ? target : join(dirname(path), target)).then(
      () => true,
      () => false,
    ),
  ensureDirectory: (path, wanted) => explaining(path, ensureDirectory(path, wanted)),
  setAttributes: (path, wanted) => explaining(path, setAttributes(path, wanted)),
  removeDirectory: (path, withContents) => explaining(path, removeDirectory(path, withContents)),
  writeLink: (path, target) => explaining(path, writeLink(path, target)),
  removeLink: (path) => explaining(path, atSafePath(path, unlink)),
};

/** On a simulated host, every link leads somewhere, and every file whose attributes are declared exists. */
function simulatedPaths({ section, update }: SimulatedState): Paths {
  const paths = section<Record<string, PathObservation>>("paths", {});
  const set = (path: string, observation: PathObservation): Promise<void> =>
    update(() => Object.assign(paths, { [path]: observation }));
  const remove = (path: string): Promise<void> => update(() => delete paths[path]);
  return {
    observe: async (path) => entryOf(paths, path),
    compare: async (observed, wanted) =>
      (["mode", "owner", "group"] as const).filter((aspect) => wanted[aspect] && wanted[aspect] !== observed[aspect]),
    isEmpty: async () => true,
    leadsSomewhere: async () => true,
    ensureDirectory: (path, { mode, owner, group }) => set(path, { type: "directory", mode, owner, group }),
    async setAttributes(path, { mode, owner, group }) {
      await set(path, { type: entryOf(paths, path)?.type ?? "file", mode, owner, group });
      return true;
    },
    removeDirectory: remove,
    writeLink: (path, target) => set(path, { type: "link", target, mode: "", owner: "", group: "" }),
    removeLink: remove,
  };
}

export const pathsBackend: HostBackend<Paths> = { real: () => realPaths, simulated: simulatedPaths };

/** Describes the attributes that a step gives a path, such as `mode 0750, owner shop`. */
export function describeAttributes(
  wanted: Attributes,
  aspects: readonly Aspect[] = ["mode", "owner", "group"],
): string {
  const given = (["mode", "owner", "group"] as const).filter((aspect) => wanted[aspect] && aspects.includes(aspect));
  return given.map((aspect) => `${aspect} ${wanted[aspect]}`).join(", ");
}
