import { randomUUID } from "node:crypto";
import { type FileHandle, mkdir, open, rename, rm, stat, utimes } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { sha256 } from "../../../../libs/base/digest.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { unlessMissing } from "../../../../libs/base/files.js";
import { isExecutable, lastLines, tryRun } from "../../../../libs/base/programs.js";
import { Limiter } from "../../../../libs/base/waiting.js";
import { type DebianSource, MIRROR_PATH } from "../../../../libs/debian/sources.js";
import type { Logger } from "../../../../libs/telemetry/log.js";
import { CacheFolder } from "./cache-folder.js";

const APT_HELPER = "/usr/lib/apt/apt-helper";
const INDEX_STAYS_FRESH_MS = 5 * 60_000;
const DOWNLOAD_TIMEOUT_MS = 600_000;
/** No part may start with a dot, which rules out `..`. */
const ARCHIVE_PATH = /^([a-z-]+)\/((?:dists|pool)(?:\/[A-Za-z0-9][A-Za-z0-9._+~-]*)+)$/;

/** Downloads a file. Returns false if the archive does not have it. */
async function download(url: string, path: string): Promise<boolean> {
  if (isExecutable(APT_HELPER)) {
    // apt's own fetcher honours this machine's proxies, credentials and mirror lists.
    const { code, stderr } = await tryRun(
      [APT_HELPER, "-oAPT::Sandbox::User=root", "-oAcquire::Retries=0", "download-file", url, path],
      { timeoutMs: DOWNLOAD_TIMEOUT_MS },
    );
    if (code !== 0 && !/ 404 |not found/i.test(stderr)) throw new Error(lastLines(stderr));
    return code === 0;
  }
  const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) });
  if (response.status === 404) return false;
  if (!response.ok || response.body === null) throw new Error(`the archive answered ${response.status}`);
  await pipeline(response.body, (await open(path, "w")).createWriteStream());
  return true;
}

/**
 * A caching mirror of the configured Debian archives and of nothing else. Hosts check Debian's signatures themselves.
 */
export class DebianMirror {
  readonly #folder: string;
  readonly #findSources: () => Promise<readonly DebianSource[]>;
  readonly #log: Logger;
  readonly #isOn: () => Promise<boolean>;
  readonly #limits: CacheFolder;
  readonly #downloads = new Map<string, Promise<boolean>>();
  readonly #limiter = new Limiter(8);
  #sources: Promise<readonly DebianSource[]> | undefined;

  constructor(
    folder: string,
    findSources: () => Promise<readonly DebianSource[]>,
    log: Logger,
    isOn: () => Promise<boolean>,
  ) {
    this.#folder = folder;
    this.#findSources = findSources;
    this.#log = log;
    this.#isOn = isOn;
    this.#limits = new CacheFolder(folder);
  }

  prune(nowMs: number): Promise<void> {
    return this.#limits.prune(nowMs);
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    function refuse(code: number, text: string): void {
      response.writeHead(code, { "content-type": "text/plain" }).end(`${text}\n`);
    }
    if (request.method !== "GET") return refuse(405, "only GET is served here");
    try {
      const url = request.url ?? "";
      if (url.startsWith(MIRROR_PATH) && !(await this.#isOn()))
        return refuse(404, "the mirror is off, as there is no Provider of the type local");
      const file = await this.#openCached(url);
      if (file === undefined) return refuse(404, "not found");
      response.writeHead(200, { "content-length": (await file.stat()).size });
      await pipeline(file.createReadStream(), response);
    } catch (error) {
      if (response.headersSent) return;
      // The cause goes only to the log, as it can name the upstream's address and the caller is anonymous.
      this.#log.warn(
        { path: request.url, error: messageOf(error).replace(/\/\/[^/@\s]*@/g, "//") },
        "the mirror cannot fetch a file",
      );
      refuse(502, "the hub cannot fetch this; its log says why");
    }
  }

  async #openCached(url: string): Promise<FileHandle | undefined> {
    const path = await this.#cached(url);
    if (path === undefined) return undefined;
    const file = await unlessMissing(open(path));
    if (file) return file;
    // The file was pruned before it could be opened, so it is fetched again.
    await this.#cached(url);
    return open(path);
  }

  /**
   * Makes sure that the cache has a file, and returns its path. Returns undefined if the mirror does not serve that
   * URL.
   */
  async #cached(url: string): Promise<string | undefined> {
    const wanted = url.replace(/%2b/gi, "+").replace(/%7e/gi, "~");
    if (!wanted.startsWith(MIRROR_PATH)) return undefined;
    const [, codename, rest] = ARCHIVE_PATH.exec(wanted.slice(MIRROR_PATH.length)) ?? [];
    if (rest === undefined) return undefined;
    const sources = await this.#open();
    const source = sources.find((known) => known.codename === codename);
    if (source === undefined) return undefined;

    const upstream = source.url + rest.replaceAll("+", "%2b");
    const path = join(this.#folder, sha256(upstream));
    const stats = await unlessMissing(stat(path));
    const neverChanges = rest.startsWith("pool/") || rest.includes("/by-hash/");
    if (stats && (neverChanges || Date.now() - stats.mtimeMs < INDEX_STAYS_FRESH_MS)) return path;

    const fetching =
      this.#downloads.get(path) ?? this.#fetch(upstream, path).finally(() => this.#downloads.delete(path));
    this.#downloads.set(path, fetching);
    // With the upstream down, the last index still lets hosts install what is cached.
    const exists = stats ? await fetching.catch(() => true) : await fetching;
    return exists ? path : undefined;
  }

  #fetch(upstream: string, path: string): Promise<boolean> {
    return this.#limiter.run(async () => {
      const draft = join(this.#folder, `draft-${randomUUID()}`);
      try {
        if (!(await download(upstream, draft))) return false;
        await utimes(draft, new Date(), new Date());
        await rename(draft, path);
        await this.#limits.added(path);
        return true;
      } finally {
        await rm(draft, { force: true });
      }
    });
  }

  /** Finds the sources on first use. */
  #open(): Promise<readonly DebianSource[]> {
    this.#sources ??= (async () => {
      await mkdir(this.#folder, { recursive: true });
      return this.#findSources();
    })().catch((error: unknown) => {
      this.#sources = undefined;
      throw error;
    });
    return this.#sources;
  }
}
