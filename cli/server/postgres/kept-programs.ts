// Only the major version of Postgres that wrote a database can open it, and an upgrade of the system may remove that
// version and its libraries. The data folder therefore keeps a copy of everything that is needed to start that server.

import { existsSync } from "node:fs";
import { cp, mkdir, rename, rm, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Sql } from "postgres";
import { digestOf } from "../../../libs/base/digest.js";
import { withLock } from "../../../libs/base/file-lock.js";
import { readJson, replaceFile } from "../../../libs/base/files.js";
import { cacheDir, isRoot } from "../../../libs/base/folders.js";
import { run } from "../../../libs/base/programs.js";
import type { PostgresPrograms } from "./programs.js";

/** The contents of the copy's `contents.json`. */
type KeptProgramsIndex = Readonly<{
  major: string;
  /** The folder that the server was copied from. */
  binDir: string;
  /** A digest that changes whenever the original server's file does. */
  id: string;
}>;

/**
 * The parts of the C library are not copied. They must match the system's loader, and they stay compatible with old
 * programs.
 */
const C_LIBRARY = /^(ld-|lib(c|m|dl|rt|pthread|resolv|util)\.so)/;

function indexPath(keptFolder: string): string {
  return join(keptFolder, "contents.json");
}

async function findSharedLibraries(serverPath: string, { env }: PostgresPrograms): Promise<string[]> {
  const listing = await run(["ldd", serverPath], { env });
  const paths = [...listing.matchAll(/=> (\/.*) \(0x/g)].flatMap(([, path]) => path ?? []);
  return paths.filter((path) => !C_LIBRARY.test(basename(path)));
}

/** Asks a running server where its files are, and lists the ones that it needs in order to start. */
async function findServerFiles(sql: Sql): Promise<Readonly<{ binDir: string; paths: string[] }>> {
  const rows = await sql<{ name: string; setting: string }[]>`select name, setting from pg_config`;
  const folderOf = (settingName: string): string => rows.find(({ name }) => name === settingName)?.setting ?? "";

  const binDir = folderOf("BINDIR");
  // A build that uses the system's time zones has none of its own.
  const timeZones = ["timezonesets", "timezone"].map((name) => join(folderOf("SHAREDIR"), name)).filter(existsSync);
  return { binDir, paths: [join(binDir, "postgres"), join(folderOf("PKGLIBDIR"), "plpgsql.so"), ...timeZones] };
}

/** Copies the server that `sql` is connected to into `keptFolder`, unless the same server is already there. */
export async function keepPrograms(
  keptFolder: string,
  major: string,
  programs: PostgresPrograms,
  sql: Sql,
): Promise<void> {
  const serverPath = join(programs.binDir, "postgres");
  const { size, mtimeMs } = await stat(serverPath);
  const id = digestOf([serverPath, size, mtimeMs]).slice(0, 16);
  const existing = await readJson<KeptProgramsIndex>(indexPath(keptFolder));
  if (existing?.id === id) return;

  const { binDir, paths } = await findServerFiles(sql);
  const draft = `${keptFolder}.draft`;
  await rm(draft, { recursive: true, force: true });
  try {
    const copyOptions = { recursive: true, dereference: true };
    // The server finds its other files relative to its own location, so each file keeps its whole path.
    for (const path of paths) await cp(path, join(draft, "root", path), copyOptions);
    for (const path of await findSharedLibraries(serverPath, programs)) {
      await cp(path, join(draft, "libraries", basename(path)), copyOptions);
    }
    await replaceFile(indexPath(draft), JSON.stringify({ major, binDir, id } satisfies KeptProgramsIndex));

    await rm(keptFolder, { recursive: true, force: true });
    await rename(draft, keptFolder);
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}

async function copyToCache(keptFolder: string, id: string): Promise<string> {
  const parent = join(cacheDir(), "postgres");
  const copy = join(parent, `kept.${id}`);
  await mkdir(parent, { recursive: true });
  await withLock(join(parent, ".lock"), undefined, async () => {
    if (existsSync(copy)) return;

    const draft = `${copy}.draft`;
    // If the kept folder is a link, a copy of the link could lead where the server's account may not go.
    await cp(keptFolder, draft, { recursive: true, dereference: true });
    await run(["chmod", "--recursive", "a+rX", draft]);
    await rename(draft, copy);
  });
  return copy;
}

/** Resolves to the programs in `keptFolder`, if they are of the given major version. */
export async function findKeptPrograms(keptFolder: string, major: string): Promise<PostgresPrograms | undefined> {
  const index = await readJson<KeptProgramsIndex>(indexPath(keptFolder));
  if (index?.major !== major) return undefined;

  // Under root, the server has an account that may not enter the data folder, so it runs from a copy in the cache.
  const folder = isRoot() ? await copyToCache(keptFolder, index.id) : keptFolder;
  return { binDir: join(folder, "root", index.binDir), env: { LD_LIBRARY_PATH: join(folder, "libraries") } };
}
