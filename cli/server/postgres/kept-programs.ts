// Only the major version of Postgres that wrote a database can open it, and an upgrade of the system may remove that
// version and its libraries. So the data folder keeps a copy of what it takes to start that server.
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

/** `binDir` is where the server was copied from, and `id` changes when that server does. */
type Contents = Readonly<{ major: string; binDir: string; id: string }>;

/** These belong with the system's loader, and stay compatible with old programs. */
const C_LIBRARY = /^(ld-|lib(c|m|dl|rt|pthread|resolv|util)\.so)/;

const contentsPath = (kept: string): string => join(kept, "contents.json");

async function librariesOf(server: string, { env }: PostgresPrograms): Promise<string[]> {
  const paths = [...(await run(["ldd", server], { env })).matchAll(/=> (\/.*) \(0x/g)].flatMap(
    ([, path]) => path ?? [],
  );
  return paths.filter((path) => !C_LIBRARY.test(basename(path)));
}

/** Copies the server that `sql` is connected to into `kept`, unless it is there already. */
export async function keepPrograms(kept: string, major: string, programs: PostgresPrograms, sql: Sql): Promise<void> {
  const server = join(programs.binDir, "postgres");
  const { size, mtimeMs } = await stat(server);
  const id = digestOf([server, size, mtimeMs]).slice(0, 16);
  if ((await readJson<Contents>(contentsPath(kept)))?.id === id) return;

  const rows = await sql<{ name: string; setting: string }[]>`select name, setting from pg_config`;
  const folderOf = (wanted: string): string => rows.find(({ name }) => name === wanted)?.setting ?? "";
  const binDir = folderOf("BINDIR");
  const needed = [join(binDir, "postgres"), join(folderOf("PKGLIBDIR"), "plpgsql.so")];
  // A build that uses the system's time zones has none of its own.
  const timeZones = ["timezonesets", "timezone"].map((name) => join(folderOf("SHAREDIR"), name)).filter(existsSync);

  const draft = `${kept}.draft`;
  await rm(draft, { recursive: true, force: true });
  try {
    const options = { recursive: true, dereference: true };
    // The server finds its other files by where they lie from it, so each keeps its whole path.
    for (const path of [...needed, ...timeZones]) await cp(path, join(draft, "root", path), options);
    for (const path of await librariesOf(server, programs))
      await cp(path, join(draft, "libraries", basename(path)), options);
    await replaceFile(contentsPath(draft), JSON.stringify({ major, binDir, id }));
    await rm(kept, { recursive: true, force: true });
    await rename(draft, kept);
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}

/** Under root the server has an account that may not enter the data folder, so it runs from the cache. */
async function copyToCache(kept: string, id: string): Promise<string> {
  const parent = join(cacheDir(), "postgres");
  const copy = join(parent, `kept.${id}`);
  await mkdir(parent, { recursive: true });
  await withLock(join(parent, ".lock"), undefined, async () => {
    if (existsSync(copy)) return;
    const draft = `${copy}.draft`;
    await cp(kept, draft, { recursive: true });
    await run(["chmod", "--recursive", "a+rX", draft]);
    await rename(draft, copy);
  });
  return copy;
}

/** The copy in `kept`, if it is of that major version. */
export async function findKeptPrograms(kept: string, major: string): Promise<PostgresPrograms | undefined> {
  const contents = await readJson<Contents>(contentsPath(kept));
  if (contents?.major !== major) return undefined;
  const folder = isRoot() ? await copyToCache(kept, contents.id) : kept;
  return { binDir: join(folder, "root", contents.binDir), env: { LD_LIBRARY_PATH: join(folder, "libraries") } };
}
