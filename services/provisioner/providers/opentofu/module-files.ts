// Copies of a module. Each machine keeps one, so that it can be destroyed whatever becomes of the module's folder.
import type { Stats } from "node:fs";
import { mkdir, readdir, readFile, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { messageOf } from "../../../../libs/base/errors.js";

/** A module's files by their relative paths. */
export type ModuleFiles = Readonly<Record<string, Readonly<{ base64: string; isExecutable: boolean }>>>;

export const LOCK_FILE = ".terraform.lock.hcl";
/** The name of the state file, which is beside the copy's folder. */
export const STATE_FILE = "terraform.tfstate";

const MAX_BYTES = 1024 * 1024;
const MAX_ENTRIES = 1_000;
const EXECUTABLE_BITS = 0o111;
const CONFIGURATION_FILE = /^[^/]+\.(tf|tofu)(\.json)?$/;
/** Hidden files, and what a trial by hand leaves behind: states, and values that tofu would load unasked. */
const NOT_COPIED = /^\.|\.tfstate($|\.)|^terraform\.tfvars(\.json)?$|\.auto\.tfvars(\.json)?$/;

/** A backend of the module's own would give all machines one state. Overrides apply in the order of their names. */
const BACKEND_OVERRIDE = {
  name: "~oakum_override.tf.json",
  content: JSON.stringify({ terraform: { backend: { local: { path: `../${STATE_FILE}` } } } }),
};

/** Yields the files and folders that are copied, with links followed. */
async function* walk(root: string, folder = ""): AsyncGenerator<readonly [path: string, stats: Stats]> {
  for (const name of await readdir(join(root, folder))) {
    const path = join(folder, name);
    if (path !== LOCK_FILE && NOT_COPIED.test(name)) continue;
    const stats = await stat(join(root, path));
    yield [path, stats];
    if (stats.isDirectory()) yield* walk(root, path);
  }
}

async function readFiles(root: string): Promise<ModuleFiles> {
  const files: [string, ModuleFiles[string]][] = [];
  let bytes = 0;
  let entries = 0;
  for await (const [path, stats] of walk(root)) {
    entries++;
    if (stats.isFile()) bytes += stats.size;
    if (bytes > MAX_BYTES || entries > MAX_ENTRIES) {
      throw new Error(`it holds more than 1 MiB or ${MAX_ENTRIES} files; keep only the module in it`);
    }
    if (!stats.isFile()) continue;
    const base64 = await readFile(join(root, path), "base64");
    files.push([path, { base64, isExecutable: (stats.mode & EXECUTABLE_BITS) !== 0 }]);
  }
  return Object.fromEntries(files);
}

export async function readModule(folder: string): Promise<ModuleFiles> {
  const files = await readFiles(folder).catch((cause: unknown) => {
    throw new Error(`cannot read the module ${folder} on the provisioner's machine: ${messageOf(cause)}`, { cause });
  });
  if (Object.keys(files).some((path) => CONFIGURATION_FILE.test(path))) return files;
  throw new Error(`the folder ${folder} has no .tf file; correct opentofu.module`);
}

/** Returns the module with this lock file. A module of built-in resources has none, and `lock` is then empty. */
export function withLockFile(files: ModuleFiles, lock: string): ModuleFiles {
  if (lock === "") return files;
  return { ...files, [LOCK_FILE]: { base64: Buffer.from(lock).toString("base64"), isExecutable: false } };
}

export async function writeModule(files: ModuleFiles, folder: string): Promise<void> {
  for (const [path, { base64, isExecutable }] of Object.entries(files)) {
    await mkdir(dirname(join(folder, path)), { recursive: true, mode: 0o700 });
    await writeFile(join(folder, path), base64, { encoding: "base64", mode: isExecutable ? 0o700 : 0o600 });
  }
  await writeFile(join(folder, BACKEND_OVERRIDE.name), BACKEND_OVERRIDE.content);
}
