// Puts a node's files back as they were, also after a crash.
import { chown, readFile, rm, stat } from "node:fs/promises";
import { readJson, replaceFile, unlessMissing } from "../../../../../libs/base/files.js";
import type { NodePlaces } from "../clients/places.js";
import { notePaths, writeNote } from "./node-notes.js";

/** Without `was`, there was no such file. `content` is in base64. */
type Kept = Readonly<{ path: string; was?: Readonly<{ content: string; mode: number; uid: number; gid: number }> }>;

async function look(path: string): Promise<Kept> {
  const stats = await unlessMissing(stat(path));
  if (!stats?.isFile()) return { path };
  const { mode, uid, gid } = stats;
  return { path, was: { content: await readFile(path, "base64"), mode: mode & 0o7777, uid, gid } };
}

export async function keepFiles(places: NodePlaces, paths: readonly string[]): Promise<void> {
  await writeNote(places, notePaths(places).undo, JSON.stringify(await Promise.all(paths.map(look))));
}

async function differing(places: NodePlaces): Promise<Kept[]> {
  const kept = (await readJson<Kept[]>(notePaths(places).undo)) ?? [];
  const now = await Promise.all(kept.map(({ path }) => look(path)));
  return kept.filter(({ was }, at) => was?.content !== now[at]?.was?.content);
}

export const changedFiles = async (places: NodePlaces): Promise<string[]> =>
  (await differing(places)).map(({ path }) => path);

/** Resolves to the paths that it has put back. */
export async function putFilesBack(places: NodePlaces): Promise<string[]> {
  const changed = await differing(places);
  for (const { path, was } of changed) {
    if (was === undefined) await rm(path, { force: true });
    else
      await replaceFile(path, Buffer.from(was.content, "base64"), was.mode, (_, draft) =>
        chown(draft, was.uid, was.gid),
      );
  }
  return changed.map(({ path }) => path);
}

export const dropKeptFiles = (places: NodePlaces): Promise<void> => rm(notePaths(places).undo, { force: true });
