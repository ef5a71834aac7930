import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { namesIn } from "../../../../../libs/base/files.js";
import { moveIfThere } from "../kubeadm/move.js";

const SIDE_PREFIX = "oakum-restore-";

const remove = (path: string): Promise<void> => rm(path, { recursive: true, force: true });

/**
 * The folders of an etcd member's data during one restore. They all lie inside etcd's own folder, which may be a disk
 * of its own, so every move is a single rename. Which of them exist shows how far the restore has come.
 */
export class MemberData {
  /** The folder that this restore works in, beside the live data. */
  readonly side: string;
  readonly #dataDir: string;
  readonly #live: string;
  readonly #restored: string;
  readonly #replaced: string;

  constructor(dataDir: string, restoreId: string) {
    if (!/^[0-9a-f]{1,32}$/.test(restoreId)) throw new Error("the restore's id is not one that oakum makes");
    this.#dataDir = dataDir;
    this.side = join(dataDir, SIDE_PREFIX + restoreId);
    this.#live = join(dataDir, "member");
    this.#restored = join(this.side, "restored");
    this.#replaced = join(this.side, "replaced");
  }

  get isPrepared(): boolean {
    return existsSync(this.#restored) || this.hasMovedOld;
  }

  get hasMovedOld(): boolean {
    return existsSync(this.#replaced);
  }

  get isSwapped(): boolean {
    return this.hasMovedOld && !existsSync(this.#restored);
  }

  /**
   * Creates the restored data. `make` is given an empty scratch folder, and resolves to the data folder it made there.
   */
  async prepare(make: (scratch: string) => Promise<string>): Promise<void> {
    if (this.isPrepared) return;
    for (const name of await namesIn(this.#dataDir)) {
      const path = join(this.#dataDir, name);
      // A host that was unreachable when an earlier restore was abandoned may have its only copy of the data there.
      if (name.startsWith(SIDE_PREFIX) && !existsSync(join(path, "replaced"))) await remove(path);
    }

    const scratch = join(this.side, "scratch");
    await mkdir(scratch, { recursive: true, mode: 0o700 });
    try {
      await moveIfThere(join(await make(scratch), "member"), this.#restored);
    } finally {
      await remove(scratch);
    }
    if (!this.isPrepared) throw new Error("the snapshot was restored, but no member's data came of it");
  }

  /** Sets the live data aside, and puts the restored data in its place. etcd must be stopped. */
  async swap(): Promise<void> {
    if (this.isSwapped) return;
    if (!this.hasMovedOld) await moveIfThere(this.#live, this.#replaced);
    // A member that has lost its data has nothing to move, so an empty folder records that this step is done.
    await mkdir(this.#replaced, { recursive: true });
    await moveIfThere(this.#restored, this.#live);
  }

  /** Undoes `swap`. etcd must be stopped. */
  async swapBack(): Promise<void> {
    if (!this.hasMovedOld) return;
    await remove(this.#live);
    await moveIfThere(this.#replaced, this.#live);
  }

  /**
   * Removes the restore's folder. The replaced data is kept, and overwrites the data that the previous restore kept.
   */
  async clearAway(): Promise<void> {
    const kept = join(this.#dataDir, "member.before-restore");
    if (this.hasMovedOld) await remove(kept);
    await moveIfThere(this.#replaced, kept);
    await remove(this.side);
  }
}
