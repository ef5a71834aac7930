import { type FSWatcher, watch } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { groupBy } from "../../../../../libs/base/order.js";
import { readMounts } from "../mounts.js";

type Watch = { readonly watcher: FSWatcher; names: ReadonlySet<string>; stale: boolean };

/** In place of a file's name, it stands for every name. */
const ANY_NAME = "\0";

/** Those of the paths that are mount points, with no links in them. */
async function mountedAmong(paths: readonly string[]): Promise<string[]> {
  const mounts = await readMounts().catch(() => []);
  const points = mounts.map(({ point }) => point);
  const names = new Set(points.map((point) => basename(point)));
  const likely = paths.filter((path) => names.has(basename(path)));
  const resolved = await Promise.all(likely.map((path) => realpath(path).catch(() => path)));
  return resolved.filter((path) => points.includes(path));
}

/**
 * Watches files through their folders, as a file that is replaced takes its own watch with it.
 * A path that ends in a slash stands for everything in that folder.
 */
export class PathWatcher {
  readonly #watches = new Map<string, Watch>();
  readonly #onChange: () => void;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** Resolves to whether anything is watched that was not before, and so may have changed unseen. */
  async follow(paths: readonly string[]): Promise<boolean> {
    const named = paths.map((path) => (path.endsWith("/") ? path + ANY_NAME : path));
    const visible = await Promise.all(named.map((path) => this.#underExistingFolder(path)));
    const wanted = groupBy(visible, dirname);
    // A folder hears nothing of a file that is mounted in it, so that file gets a watch of its own.
    for (const path of await mountedAmong(paths)) wanted.set(path, [...(wanted.get(path) ?? []), ANY_NAME]);
    for (const [folder, { watcher, stale }] of this.#watches) {
      if (wanted.has(folder) && !stale) continue;
      watcher.close();
      this.#watches.delete(folder);
    }
    let grown = false;
    for (const [folder, inFolder] of wanted) {
      const own = this.#watches.get(folder) ?? this.#open(folder);
      if (own === undefined) continue;
      const names = new Set(inFolder.map((path) => basename(path)));
      grown ||= [...names].some((name) => !own.names.has(name));
      own.names = names;
    }
    return grown;
  }

  async #underExistingFolder(path: string): Promise<string> {
    const folder = dirname(path);
    const stats = await stat(folder).catch(() => undefined);
    return stats?.isDirectory() || folder === "/" ? path : this.#underExistingFolder(folder);
  }

  /** Undefined where the kernel has no watch to spare. The timed pass still finds the drift. */
  #open(folder: string): Watch | undefined {
    try {
      const watcher = watch(folder, { persistent: false }, (_, name) => {
        // The folder's own name says that it has been moved or removed.
        own.stale ||= name === basename(folder);
        if (own.stale || name === null || own.names.has(name) || own.names.has(ANY_NAME)) this.#onChange();
      });
      const own: Watch = { watcher, names: new Set(), stale: false };
      watcher.on("error", () => Object.assign(own, { stale: true }));
      this.#watches.set(folder, own);
      return own;
    } catch {
      return undefined;
    }
  }
}
