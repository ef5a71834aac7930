import { isUtf8 } from "node:buffer";
import { closeSync, existsSync, openSync, readSync, type Stats, statSync } from "node:fs";
import {
  chmod,
  chown,
  type FileHandle,
  link,
  lstat,
  readFile,
  realpath,
  rename,
  rm,
  unlink,
  writeFile,
} from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { codeOf } from "../../../../../libs/base/errors.js";
import { draftName, readJson, replaceFile, unlessMissing, withScratch } from "../../../../../libs/base/files.js";
import { lastLines, run, tryRun } from "../../../../../libs/base/programs.js";
import { MAX_RESOURCE_BYTES } from "../../../../../libs/model/manifest/limits.js";
import { accountId, requiredId } from "../host/account-database.js";
import type { Aspect, FileObservation, FileStore, FileText, WantedFile } from "../host/file-store.js";
import { atSafePath, READ_NO_LINK, UNCHANGED_ID } from "./folders.js";
import { explainFailure, type FileState, isUnreplaceable, writeInPlace } from "./in-place.js";

const CHECK_TIMEOUT_MS = 60_000;
const MAX_INSPECTED_BYTES = 8 * 1024 * 1024;
const READABLE_BY_OTHERS = 0o004;
const SEARCHABLE_BY_OTHERS = 0o001;
const ROOT_DEVICE = statSync("/").dev;

/** A file as it was, with its content in base64. */
type SavedFile = Readonly<{ content: string; mode: number; uid: number; gid: number }>;

/**
 * How to put one file back. `copy` is the name of a hard link to the old file, beside it. A file that can have no such
 * link, such as a mount point, is `saved` in the record itself. A file that was missing has neither.
 */
type Undo = Readonly<{ path: string; copy?: string; saved?: SavedFile }>;

type DraftCheck = (draftPath: string) => Promise<void>;

export function hasSelinux(): boolean {
  return existsSync("/sys/fs/selinux/enforce");
}

/** Whether every user can reach a folder. */
async function isOpenToAll(folder: string): Promise<boolean> {
  const path = await realpath(folder);
  if (((await lstat(path)).mode & SEARCHABLE_BY_OTHERS) === 0) return false;
  return path === "/" || isOpenToAll(dirname(path));
}

/**
 * Every pass compares every declared file, which takes a fifth of the time without the thread pool. That is safe only on
 * the root file system. Another one may be on a server that hangs, and must not stop the whole agent.
 */
async function hasContent(path: string, { size, dev }: Stats, content: Buffer): Promise<boolean> {
  if (size !== content.length) return false;
  if (dev !== ROOT_DEVICE) return content.equals(await readFile(path, { flag: READ_NO_LINK }));

  const actual = Buffer.alloc(size);
  const descriptor = openSync(path, READ_NO_LINK);
  try {
    return readSync(descriptor, actual) === size && content.equals(actual);
  } finally {
    closeSync(descriptor);
  }
}

/** Fills in what `wanted` leaves open from the file that is there now, if there is one. */
async function resolveState(wanted: WantedFile, before: Stats | undefined): Promise<FileState> {
  const uid = await requiredId("passwd", wanted.owner, before?.uid ?? UNCHANGED_ID);
  const gid = await requiredId("group", wanted.group, before?.gid ?? UNCHANGED_ID);
  // As with chown, the set-id bits do not pass to another owner.
  const keptBits = before?.uid === uid && before.gid === gid ? 0o7777 : 0o777;
  const mode = wanted.keepsMode && before ? before.mode & keptBits : wanted.mode;
  return { content: wanted.content, mode, uid, gid };
}

/** The SELinux label is one of the extended attributes, so where SELinux is on, a failure to copy them is an error. */
async function copyExtendedAttributes(path: string, draft: FileHandle): Promise<void> {
  const argv = ["cp", "--attributes-only", "--preserve=xattr", "--", path, "/proc/self/fd/3"] as const;
  const runCopy = hasSelinux() ? run : tryRun;
  await runCopy(argv, { descriptors: [draft.fd] });
}

/** Has `accept` check a draft in a scratch folder, for a file whose own folder takes no new file. */
function checkElsewhere(path: string, { content, mode, uid, gid }: FileState, accept: DraftCheck): Promise<void> {
  return withScratch(async (folder) => {
    const draftPath = join(folder, basename(path));
    await writeFile(draftPath, content);
    await chown(draftPath, uid, gid);
    await chmod(draftPath, mode);
    await accept(draftPath);
  });
}

async function saveFile(safePath: string): Promise<SavedFile> {
  const { mode, uid, gid } = await lstat(safePath);
  const content = await readFile(safePath, { flag: READ_NO_LINK, encoding: "base64" });
  return { content, mode: mode & 0o7777, uid, gid };
}

/** Makes the link that `copy` names, or else resolves to an undo that needs none. */
async function prepareUndo(undo: Undo): Promise<Undo> {
  const { path, copy } = undo;
  if (copy === undefined) return undo;
  return atSafePath(path, async (safePath) => {
    try {
      await link(safePath, join(dirname(safePath), copy));
      return undo;
    } catch (error) {
      const takesNoLink = ["EXDEV", "EROFS", "EPERM", "EACCES"].includes(codeOf(error) ?? "");
      if (!takesNoLink || !(await lstat(safePath)).isFile()) throw explainFailure(path, error);
      return { path, saved: await saveFile(safePath) };
    }
  });
}

/** The files of a real host. */
export class DiskFileStore implements FileStore {
  readonly #undoPath: string;

  constructor(stateDir: string) {
    this.#undoPath = join(stateDir, "undo.json");
  }

  async observe(path: string, wanted?: WantedFile): Promise<FileObservation> {
    const stats = await unlessMissing(lstat(path));
    if (stats === undefined) return { type: "missing" };
    if (!stats.isFile()) return { type: stats.isSymbolicLink() ? "link" : "other" };
    if (wanted === undefined) return { type: "file", differs: [] };

    const differs: Aspect[] = [];
    if (!(await hasContent(path, stats, Buffer.from(wanted.content)))) differs.push("content");
    if (!wanted.keepsMode && (stats.mode & 0o7777) !== wanted.mode) differs.push("mode");
    if (wanted.owner && stats.uid !== (await accountId("passwd", wanted.owner))) differs.push("owner");
    if (wanted.group && stats.gid !== (await accountId("group", wanted.group))) differs.push("group");
    return { type: "file", differs };
  }

  read(path: string): Promise<Buffer | undefined> {
    return unlessMissing(readFile(path));
  }

  async inspect(path: string): Promise<FileText | undefined> {
    const stats = await unlessMissing(lstat(path));
    if (!stats?.isFile()) return undefined;
    if (stats.size > MAX_INSPECTED_BYTES) throw new Error("it is larger than 8 MiB");
    const bytes = await atSafePath(path, (safePath) => readFile(safePath, { flag: READ_NO_LINK }));
    return { bytes, isPublic: (stats.mode & READABLE_BY_OTHERS) !== 0 && (await isOpenToAll(dirname(path))) };
  }

  async original(path: string): ReturnType<FileStore["original"]> {
    const { size, mode, uid, gid } = await lstat(path);
    if (size > MAX_RESOURCE_BYTES) return undefined;

    const bytes = await readFile(path);
    if (!isUtf8(bytes)) return undefined;
    return { content: bytes.toString(), mode: mode & 0o7777, owner: String(uid), group: String(gid) };
  }

  async write(path: string, wanted: WantedFile, accept?: DraftCheck): Promise<void> {
    const stats = await unlessMissing(lstat(path));
    const before = stats?.isFile() ? stats : undefined;
    const state = await resolveState(wanted, before);

    async function replaceOrOverwrite(safePath: string): Promise<void> {
      let isAccepted = false;
      try {
        await replaceFile(safePath, state.content, state.mode, async (draft, draftPath) => {
          if (before) await copyExtendedAttributes(path, draft);
          await draft.chown(state.uid, state.gid);
          await accept?.(join(dirname(path), basename(draftPath)));
          isAccepted = true;
        });
      } catch (error) {
        if (before === undefined || !isUnreplaceable(error)) throw error;
        if (accept && !isAccepted) await checkElsewhere(path, state, accept);
        await writeInPlace(safePath, state);
      }
    }

    await atSafePath(path, replaceOrOverwrite).catch((error: unknown) => {
      throw explainFailure(path, error);
    });
    // A new file has its folder's label, which need not be the one that the policy gives its name.
    if (before === undefined && hasSelinux()) await run(["restorecon", "--", path]);
  }

  async remove(path: string): Promise<void> {
    if ((await unlessMissing(lstat(path))) === undefined) return;
    await atSafePath(path, (safePath) => unlink(safePath)).catch((error: unknown) => {
      throw explainFailure(path, error);
    });
  }

  async withUndo(paths: readonly string[], work: () => Promise<void>): Promise<void> {
    const undos: Undo[] = [];
    for (const path of paths) {
      const copy = draftName();
      const exists = (await unlessMissing(lstat(path))) !== undefined;
      undos.push(exists ? { path, copy } : { path });
    }

    // The list is on disk before any link is made or any file is changed, so that a crash leaves nothing unknown.
    await replaceFile(this.#undoPath, JSON.stringify(undos));
    try {
      for (const [index, undo] of undos.entries()) undos[index] = await prepareUndo(undo);
      if (undos.some(({ saved }) => saved)) await replaceFile(this.#undoPath, JSON.stringify(undos));
      await work();
    } catch (error) {
      await this.undoUnfinished();
      throw error;
    }

    await rm(this.#undoPath);
    for (const { path, copy } of undos) {
      if (copy) await this.remove(join(dirname(path), copy));
    }
  }

  /** Puts back the files of a check that failed or never ended. */
  async undoUnfinished(): Promise<void> {
    for (const { path, copy, saved } of (await readJson<Undo[]>(this.#undoPath)) ?? []) {
      if (saved) await this.#restoreSaved(path, saved);
      else if (copy) await this.#restoreCopy(path, copy);
      else await this.remove(path);
    }
    await rm(this.#undoPath, { force: true });
  }

  async #restoreSaved(path: string, { content, mode, uid, gid }: SavedFile): Promise<void> {
    const wanted = { content: Buffer.from(content, "base64"), mode, owner: String(uid), group: String(gid) };
    const seen = await this.observe(path, wanted);
    // An unchanged file is left alone, because one that could not be changed cannot be written back either.
    if (seen.type !== "file" || seen.differs.length > 0) await this.write(path, wanted);
  }

  async #restoreCopy(path: string, copy: string): Promise<void> {
    await atSafePath(path, async (safePath) => {
      const copyPath = join(dirname(safePath), copy);
      if ((await unlessMissing(lstat(copyPath))) === undefined) return;
      await rename(copyPath, safePath);
      // Renaming a link onto another link to the same file leaves both.
      await rm(copyPath, { force: true });
    });
  }

  async check([program = "", ...args]: readonly string[]): Promise<void> {
    const { code, stdout, stderr } = await tryRun([program, ...args], {
      timeoutMs: CHECK_TIMEOUT_MS,
      killSignal: "SIGKILL",
    });
    if (code !== 0) throw new Error(lastLines(stderr || stdout) || `it exited with ${code}`);
  }
}
