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

export function readText(path: string): Promise<string | undefined> {
  return unlessMissing(readFile(path, "utf8"));
}

/** For files that oakum wrote itself. */
export async function readJson<T>(path: string): Promise<T | undefined> {
  const text = await readText(path);
  return text === undefined ? undefined : (JSON.parse(text) as T);
}

export async function namesIn(folder: string): Promise<string[]> {
  return ((await unlessMissing(readdir(folder))) ?? []).sort();
}

/**
 * Leaves the old content or the new, never a part, even after a power loss.
 * `prepare` sees the finished file before it takes the name, and can refuse it by throwing.
 */
export async function replaceFile(
  path: string,
  content: string | Uint8Array,
  mode = 0o600,
  prepare?: (file: FileHandle, draftPath: string) => Promise<void>,
): Promise<void> {
  const draftPath = join(dirname(path), `.oakum-${randomBytes(6).toString("hex")}`);
  const file = await open(draftPath, "wx", 0o600);
  try {
    await file.writeFile(content);
    await prepare?.(file, draftPath);
    // After `prepare`, because a change of owner clears the set-user-id bit.
    await file.chmod(mode);
    await file.sync();
    await rename(draftPath, path);
  } catch (error) {
    await rm(draftPath, { force: true });
    throw error;
  } finally {
    await file.close();
  }
  const folder = await open(dirname(path), "r");
  await folder.sync().finally(() => folder.close());
}

/** A private folder that goes when the work ends. */
export async function withScratch<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "oakum-"));
  return work(folder).finally(() => rm(folder, { recursive: true, force: true }));
}
