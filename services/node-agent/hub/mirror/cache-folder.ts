import { rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { parseSize } from "../../../../libs/api/units.js";
import { UsageError } from "../../../../libs/base/errors.js";
import { namesIn, unlessMissing } from "../../../../libs/base/files.js";
import { quote } from "../../../../libs/base/text.js";
import { Limiter } from "../../../../libs/base/waiting.js";

const KEEP_MS = 30 * 86_400_000;
/** No download stalls for this long, so an older draft was left by a process that died. */
const DRAFT_ABANDONED_MS = 3_600_000;
/** Pruning goes down to this share of the limit, so that a full folder is not read again for every download. */
const PRUNE_TO = 0.9;
const FINISHED_NAME = /^[0-9a-f]{64}$/;

type CachedFile = Readonly<{ path: string; size: number; changedAtMs: number; isDraft: boolean }>;

function configuredMaxBytes(): number {
  const given = process.env.OAKUM_MIRROR_MAX_SIZE || "10GiB";
  const bytes = parseSize(given);
  if (bytes !== undefined && bytes >= 1024 ** 2) return bytes;
  throw new UsageError(`OAKUM_MIRROR_MAX_SIZE is ${quote(given)}; write a size of 1MiB or more, such as 20GiB`);
}

/** Keeps a mirror's folder within its size and age. A finished file is named by a SHA-256, and any other is a draft. */
export class CacheFolder {
  readonly #path: string;
  readonly #maxBytes = configuredMaxBytes();
  readonly #limiter = new Limiter(1);
  /** The folder's size. It is infinite until the folder has first been read, so that the first download reads it. */
  #bytes = Number.POSITIVE_INFINITY;

  constructor(path: string) {
    this.#path = path;
  }

  /** Makes room after a download. The new file itself is spared, because a host is waiting for it. */
  added(path: string): Promise<void> {
    return this.#limiter.run(async () => {
      this.#bytes += (await unlessMissing(stat(path)))?.size ?? 0;
      if (this.#bytes > this.#maxBytes) await this.#prune(Date.now(), path);
    });
  }

  prune(nowMs: number): Promise<void> {
    return this.#limiter.run(() => this.#prune(nowMs));
  }

  async #prune(nowMs: number, spared = ""): Promise<void> {
    const files = await this.#oldestFirst();
    let bytes = files.reduce((sum, { size }) => sum + size, 0);
    const targetBytes = bytes > this.#maxBytes ? this.#maxBytes * PRUNE_TO : this.#maxBytes;
    for (const { path, size, changedAtMs, isDraft } of files) {
      const isOld = nowMs - changedAtMs > (isDraft ? DRAFT_ABANDONED_MS : KEEP_MS);
      const isSurplus = bytes > targetBytes && !isDraft && path !== spared;
      if (!isOld && !isSurplus) continue;
      await rm(path, { force: true });
      bytes -= size;
    }
    this.#bytes = bytes;
  }

  async #oldestFirst(): Promise<CachedFile[]> {
    const files: CachedFile[] = [];
    for (const name of await namesIn(this.#path)) {
      const path = join(this.#path, name);
      const stats = await unlessMissing(stat(path));
      // apt gives a draft the upstream's modification time, so only the inode's change time shows its age.
      if (stats?.isFile())
        files.push({ path, size: stats.size, changedAtMs: stats.ctimeMs, isDraft: !FINISHED_NAME.test(name) });
    }
    return files.sort((a, b) => a.changedAtMs - b.changedAtMs);
  }
}
