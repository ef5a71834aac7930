import { type FSWatcher, watch } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { groupBy } from "../../../../../libs/base/order.js";
import { readMounts } from "../mounts.js";

type FolderWatch = {
  readonly watcher: FSWatcher;
  /** The names in the folder whose changes matter. */
  names: ReadonlySet<string>;
  /** This is true once the folder has been moved or removed, or the watch has failed. */
  isStale: boolean;
};

/** In place of a file's name, this stands for every name. */
const ANY_NAME = "\0";

/** Resolves to those of the paths that are mount points, with their links resolved. */
async function findMountPoints(paths: readonly string[]): Promise<string[]> {
  const mounts = await readMounts().catch(() => []);
  const points = mounts.map(({ point }) => point);
  const names = new Set(points.map((point) => basename(point)));
  const candidates = paths.filter((path) => names.has(basename(path)));
  const resolved = await Promise.all(candidates.map((path) => realpath(path).catch(() => path)));
  return resolved.filter((path) => points.includes(path));
}

/** Resolves to the paths in a folder, or if that does not exist yet, to the first missing folder on the way to them. */
async function watchablePaths(folder: string, paths: string[]): Promise<string[]> {
  const stats = await stat(folder).catch(() => undefined);
  return stats?.isDirectory() || folder === "/" ? paths : watchablePaths(dirname(folder), [folder]);
}

async function groupByWatch(paths: readonly string[]): Promise<Map<string, string[]>> {
  const named = paths.map((path) => (path.endsWith("/") ? path + ANY_NAME : path));
  const watchable = await Promise.all([...groupBy(named, dirname)].map(([folder, own]) => watchablePaths(folder, own)));
  const groups = groupBy(watchable.flat(), dirname);
  // A folder's watch gets no events for a file that is mounted in it, so that file gets a watch of its own.
  for (const path of await findMountPoints(paths)) groups.set(path, [...(groups.get(path) ?? []), ANY_NAME]);
  return groups;
}

/**
 * Watches files through their folders, because a file that is replaced takes its own watch with it.
 * A path that ends in a slash stands for everything in that folder.
 */
export class PathWatcher {
  readonly #watches = new Map<string, FolderWatch>();
  readonly #onChange: () => void;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** Watches exactly these paths. Resolves to whether any was not watched before, and so may have changed unseen. */
  async follow(paths: readonly string[]): Promise<boolean> {
    const wanted = await groupByWatch(paths);
    for (const [folder, { watcher, isStale }] of this.#watches) {
      if (wanted.has(folder) && !isStale) continue;
      watcher.close();
      this.#watches.delete(folder);
    }

    let hasNewPath = false;
    for (const [folder, pathsInFolder] of wanted) {
      const folderWatch = this.#watches.get(folder) ?? this.#open(folder);
      if (folderWatch === undefined) continue;
      const names = pathsInFolder.map((path) => basename(path));
      if (names.some((name) => !folderWatch.names.has(name))) hasNewPath = true;
      folderWatch.names = new Set(names);
    }
    return hasNewPath;
  }

  /** Returns undefined if the kernel has no watch to spare. The timed pass still finds the drift. */
  #open(folder: string): FolderWatch | undefined {
    try {
      const watcher = watch(folder, { persistent: false }, (_event, name) => {
        // An event with the folder's own name means that the folder has been moved or removed.
        if (name === basename(folder)) folderWatch.isStale = true;
        const { isStale, names } = folderWatch;
        if (isStale || name === null || names.has(name) || names.has(ANY_NAME)) this.#onChange();
      });
      const folderWatch: FolderWatch = { watcher, names: new Set(), isStale: false };
      watcher.on("error", () => {
        folderWatch.isStale = true;
      });
      this.#watches.set(folder, folderWatch);
      return folderWatch;
    } catch {
      return undefined;
    }
  }
}
