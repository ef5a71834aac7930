import { isUtf8 } from "node:buffer";
import { randomBytes } from "node:crypto";
import { constants, existsSync } from "node:fs";
import { link, lstat, readFile, rename, rm, unlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { MAX_RESOURCE_BYTES } from "../../../../libs/admission/limits.js";
import { readJson, replaceFile, unlessMissing } from "../../../../libs/base/files.js";
import { lastLines, run, tryRun } from "../../../../libs/base/programs.js";
import type { Aspect, FileObservation, FileStore, WantedFile } from "./files.js";
import { atSafePath } from "./folders.js";

const CHECK_TIMEOUT_MS = 60_000;

/** `copy` is the name of a hard link to the old file, beside it. A file that was missing has none. */
type Undo = Readonly<{ path: string; copy?: string }>;

type WantedBytes = Omit<WantedFile, "content"> & Readonly<{ content: string | Uint8Array }>;

const hasSelinux = (): boolean => existsSync("/sys/fs/selinux/enforce");

async function accountId(database: "passwd" | "group", name: string): Promise<number | undefined> {
  if (name === "root") return 0;
  if (/^\d+$/.test(name)) return Number(name);
  const local = (await readFile(`/etc/${database}`, "utf8")).split("\n").find((line) => line.startsWith(`${name}:`));
  const entry = local ?? (await tryRun(["getent", database, "--", name])).stdout;
  return entry === "" ? undefined : Number(entry.split(":")[2]);
}

async function requiredId(database: "passwd" | "group", name: string, otherwise: number): Promise<number> {
  const id = name === "" ? otherwise : await accountId(database, name);
  if (id === undefined) throw new Error(`this host has no ${database === "passwd" ? "user" : "group"} named ${name}`);
  return id;
}

export class Disk implements FileStore {
  readonly #undoPath: string;

  constructor(stateDir: string) {
    this.#undoPath = join(stateDir, "undo.json");
  }

  async observe(path: string, wanted?: WantedFile): Promise<FileObservation> {
    const stats = await unlessMissing(lstat(path));
    if (stats === undefined) return { type: "missing" };
    if (!stats.isFile()) return { type: stats.isSymbolicLink() ? "link" : "other" };
    if (wanted === undefined) return { type: "file", differs: [] };

    const content = Buffer.from(wanted.content);
    const flag = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
    const differs: Aspect[] = [];
    if (stats.size !== content.length || !content.equals(await readFile(path, { flag }))) differs.push("content");
    if (!wanted.keepsMode && (stats.mode & 0o7777) !== wanted.mode) differs.push("mode");
    if (wanted.owner && stats.uid !== (await accountId("passwd", wanted.owner))) differs.push("owner");
    if (wanted.group && stats.gid !== (await accountId("group", wanted.group))) differs.push("group");
    return { type: "file", differs };
  }

  read(path: string): Promise<Buffer | undefined> {
    return unlessMissing(readFile(path));
  }

  async original(path: string): Promise<WantedFile | undefined> {
    const { size, mode, uid, gid } = await lstat(path);
    const bytes = size <= MAX_RESOURCE_BYTES ? await readFile(path) : undefined;
    return bytes && isUtf8(bytes)
      ? { content: bytes.toString(), mode: mode & 0o7777, owner: String(uid), group: String(gid) }
      : undefined;
  }

  async write(path: string, wanted: WantedBytes, accept?: (draftPath: string) => Promise<void>): Promise<void> {
    const stats = await unlessMissing(lstat(path));
    const before = stats?.isFile() ? stats : undefined;
    const uid = await requiredId("passwd", wanted.owner, before?.uid ?? -1);
    const gid = await requiredId("group", wanted.group, before?.gid ?? -1);
    // As with chown, the set-id bits do not pass to another owner.
    const keptBits = before?.uid === uid && before.gid === gid ? 0o7777 : 0o777;
    const mode = wanted.keepsMode && before ? before.mode & keptBits : wanted.mode;
    await atSafePath(path, (safePath) =>
      replaceFile(safePath, wanted.content, mode, async (draft, draftPath) => {
        // The SELinux label is one of the extended attributes.
        const copy = ["--attributes-only", "--preserve=xattr", "--", path, "/proc/self/fd/3"];
        if (before) await (hasSelinux() ? run : tryRun)(["cp", ...copy], { descriptors: [draft.fd] });
        await draft.chown(uid, gid);
        await accept?.(join(dirname(path), basename(draftPath)));
      }),
    );
    // A new file has its folder's label, which need not be the one that the policy gives its name.
    if (before === undefined && hasSelinux()) await run(["restorecon", "--", path]);
  }

  async remove(path: string): Promise<void> {
    if (await unlessMissing(lstat(path))) await atSafePath(path, (safePath) => unlink(safePath));
  }

  async withUndo(paths: readonly string[], work: () => Promise<void>): Promise<void> {
    const undos: Undo[] = [];
    for (const path of paths) {
      const copy = `.oakum-${randomBytes(6).toString("hex")}`;
      undos.push((await unlessMissing(lstat(path))) ? { path, copy } : { path });
    }
    await replaceFile(this.#undoPath, JSON.stringify(undos));
    try {
      for (const { path, copy } of undos)
        if (copy) await atSafePath(path, (safe) => link(safe, join(dirname(safe), copy)));
      await work();
    } catch (error) {
      await this.undoUnfinished();
      throw error;
    }
    await rm(this.#undoPath);
    for (const { path, copy } of undos) if (copy) await this.remove(join(dirname(path), copy));
  }

  /** Puts back the files of a check that failed or never ended. */
  async undoUnfinished(): Promise<void> {
    for (const { path, copy } of (await readJson<Undo[]>(this.#undoPath)) ?? []) {
      if (copy === undefined) await this.remove(path);
      else {
        await atSafePath(path, async (safePath) => {
          await unlessMissing(rename(join(dirname(safePath), copy), safePath));
          // Renaming a link onto another link to the same file leaves both.
          await rm(join(dirname(safePath), copy), { force: true });
        });
      }
    }
    await rm(this.#undoPath, { force: true });
  }

  async check([program = "", ...args]: readonly string[]): Promise<void> {
    const { code, stdout, stderr } = await tryRun([program, ...args], {
      timeoutMs: CHECK_TIMEOUT_MS,
      killSignal: "SIGKILL",
    });
    if (code !== 0) throw new Error(lastLines(stderr || stdout) || `it exited with ${code}`);
  }
}
