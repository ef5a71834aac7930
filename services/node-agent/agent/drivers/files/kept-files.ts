import { constants } from "node:fs";
import { lchown, lstat, mkdir, readFile, readlink, rename, rm, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { deepEqual } from "fast-equals";
import { sha256 } from "../../../../../libs/base/digest.js";
import { draftName, readJson, replaceFile, unlessMissing } from "../../../../../libs/base/files.js";
import { NOT_A_FILE } from "../host/file-store.js";
import type { DiskFileStore } from "./disk.js";
import { atSafePath } from "./folders.js";

/** Copies of files as they were before a change, for a rollback. */
export interface KeptFiles {
  /** Copies what is at the path now, or notes that nothing is. */
  keep(path: string): Promise<void>;
  hasChanged(path: string): Promise<boolean>;
  restore(path: string): Promise<void>;
  /** Removes all copies. */
  discard(): Promise<void>;
}

type Description =
  | Readonly<{ type: "missing" }>
  | Readonly<{ type: "link"; target: string; uid: number; gid: number }>
  | Readonly<{ type: "file"; digest: string; mode: number; uid: number; gid: number }>;

type FileSnapshot = Readonly<{ description: Description; content?: Buffer }>;

async function readExisting(path: string): Promise<FileSnapshot> {
  const stats = await lstat(path);
  const { uid, gid } = stats;
  if (stats.isSymbolicLink()) return { description: { type: "link", target: await readlink(path), uid, gid } };
  if (!stats.isFile()) throw new Error(NOT_A_FILE);

  const content = await readFile(path, { flag: constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK });
  return { description: { type: "file", digest: sha256(content), mode: stats.mode & 0o7777, uid, gid }, content };
}

/** Reads through the same safe path as oakum writes, so that a user's link cannot have another folder's file copied. */
async function readSnapshot(path: string): Promise<FileSnapshot> {
  if ((await unlessMissing(lstat(path))) === undefined) return { description: { type: "missing" } };
  return atSafePath(path, readExisting);
}

/** The copies may hold Secrets, so they are in the agent's own folder, for root alone, whoever owned the originals. */
export class KeptOnDisk implements KeptFiles {
  readonly #folder: string;
  readonly #disk: DiskFileStore;

  constructor(folder: string, disk: DiskFileStore) {
    this.#folder = folder;
    this.#disk = disk;
  }

  async keep(path: string): Promise<void> {
    const { description, content } = await readSnapshot(path);
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    if (content) await replaceFile(this.#copyOf(path), content);
    await replaceFile(`${this.#copyOf(path)}.json`, JSON.stringify(description));
  }

  async hasChanged(path: string): Promise<boolean> {
    const { description } = await readSnapshot(path);
    return !deepEqual(description, await this.#descriptionOf(path));
  }

  async restore(path: string): Promise<void> {
    const kept = await this.#descriptionOf(path);
    if (kept.type === "missing") return this.#disk.remove(path);
    if (kept.type === "file") {
      const content = await readFile(this.#copyOf(path));
      return this.#disk.write(path, { content, mode: kept.mode, owner: String(kept.uid), group: String(kept.gid) });
    }
    await atSafePath(path, async (safePath) => {
      const draft = join(dirname(safePath), draftName());
      await symlink(kept.target, draft);
      await lchown(draft, kept.uid, kept.gid);
      await rename(draft, safePath);
    });
  }

  discard(): Promise<void> {
    return rm(this.#folder, { recursive: true, force: true });
  }

  #copyOf(path: string): string {
    return join(this.#folder, sha256(path));
  }

  async #descriptionOf(path: string): Promise<Description> {
    const description = await readJson<Description>(`${this.#copyOf(path)}.json`);
    if (description === undefined) throw new Error(`its copy is gone from ${this.#folder}`);
    return description;
  }
}
