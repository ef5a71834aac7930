import { constants } from "node:fs";
import { lstat, mkdir, readFile, unlink } from "node:fs/promises";
import { dirname } from "node:path";
import { replaceFile, unlessMissing } from "../../../../libs/base/files.js";
import { tryRun } from "../../../../libs/base/programs.js";
import type { Aspect, FileObservation, FileStore, WantedFile } from "./files.js";

async function accountId(database: "passwd" | "group", name: string): Promise<number | undefined> {
  if (name === "root") return 0;
  if (/^\d+$/.test(name)) return Number(name);
  const { code, stdout } = await tryRun(["getent", database, "--", name]);
  return code === 0 ? Number(stdout.split(":")[2]) : undefined;
}

async function requiredId(database: "passwd" | "group", name: string, otherwise: number): Promise<number> {
  const id = name === "" ? otherwise : await accountId(database, name);
  if (id === undefined) throw new Error(`this host has no ${database === "passwd" ? "user" : "group"} named ${name}`);
  return id;
}

export class Disk implements FileStore {
  async observe(path: string, wanted?: WantedFile): Promise<FileObservation> {
    const stats = await unlessMissing(lstat(path));
    if (stats === undefined) return { type: "missing" };
    if (!stats.isFile()) return { type: stats.isSymbolicLink() ? "link" : "other" };
    if (wanted === undefined) return { type: "file", differs: [] };

    const content = Buffer.from(wanted.content);
    const flag = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
    const differs: Aspect[] = [];
    if (stats.size !== content.length || !content.equals(await readFile(path, { flag }))) differs.push("content");
    if ((stats.mode & 0o7777) !== wanted.mode) differs.push("mode");
    if (wanted.owner && stats.uid !== (await accountId("passwd", wanted.owner))) differs.push("owner");
    if (wanted.group && stats.gid !== (await accountId("group", wanted.group))) differs.push("group");
    return { type: "file", differs };
  }

  async write(path: string, { content, mode, owner, group }: WantedFile): Promise<void> {
    const stats = await unlessMissing(lstat(path));
    const before = stats?.isFile() ? stats : undefined;
    const uid = await requiredId("passwd", owner, before?.uid ?? -1);
    const gid = await requiredId("group", group, before?.gid ?? -1);
    await mkdir(dirname(path), { recursive: true, mode: 0o755 });
    await replaceFile(path, content, mode, (file) => file.chown(uid, gid));
  }

  async remove(path: string): Promise<void> {
    await unlessMissing(unlink(path));
  }
}
