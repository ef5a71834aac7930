import { existsSync } from "node:fs";
import { mkdir, realpath, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { messageOf } from "../../../libs/base/errors.js";
import { withLock } from "../../../libs/base/file-lock.js";
import { namesIn } from "../../../libs/base/files.js";
import { cacheDir } from "../../../libs/base/folders.js";
import { findProgram, isExecutable, run } from "../../../libs/base/programs.js";
import { fetchPrivateLists } from "../../../libs/debian/package-lists.js";

export type PostgresPrograms = Readonly<{ binDir: string; env: Readonly<Record<string, string>> }>;

const OLDEST_MAJOR = 14;

async function binDirsUnder(root: string): Promise<string[]> {
  const parent = join(root, "usr/lib/postgresql");
  const newestFirst = (await namesIn(parent)).sort((a, b) => Number(b) - Number(a));
  return newestFirst.map((major) => join(parent, major, "bin"));
}

async function unpackedPrograms(root: string): Promise<PostgresPrograms[]> {
  const libraries: string[] = [];
  for (const parent of [join(root, "usr/lib"), join(root, "lib")]) {
    libraries.push(...(await namesIn(parent)).filter((name) => name.includes("-linux-")).map((n) => join(parent, n)));
  }
  return (await binDirsUnder(root)).map((binDir) => ({ binDir, env: { LD_LIBRARY_PATH: libraries.join(":") } }));
}

async function installedPrograms(): Promise<PostgresPrograms[]> {
  const onPath = findProgram("initdb");
  const binDirs = [...(await binDirsUnder("/")), ...(onPath ? [dirname(await realpath(onPath))] : [])];
  return binDirs.map((binDir) => ({ binDir, env: {} }));
}

export async function majorOf({ binDir, env }: PostgresPrograms): Promise<string> {
  return /\) (\d+)/.exec(await run([join(binDir, "postgres"), "--version"], { env }))?.[1] ?? "";
}

async function firstUsable(
  candidates: readonly PostgresPrograms[],
  major: string | undefined,
): Promise<PostgresPrograms | undefined> {
  for (const candidate of candidates) {
    if (!isExecutable(join(candidate.binDir, "postgres"))) continue;
    // An upgrade of the system can leave a server behind whose libraries are gone.
    const found = await majorOf(candidate).catch(() => "");
    if (major === undefined ? Number(found) >= OLDEST_MAJOR : found === major) return candidate;
  }
  return undefined;
}

/** Unpacks Debian's server, and the libraries it lacks here, without installing anything. */
export async function unpackDebianPostgres(root: string, major: string | undefined): Promise<PostgresPrograms[]> {
  const apt = ["apt-get", ...(await fetchPrivateLists())] as const;
  const depends = await run(["apt-cache", ...apt.slice(1), "depends", "postgresql"]);
  const server = major ? `postgresql-${major}` : (/postgresql-\d+/.exec(depends)?.[0] ?? "postgresql");
  const simulation = await run([...apt, "install", "--simulate", "--no-install-recommends", server]);
  const libraries = [...simulation.matchAll(/^Inst (lib\S+) \(/gm)]
    .flatMap((match) => match[1] ?? [])
    // These serve only the query compiler and Debian's wrapper scripts, and are most of the download.
    .filter((name) => !/llvm|z3|perl/.test(name));

  const draft = `${root}.draft`;
  await rm(draft, { recursive: true, force: true });
  await mkdir(draft, { recursive: true });
  await run([...apt, "download", server, ...libraries], { cwd: draft });
  for (const archive of await namesIn(draft)) {
    await run(["dpkg", "--extract", join(draft, archive), draft]);
    await rm(join(draft, archive));
  }
  await rename(draft, root);
  return unpackedPrograms(root);
}

/** Of the given major version, or else the newest. */
export async function findInstalledPostgres(major: string | undefined): Promise<PostgresPrograms | undefined> {
  return firstUsable(await installedPrograms(), major);
}

/** Finds Postgres, of the given major version if the data already has one, and fetches Debian's if there is none. */
export async function findPostgres(
  major: string | undefined,
  say: (message: string) => void,
): Promise<PostgresPrograms> {
  const installed = await findInstalledPostgres(major);
  if (installed) return installed;

  const wanted = major ? `Postgres ${major}, which wrote this data folder,` : `Postgres ${OLDEST_MAJOR} or later`;
  const missing = (command: string, cause = ""): Error =>
    new Error(`${wanted} is not installed${cause}; run \`${command}\`, or pass --database-url`);
  if (process.platform === "darwin") throw missing(`brew install postgresql${major ? `@${major}` : ""}`);
  if (!findProgram("apt-get")) throw missing("sudo dnf install postgresql-server");

  const aptCommand = `sudo apt-get install postgresql${major ? `-${major}` : ""}`;
  const parent = join(cacheDir(), "postgres");
  try {
    await mkdir(parent, { recursive: true });
    return await withLock(join(parent, ".lock"), undefined, async () => {
      const roots = (await namesIn(parent)).filter((name) => !name.includes(".")).map((name) => join(parent, name));
      const cached = await firstUsable((await Promise.all(roots.map(unpackedPrograms))).flat(), major);
      if (cached) return cached;
      const root = join(parent, major ?? "default");
      if (existsSync(root)) await rm(root, { recursive: true });
      say(`Postgres is not installed; unpacking Debian's into ${root}`);
      const fetched = await firstUsable(await unpackDebianPostgres(root, major), major);
      if (fetched === undefined) throw new Error("the package holds no suitable server");
      return fetched;
    });
  } catch (error) {
    throw missing(aptCommand, `, and fetching it failed (${messageOf(error)})`);
  }
}
