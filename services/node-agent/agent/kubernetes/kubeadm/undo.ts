// Saves a node's files before a change, so that they can be restored even after a crash.
import { chown, readFile, rm, stat } from "node:fs/promises";
import { readJson, replaceFile, unlessMissing } from "../../../../../libs/base/files.js";
import type { NodePlaces } from "../clients/places.js";
import { notePaths, writeNote } from "./node-notes.js";

/** A file as it was saved. Without `was`, the file did not exist. `content` is in base64. */
type UndoEntry = Readonly<{
  path: string;
  was?: Readonly<{ content: string; mode: number; uid: number; gid: number }>;
}>;

async function readState(path: string): Promise<UndoEntry> {
  const stats = await unlessMissing(stat(path));
  if (!stats?.isFile()) return { path };
  const { mode, uid, gid } = stats;
  return { path, was: { content: await readFile(path, "base64"), mode: mode & 0o7777, uid, gid } };
}

export async function saveFiles(places: NodePlaces, paths: readonly string[]): Promise<void> {
  const saved = await Promise.all(paths.map(readState));
  await writeNote(places, notePaths(places).undo, JSON.stringify(saved));
}

async function findChanged(places: NodePlaces): Promise<UndoEntry[]> {
  const saved = (await readJson<UndoEntry[]>(notePaths(places).undo)) ?? [];
  const current = await Promise.all(saved.map(({ path }) => readState(path)));
  return saved.filter(({ was }, index) => was?.content !== current[index]?.was?.content);
}

/** Resolves to the paths of the saved files whose content has changed since. */
export const changedFiles = async (places: NodePlaces): Promise<string[]> =>
  (await findChanged(places)).map(({ path }) => path);

/** Restores the saved files that have changed, and resolves to their paths. */
export async function restoreFiles(places: NodePlaces): Promise<string[]> {
  const changed = await findChanged(places);
  for (const { path, was } of changed) {
    if (was === undefined) {
      await rm(path, { force: true });
    } else {
      const content = Buffer.from(was.content, "base64");
      await replaceFile(path, content, was.mode, (_, draft) => chown(draft, was.uid, was.gid));
    }
  }
  return changed.map(({ path }) => path);
}

export const dropSavedFiles = (places: NodePlaces): Promise<void> => rm(notePaths(places).undo, { force: true });
