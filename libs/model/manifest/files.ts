// Reads the files, folders and standard input that `-f` names.
import { createReadStream } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { dirname, join, resolve, sep } from "node:path";
import type { Readable } from "node:stream";
import { codeOf, messageOf, UsageError } from "../../base/errors.js";
import { MAX_APPLY_BYTES, MAX_RESOURCE_BYTES } from "./limits.js";
import type { Source } from "./source.js";

export const isManifestFile = (name: string): boolean => /\.(ya?ml|json)$/i.test(name);

/** Lists the manifests in a folder and below it. Links to folders are not followed, as they can form a loop. */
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

/** Reads a stream to its end, or until it has given more than that many bytes. */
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

async function explainingFailure<T>(path: string, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (cause) {
    const why = codeOf(cause) === "ENOENT" ? "there is no such file or folder" : messageOf(cause);
    throw new UsageError(`cannot read ${path}: ${why}`, { cause });
  }
}

/** A plan prints files, and a pull request can have one made, so no link may lead out of the manifest's folder. */
async function readInFolder(folder: string, relativePath: string): Promise<Buffer> {
  const path = await realpath(join(folder, relativePath));
  if (!path.startsWith(join(await realpath(folder), sep))) throw new Error("a link leads out of the manifest's folder");
  if (!(await stat(path)).isFile()) throw new Error("it is not a regular file");
  return readAtMost(createReadStream(path), MAX_RESOURCE_BYTES);
}

async function readSource(path: string, maxBytes: number): Promise<Source> {
  if (path === "-") return { file: "<stdin>", bytes: await readAtMost(process.stdin, maxBytes) };
  const readBeside = (relativePath: string): Promise<Buffer> =>
    explainingFailure(join(dirname(path), relativePath), () => readInFolder(dirname(path), relativePath));
  return { file: path, bytes: await readAtMost(createReadStream(path), maxBytes), readBeside };
}

/**
 * Reads files, folders and `-`, and each file only once. It stops just past the size limit of an apply, which
 * `readManifest` then reports.
 */
export async function readSources(paths: readonly string[]): Promise<Source[]> {
  const sources = new Map<string, Source>();
  let bytesLeft = MAX_APPLY_BYTES;
  for (const path of paths) {
    for (const file of await explainingFailure(path, () => filesAt(path))) {
      if (bytesLeft < 0 || sources.has(resolve(file))) continue;
      const source = await explainingFailure(file, () => readSource(file, bytesLeft));
      bytesLeft -= source.bytes.length;
      sources.set(resolve(file), source);
    }
  }
  return [...sources.values()];
}
