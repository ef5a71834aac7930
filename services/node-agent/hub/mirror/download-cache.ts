import { createHash, randomUUID } from "node:crypto";
import { type FileHandle, mkdir, open, rename, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { sha256 } from "../../../../libs/base/digest.js";
import { unlessMissing } from "../../../../libs/base/files.js";
import { Wakeup } from "../../../../libs/base/waiting.js";
import { CacheFolder } from "./cache-folder.js";

/** `length` is undefined if the upstream does not say. */
export type Content = Readonly<{ chunks: AsyncIterable<Buffer>; length: number | undefined }>;

export type Wanted = Readonly<{
  /** All that decides what the content is, and who may have it. */
  key: string;
  /** How long a copy is used without asking again. */
  freshForMs: number;
  /** A copy is kept only if it has this SHA-256, in hex. */
  sha256?: string | undefined;
  /** Resolves to undefined if the upstream has no such thing. */
  fetch(): Promise<Content | undefined>;
}>;

const CHUNK_BYTES = 256 * 1024;

/** One file on its way into the cache. Any number of readers can follow it as it grows. */
class Download {
  /** Resolves once the whole file is in its place. */
  readonly finished: Promise<void>;
  readonly #length: number | undefined;
  readonly #path: string;
  readonly #draft: string;
  readonly #grew = new Wakeup();
  #writtenBytes = 0;
  #hasEnded = false;

  private constructor(path: string, draft: string, file: FileHandle, content: Content, digest: string | undefined) {
    this.#path = path;
    this.#draft = draft;
    this.#length = content.length;
    this.finished = this.#save(file, content, digest).finally(() => {
      this.#hasEnded = true;
      this.#grew.wake();
    });
  }

  static async start(path: string, content: Content, digest: string | undefined): Promise<Download> {
    const draft = `${path}.${randomUUID()}`;
    return new Download(path, draft, await open(draft, "w", 0o600), content, digest);
  }

  follow(): Content {
    return { chunks: this.#read(), length: this.#length };
  }

  async #save(file: FileHandle, { chunks }: Content, digest: string | undefined): Promise<void> {
    const hash = createHash("sha256");
    try {
      for await (const chunk of chunks) {
        await file.appendFile(chunk);
        hash.update(chunk);
        this.#writtenBytes += chunk.length;
        this.#grew.wake();
      }
      if (digest !== undefined && hash.digest("hex") !== digest) throw new Error("it does not have its digest");
      await file.datasync();
      await rename(this.#draft, this.#path);
    } finally {
      await file.close();
      await rm(this.#draft, { force: true });
    }
  }

  async *#read(): AsyncIterable<Buffer> {
    // The draft is gone once the download has ended.
    const file: FileHandle = await open(this.#draft).catch(() => this.finished.then(() => open(this.#path)));
    try {
      let position = 0;
      while (position < this.#writtenBytes || !this.#hasEnded) {
        if (position === this.#writtenBytes) {
          await this.#grew.wait(Number.POSITIVE_INFINITY);
          continue;
        }
        const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, this.#writtenBytes - position));
        const { bytesRead } = await file.read({ buffer, position });
        position += bytesRead;
        yield buffer.subarray(0, bytesRead);
      }
      await this.finished;
    } finally {
      await file.close();
    }
  }
}

async function contentOf(path: string): Promise<Content> {
  const file = await open(path);
  return { length: (await file.stat()).size, chunks: file.createReadStream({ highWaterMark: CHUNK_BYTES }) };
}

/**
 * Fetches each file once, however many hosts ask. They get it while it arrives, as apt and containerd give up on a
 * server that stays silent for as long as a large file takes on a slow line.
 */
export class DownloadCache {
  readonly #folder: string;
  readonly #downloads = new Map<string, Promise<Download | undefined>>();
  readonly #limits: CacheFolder;

  constructor(folder: string) {
    this.#folder = folder;
    this.#limits = new CacheFolder(folder);
  }

  prune(nowMs: number): Promise<void> {
    return this.#limits.prune(nowMs);
  }

  /** Resolves to undefined if the upstream has no such thing. */
  async get(wanted: Wanted): Promise<Content | undefined> {
    const path = join(this.#folder, sha256(wanted.key));
    const stats = await unlessMissing(stat(path));
    const isFresh = stats !== undefined && Date.now() - stats.mtimeMs < wanted.freshForMs;
    // It may be pruned before it is opened.
    const cached = isFresh && (await unlessMissing(contentOf(path)));
    if (cached) return cached;
    try {
      return (await (this.#downloads.get(path) ?? this.#download(path, wanted)))?.follow();
    } catch (error) {
      // With the upstream down, the last index still lets hosts install what is cached.
      if (stats) return contentOf(path);
      throw error;
    }
  }

  #download(path: string, wanted: Wanted): Promise<Download | undefined> {
    const starting = mkdir(this.#folder, { recursive: true, mode: 0o700 })
      .then(() => wanted.fetch())
      .then((content) => content && Download.start(path, content, wanted.sha256));
    this.#downloads.set(path, starting);
    // A failure reaches those who have asked, through their own promises.
    void starting
      .then((download) => download?.finished)
      .finally(() => this.#downloads.delete(path))
      .then(() => this.#limits.added(path))
      .catch(() => undefined);
    return starting;
  }
}
