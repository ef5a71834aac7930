// Collects the files that oakum needs at run time, from a checkout or from wherever npm has installed it.
import { existsSync } from "node:fs";
import { readdir, readFile, realpath, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { unlessMissing } from "../base/files.js";

type Manifest = Readonly<{
  name: string;
  files?: readonly string[];
  dependencies?: Readonly<Record<string, string>>;
  optionalDependencies?: Readonly<Record<string, string>>;
  peerDependencies?: Readonly<Record<string, string>>;
  peerDependenciesMeta?: Readonly<Record<string, Readonly<{ optional?: boolean }>>>;
}>;

/** Tests, types and source maps, which are half of the libraries' size and which nothing loads. */
const UNNEEDED_FILE = /\.(test\.js|d\.[cm]?ts|map)$/;

async function readManifest(folder: string): Promise<Manifest> {
  return JSON.parse(await readFile(join(folder, "package.json"), "utf8")) as Manifest;
}

/** Lists the places in which Node looks for a library that code in `folder` imports, nearest first. */
function lookupPaths(folder: string, library: string): string[] {
  const here = join(folder, "node_modules", library);
  return dirname(folder) === folder ? [here] : [here, ...lookupPaths(dirname(folder), library)];
}

/** Resolves to the folders of the libraries that a package imports, by their names. */
async function findDependencies(folder: string): Promise<Map<string, string>> {
  const manifest = await readManifest(folder);
  const { dependencies = {}, optionalDependencies = {}, peerDependencies = {}, peerDependenciesMeta = {} } = manifest;
  const peers = Object.keys(peerDependencies).filter((name) => !peerDependenciesMeta[name]?.optional);

  const found = new Map<string, string>();
  for (const name of [...Object.keys({ ...dependencies, ...optionalDependencies }), ...peers]) {
    const path = lookupPaths(folder, name).find((candidate) => existsSync(join(candidate, "package.json")));
    if (path !== undefined) found.set(name, await realpath(path));
    else if (name in dependencies && !(name in optionalDependencies))
      throw new Error(`${manifest.name} needs the library ${name}, which is not installed; install oakum again`);
  }
  return found;
}

/**
 * Chooses a folder below `/` for each library that the package at `root` needs, and resolves to the source of each
 * folder. A library goes to the top, unless its user would find another version of it there.
 */
async function placeLibraries(root: string): Promise<Map<string, string>> {
  const sources = new Map([["/", root]]);
  // A Map's iterator also visits the entries that are added meanwhile.
  for (const [folder, source] of sources) {
    for (const [name, wanted] of await findDependencies(source)) {
      const visible = lookupPaths(folder, name).find((path) => sources.has(path));
      if (visible === undefined) sources.set(join("/node_modules", name), wanted);
      else if (sources.get(visible) !== wanted) sources.set(join(folder, "node_modules", name), wanted);
    }
  }
  sources.delete("/");
  return sources;
}

/** Lists the files at or below a path, relative to `root`. It leaves out the libraries that are installed there. */
async function listFiles(root: string, path: string): Promise<string[]> {
  const stats = await unlessMissing(stat(join(root, path)));
  if (!stats?.isDirectory()) return stats && !UNNEEDED_FILE.test(path) ? [path] : [];

  const files: string[] = [];
  for (const name of await readdir(join(root, path))) {
    const child = join(path, name);
    if (child !== "node_modules") files.push(...(await listFiles(root, child)));
  }
  return files;
}

/** Resolves to the source of each file that the package at `root` needs, by the path that it gets in `destination`. */
export async function collectRuntimeFiles(root: string, destination: string): Promise<Map<string, string>> {
  const copies = new Map<string, string>();
  async function add(source: string, folder: string, path: string): Promise<void> {
    for (const file of await listFiles(source, path)) copies.set(join(destination, folder, file), join(source, file));
  }

  const { files = [] } = await readManifest(root);
  const published = files.filter((pattern) => !pattern.startsWith("!"));
  for (const path of ["package.json", "LICENSE", ...published]) await add(root, "/", path);
  for (const [folder, source] of await placeLibraries(await realpath(root))) await add(source, folder, ".");
  return copies;
}
