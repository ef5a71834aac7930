import { type FSWatcher, watch } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { groupBy } from "../../../../libs/base/order.js";

type Watch = { readonly watcher: FSWatcher; names: ReadonlySet<string>; stale: boolean };

/** Watches files through their folders, as a file that is replaced takes its own watch with it. */
export class PathWatcher {
  readonly #watches = new Map<string, Watch>();
  readonly #onChange: () => void;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** Resolves to whether anything is watched that was not before, and so may have changed unseen. */
  async follow(paths: readonly string[]): Promise<boolean> {
    const visible = await Promise.all(paths.map((path) => this.#underExistingFolder(path)));
    const wanted = groupBy(visible, dirname);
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
        if (own.stale || name === null || own.names.has(name)) this.#onChange();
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
