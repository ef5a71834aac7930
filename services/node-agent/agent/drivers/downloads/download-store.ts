// Fetches, installs and observes the downloads of a real host. Each is kept, so that a repair needs no network.
import {
  chmod,
  copyFile,
  type FileHandle,
  lstat,
  mkdir,
  readlink,
  rename,
  rm,
  rmdir,
  stat,
  unlink,
} from "node:fs/promises";
import { join } from "node:path";
import type { Download } from "../../../../../libs/api/index.js";
import { hideInUrls } from "../../../../../libs/api/redaction/hide.js";
import { digestOf, sha256, sha256OfFile } from "../../../../../libs/base/digest.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { namesIn, readJson, replaceFile, unlessMissing } from "../../../../../libs/base/files.js";
import { run } from "../../../../../libs/base/programs.js";
import { NEW_FILE_MODE } from "../../../../../libs/model/profile/file-mode.js";
import { hasSelinux } from "../files/disk.js";
import { atSafePath } from "../files/folders.js";
import { explainFailure } from "../files/in-place.js";
import { realPaths } from "../files/paths.js";
import { accountId, requiredId } from "../host/account-database.js";
import { type ArchiveEntry, type UnpackedEntry, unpack } from "./archives.js";

/** A declared download. `isOverridden` tells the paths in an archive that the profile declares by themselves. */
export type WantedDownload = Readonly<{ path: string; download: Download; isOverridden(path: string): boolean }>;

/** How a download stands. `paths` are some of its files, whose change means drift. */
export type DownloadObservation = Readonly<{
  differs: "existence" | "content" | "attributes" | undefined;
  paths: string[];
}>;

/** Fetches a URL into a file. */
export type Fetch = (url: string, path: string) => Promise<void>;

export interface DownloadStore {
  observe(wanted: WantedDownload): Promise<DownloadObservation>;
  install(wanted: WantedDownload, fetch: Fetch): Promise<void>;
  /** Whether anything that oakum has downloaded is at the path. */
  isInstalled(path: string): Promise<boolean>;
  remove(path: string): Promise<void>;
  /** Resolves to the digests of the downloads that are kept. */
  keptDigests(): Promise<string[]>;
  discard(digest: string): Promise<void>;
}

/** What has been unpacked at a path. `identity` stands for the archive and the way that it was unpacked. */
type InstalledArchive = Readonly<{ identity: string; entries: readonly ArchiveEntry[] }>;

type Owner = Readonly<{ uid: number | undefined; gid: number | undefined }>;

const MAX_WATCHED_PATHS = 500;

function identityOf({ sha256: digest, stripComponents }: Download): string {
  return digestOf([digest.toLowerCase(), stripComponents]);
}

/** A single file is described as an archive's entry with no name. */
function singleEntryOf({ sha256: digest, mode }: Download): ArchiveEntry {
  return { name: "", type: "file", mode: Number.parseInt(mode || NEW_FILE_MODE, 8), digest: digest.toLowerCase() };
}

/** The copy is complete, and has its owner and its mode, before it takes the place of the old file. */
function copyInPlace(source: string, path: string, mode: number, [uid, gid]: readonly [number, number]): Promise<void> {
  async function fill(draft: FileHandle): Promise<void> {
    await copyFile(source, `/proc/self/fd/${draft.fd}`);
    await draft.chown(uid, gid);
  }
  return atSafePath(path, (safePath) => replaceFile(safePath, "", mode, fill));
}

/** Removes what an archive has brought. A directory stays if somebody has put something else into it. */
async function removeEntries(root: string, entries: readonly ArchiveEntry[]): Promise<void> {
  for (const { name, type } of entries.toReversed()) {
    const path = join(root, name);
    const stats = await lstat(path).catch(() => undefined);
    if (stats === undefined || stats.isDirectory() !== (type === "directory")) continue;
    if (type !== "directory") await atSafePath(path, unlink);
    else if (await realPaths.isEmpty(path)) await atSafePath(path, (safePath) => rmdir(safePath));
  }
}

export class DiskDownloadStore implements DownloadStore {
  readonly #folder: string;
  /** By path: the digest that a file had, and what the file system said of it then. Only a changed file is read again. */
  readonly #digests = new Map<string, Readonly<{ stamp: string; digest: string }>>();

  constructor(stateDir: string) {
    this.#folder = join(stateDir, "downloads");
  }

  async observe({ path, download, isOverridden }: WantedDownload): Promise<DownloadObservation> {
    const installed = download.unpack ? await this.#readInstalled(path) : undefined;
    if (download.unpack && installed?.identity !== identityOf(download))
      return { differs: installed ? "content" : "existence", paths: [path] };

    const entries = installed?.entries.filter(({ name }) => !isOverridden(join(path, name))) ?? [
      singleEntryOf(download),
    ];
    const owner = {
      uid: await accountId("passwd", download.owner || "root"),
      gid: await accountId("group", download.group || "root"),
    };
    const found = new Set<DownloadObservation["differs"]>();
    for (const entry of entries) found.add(await this.#compare(join(path, entry.name), entry, owner));

    const paths = [path, ...entries.slice(0, MAX_WATCHED_PATHS).map(({ name }) => join(path, name))];
    return { differs: (["existence", "content", "attributes"] as const).find((each) => found.has(each)), paths };
  }

  async install(wanted: WantedDownload, fetch: Fetch): Promise<void> {
    const { path, download } = wanted;
    const kept = await this.#ensureKept(download, fetch);
    if (!download.unpack) return this.#place(wanted, [{ ...singleEntryOf(download), source: kept }]);

    const scratch = join(this.#folder, "unpacking");
    await rm(scratch, { recursive: true, force: true });
    await mkdir(scratch, { mode: 0o700 });
    try {
      const unpacked = await unpack(kept, scratch, download.stripComponents);
      const newTypes = new Map(unpacked.map(({ name, type }) => [name, type]));
      const earlier = (await this.#readInstalled(path))?.entries ?? [];
      await removeEntries(
        path,
        earlier.filter(({ name, type }) => newTypes.get(name) !== type && !wanted.isOverridden(join(path, name))),
      );
      await this.#place(wanted, [{ name: "", type: "directory", source: scratch }, ...unpacked]);

      const placed = unpacked.filter(({ name }) => !wanted.isOverridden(join(path, name)));
      const entries = placed.map(({ source: _source, ...entry }) => entry);
      await replaceFile(this.#recordOf(path), JSON.stringify({ identity: identityOf(download), entries }));
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }

  async isInstalled(path: string): Promise<boolean> {
    return (await this.#readInstalled(path)) !== undefined || (await realPaths.observe(path))?.type === "file";
  }

  async remove(path: string): Promise<void> {
    const installed = await this.#readInstalled(path);
    if (installed === undefined) return atSafePath(path, unlink);
    await removeEntries(path, installed.entries);
    await rm(this.#recordOf(path));
  }

  async keptDigests(): Promise<string[]> {
    return (await namesIn(this.#folder)).filter((name) => /^[0-9a-f]{64}$/.test(name));
  }

  discard(digest: string): Promise<void> {
    return rm(join(this.#folder, digest), { force: true });
  }

  #recordOf(path: string): string {
    return join(this.#folder, `${sha256(path)}.json`);
  }

  #readInstalled(path: string): Promise<InstalledArchive | undefined> {
    return readJson(this.#recordOf(path));
  }

  async #compare(path: string, entry: ArchiveEntry, { uid, gid }: Owner): Promise<DownloadObservation["differs"]> {
    // A directory may have been there before, and be shared with other software, so only its presence counts.
    if (entry.type === "directory")
      return (await stat(path).catch(() => undefined))?.isDirectory() ? undefined : "existence";
    const stats = await unlessMissing(lstat(path));
    if (stats === undefined) return "existence";
    if (stats.isDirectory()) throw new Error(`${path} is a directory; move it away, or set unpack for an archive`);
    if (entry.type === "link")
      return stats.isSymbolicLink() && (await readlink(path)) === entry.target ? undefined : "content";
    if (!stats.isFile()) return "content";

    const stamp = [stats.ino, stats.size, stats.ctimeMs].join(" ");
    const known = this.#digests.get(path);
    const digest = known?.stamp === stamp ? known.digest : await sha256OfFile(path);
    this.#digests.set(path, { stamp, digest });
    if (digest !== entry.digest) return "content";
    return (stats.mode & 0o7777) === entry.mode && stats.uid === uid && stats.gid === gid ? undefined : "attributes";
  }

  /** Resolves to the path of a copy whose digest has just been checked. */
  async #ensureKept({ url, sha256: declared }: Download, fetch: Fetch): Promise<string> {
    const wanted = declared.toLowerCase();
    const kept = join(this.#folder, wanted);
    if ((await unlessMissing(sha256OfFile(kept))) === wanted) return kept;

    const partial = join(this.#folder, "fetching");
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    try {
      await rm(partial, { force: true });
      await fetch(url, partial).catch((error: unknown) => {
        throw new Error(`cannot fetch it: ${hideInUrls(messageOf(error))}`);
      });
      const actual = await sha256OfFile(partial);
      if (actual !== wanted)
        throw new Error(`its URL serves a file whose SHA-256 is ${actual}; check the URL and the digest`);
      // The unpacker is not root, and opens the file through a descriptor that it is handed.
      await chmod(partial, 0o644);
      await rename(partial, kept);
      return kept;
    } finally {
      await rm(partial, { force: true });
    }
  }

  async #place(
    { path: root, download, isOverridden }: WantedDownload,
    entries: readonly UnpackedEntry[],
  ): Promise<void> {
    const { owner, group } = download;
    const uid = await requiredId("passwd", owner, 0);
    const gid = await requiredId("group", group, 0);
    for (const entry of entries) {
      const path = join(root, entry.name);
      if (isOverridden(path) || (await this.#compare(path, entry, { uid, gid })) === undefined) continue;
      try {
        if (entry.type === "directory") await realPaths.ensureDirectory(path, { mode: "", owner, group });
        else if (entry.type === "link") await realPaths.writeLink(path, entry.target);
        else await copyInPlace(entry.source, path, entry.mode, [uid, gid]);
      } catch (error) {
        throw explainFailure(path, error);
      }
      if (entry.type === "file" && hasSelinux()) await run(["restorecon", "--", path]);
    }
  }
}
