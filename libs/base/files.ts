import { randomBytes } from "node:crypto";
import { type FileHandle, mkdtemp, open, readdir, readFile, rename, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { codeOf } from "./errors.js";

/** Turns "no such file" into undefined, and lets every other failure through. */
export async function unlessMissing<T>(reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** Resolves to a file's text, or to undefined if there is no such file. */
export function readText(path: string): Promise<string | undefined> {
  return unlessMissing(readFile(path, "utf8"));
}

/**
 * Resolves to undefined if there is no such file. The content is not validated, so use it only for oakum's own files.
 */
export async function readJson<T>(path: string): Promise<T | undefined> {
  const text = await readText(path);
  return text === undefined ? undefined : (JSON.parse(text) as T);
}

/** Resolves to the sorted names in a folder. A folder that does not exist counts as empty. */
export async function namesIn(folder: string): Promise<string[]> {
  const names = await unlessMissing(readdir(folder));
  return names?.sort() ?? [];
}

/** Returns an unused, hidden name for something that is made beside the path that it is meant for. */
export function draftName(): string {
  return `.oakum-${randomBytes(6).toString("hex")}`;
}

/**
 * Writes a file atomically: even after a power loss, it has either its old content or the new. `prepare` sees the
 * finished draft before it is renamed into place, and can refuse it by throwing.
 */
export async function replaceFile(
  path: string,
  content: string | Uint8Array,
  mode = 0o600,
  prepare?: (file: FileHandle, draftPath: string) => Promise<void>,
): Promise<void> {
  const draftPath = join(dirname(path), draftName());
  const file = await open(draftPath, "wx", 0o600);
  try {
    await file.writeFile(content);
    await prepare?.(file, draftPath);
    // The mode is set after `prepare`, because a change of owner clears the set-user-id bit.
    await file.chmod(mode);
    await file.sync();
    await rename(draftPath, path);
  } catch (error) {
    await rm(draftPath, { force: true });
    throw error;
  } finally {
    await file.close();
  }

  // The rename survives a power loss only once the folder has been synced.
  const folder = await open(dirname(path), "r");
  await folder.sync().finally(() => folder.close());
}

/** Runs `work` with a private temporary folder, and deletes the folder afterwards. */
export async function withScratch<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "oakum-"));
  return work(folder).finally(() => rm(folder, { recursive: true, force: true }));
}
