import { createHash, randomUUID } from "node:crypto";
import { type FileHandle, mkdir, open, rename, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { sha256 } from "../../../../libs/base/digest.js";
import { unlessMissing } from "../../../../libs/base/files.js";
import { Wakeup } from "../../../../libs/base/waiting.js";
import { CacheFolder } from "./cache-folder.js";

/** `length` is undefined if the upstream does not say. */
export type DownloadContent = Readonly<{ chunks: AsyncIterable<Buffer>; length: number | undefined }>;

export type CacheRequest = Readonly<{
  /** Identifies the file. It must include everything that decides the content, and who may have it. */
  key: string;
  /** How long a copy is used without asking again. */
  freshForMs: number;
  /** A copy is kept only if it has this SHA-256, in hex. */
  sha256?: string | undefined;
  /** Starts the download. Returns undefined if the upstream does not have the file. */
  fetch(): Promise<DownloadContent | undefined>;
}>;

const CHUNK_BYTES = 256 * 1024;

/** One file on its way into the cache. Any number of readers can follow it as it grows. */
class CachedDownload {
  /** Resolves once the whole file is in its place. */
  readonly finished: Promise<void>;
  readonly #length: number | undefined;
  readonly #path: string;
  readonly #draft: string;
  readonly #grew = new Wakeup();
  #writtenBytes = 0;
  #hasEnded = false;

  private constructor(
    path: string,
    draft: string,
    file: FileHandle,
    content: DownloadContent,
    digest: string | undefined,
  ) {
    this.#path = path;
    this.#draft = draft;
    this.#length = content.length;
    this.finished = this.#save(file, content, digest).finally(() => {
      this.#hasEnded = true;
      this.#grew.wake();
    });
  }

  static async start(path: string, content: DownloadContent, digest: string | undefined): Promise<CachedDownload> {
    const draft = `${path}.${randomUUID()}`;
    return new CachedDownload(path, draft, await open(draft, "w", 0o600), content, digest);
  }

  follow(): DownloadContent {
    return { chunks: this.#read(), length: this.#length };
  }

  async #save(file: FileHandle, { chunks }: DownloadContent, digest: string | undefined): Promise<void> {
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

async function contentOf(path: string): Promise<DownloadContent> {
  const file = await open(path);
  return { length: (await file.stat()).size, chunks: file.createReadStream({ highWaterMark: CHUNK_BYTES }) };
}

/**
 * Fetches each file once, however many hosts ask for it. Hosts receive a file while it is still arriving, because apt
 * and containerd would time out while a large file came in over a slow line.
 */
export class DownloadCache {
  readonly #folder: string;
  readonly #downloads = new Map<string, Promise<CachedDownload | undefined>>();
  readonly #limits: CacheFolder;

  constructor(folder: string) {
    this.#folder = folder;
    this.#limits = new CacheFolder(folder);
  }

  prune(nowMs: number): Promise<void> {
    return this.#limits.prune(nowMs);
  }

  /** Returns a file's content, or undefined if the upstream does not have it. */
  async get(wanted: CacheRequest): Promise<DownloadContent | undefined> {
    const path = join(this.#folder, sha256(wanted.key));
    const stats = await unlessMissing(stat(path));
    const isFresh = stats !== undefined && Date.now() - stats.mtimeMs < wanted.freshForMs;
    // The file may be pruned before it is opened.
    const cached = isFresh && (await unlessMissing(contentOf(path)));
    if (cached) return cached;
    try {
      const download = await (this.#downloads.get(path) ?? this.#download(path, wanted));
      return download?.follow();
    } catch (error) {
      // With the upstream down, the last index still lets hosts install what is cached.
      if (stats) return contentOf(path);
      throw error;
    }
  }

  #download(path: string, wanted: CacheRequest): Promise<CachedDownload | undefined> {
    const starting = mkdir(this.#folder, { recursive: true, mode: 0o700 })
      .then(() => wanted.fetch())
      .then((content) => content && CachedDownload.start(path, content, wanted.sha256));
    this.#downloads.set(path, starting);
    // The error is dropped here, because each caller gets it through its own promise.
    void starting
      .then((download) => download?.finished)
      .finally(() => this.#downloads.delete(path))
      .then(() => this.#limits.added(path))
      .catch(() => undefined);
    return starting;
  }
}
