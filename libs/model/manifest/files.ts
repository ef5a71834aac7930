import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Readable } from "node:stream";
import { codeOf, messageOf, UsageError } from "../../base/errors.js";
import { MAX_APPLY_BYTES } from "./limits.js";
import type { Source } from "./source.js";

export const isManifestFile = (name: string): boolean => /\.(ya?ml|json)$/i.test(name);

/** Links to files are followed; links to folders are not, as they can form a loop. */
async function manifestsUnder(folder: string): Promise<string[]> {
  const found: string[] = [];
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.name.startsWith(".")) continue;
    if (entry.isDirectory()) found.push(...(await manifestsUnder(join(folder, entry.name))));
    else if (isManifestFile(entry.name)) found.push(join(folder, entry.name));
  }
  return found.sort();
}

async function filesAt(path: string): Promise<string[]> {
  if (path === "-" || !(await stat(path)).isDirectory()) return [path];
  const files = await manifestsUnder(path);
  if (files.length === 0) throw new Error("the folder holds no .yaml, .yml or .json file");
  return files;
}

/** It stops soon after passing that many bytes. */
export async function readAtMost(stream: Readable, bytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let total = 0;
  for await (const chunk of stream as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    total += chunk.length;
    if (total > bytes) break;
  }
  return Buffer.concat(chunks);
}

/** Reads files, folders and `-`. It stops just past the limit of an apply, which readManifest then reports. */
export async function readSources(paths: readonly string[]): Promise<Source[]> {
  const sources = new Map<string, Source>();
  let room = MAX_APPLY_BYTES;
  for (const path of paths) {
    let current = path;
    try {
      for (current of await filesAt(path)) {
        if (room < 0 || sources.has(resolve(current))) continue;
        const bytes = await readAtMost(current === "-" ? process.stdin : createReadStream(current), room);
        room -= bytes.length;
        sources.set(resolve(current), { file: current === "-" ? "<stdin>" : current, bytes });
      }
    } catch (cause) {
      const why = codeOf(cause) === "ENOENT" ? "there is no such file or folder" : messageOf(cause);
      throw new UsageError(`cannot read ${current}: ${why}`, { cause });
    }
  }
  return [...sources.values()];
}
