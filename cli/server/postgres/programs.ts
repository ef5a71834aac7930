// Finds the programs for the embedded Postgres: an installed server, or else Debian's, unpacked into the cache.

import { existsSync } from "node:fs";
import { mkdir, realpath, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { messageOf } from "../../../libs/base/errors.js";
import { withLock } from "../../../libs/base/file-lock.js";
import { namesIn } from "../../../libs/base/files.js";
import { cacheDir } from "../../../libs/base/folders.js";
import { findProgram, isExecutable, run } from "../../../libs/base/programs.js";
import { fetchPrivateLists } from "../../../libs/debian/package-lists.js";

/** The folder of one server's programs, and the environment variables that they need. */
export type PostgresPrograms = Readonly<{ binDir: string; env: Readonly<Record<string, string>> }>;

/** Shows the user a message about the embedded database. */
export type NotifyUser = (message: string) => void;

const OLDEST_SUPPORTED_MAJOR = 14;

/** These libraries serve only the query compiler and Debian's wrapper scripts, yet they are most of the download. */
const UNNEEDED_LIBRARIES = /llvm|z3|perl/;

/** Lists the folders in which Debian's packages put Postgres, newest version first. */
async function debianBinDirs(root: string): Promise<string[]> {
  const parent = join(root, "usr/lib/postgresql");
  const majors = (await namesIn(parent)).sort((a, b) => Number(b) - Number(a));
  return majors.map((major) => join(parent, major, "bin"));
}

async function listUnpackedPrograms(root: string): Promise<PostgresPrograms[]> {
  const libraryFolders: string[] = [];
  for (const parent of [join(root, "usr/lib"), join(root, "lib")]) {
    // The libraries are in a folder that is named for the architecture, such as x86_64-linux-gnu.
    const names = (await namesIn(parent)).filter((name) => name.includes("-linux-"));
    libraryFolders.push(...names.map((name) => join(parent, name)));
  }

  const env = { LD_LIBRARY_PATH: libraryFolders.join(":") };
  return (await debianBinDirs(root)).map((binDir) => ({ binDir, env }));
}

async function listInstalledPrograms(): Promise<PostgresPrograms[]> {
  const binDirs = await debianBinDirs("/");
  const initdbOnPath = findProgram("initdb");
  if (initdbOnPath) binDirs.push(dirname(await realpath(initdbOnPath)));
  return binDirs.map((binDir) => ({ binDir, env: {} }));
}

/** Runs a server's program to find its major version. */
export async function majorOf({ binDir, env }: PostgresPrograms): Promise<string> {
  // The output looks like "postgres (PostgreSQL) 15.8".
  const output = await run([join(binDir, "postgres"), "--version"], { env });
  return /\) (\d+)/.exec(output)?.[1] ?? "";
}

/** Finds the first candidate that runs and has the wanted major version, or any supported one if none is wanted. */
async function findUsable(
  candidates: readonly PostgresPrograms[],
  wantedMajor: string | undefined,
): Promise<PostgresPrograms | undefined> {
  for (const candidate of candidates) {
    if (!isExecutable(join(candidate.binDir, "postgres"))) continue;

    // An upgrade of the system can leave a server behind whose libraries are gone.
    const major = await majorOf(candidate).catch(() => "");
    const isSuitable = wantedMajor === undefined ? Number(major) >= OLDEST_SUPPORTED_MAJOR : major === wantedMajor;
    if (isSuitable) return candidate;
  }
  return undefined;
}

/** Lists the server's package, and the packages of the libraries that it needs and this machine lacks. */
async function choosePackages(aptOptions: readonly string[], major: string | undefined): Promise<string[]> {
  const dependencies = await run(["apt-cache", ...aptOptions, "depends", "postgresql"]);
  const defaultServer = /postgresql-\d+/.exec(dependencies)?.[0] ?? "postgresql";
  const server = major ? `postgresql-${major}` : defaultServer;

  const simulation = await run(["apt-get", ...aptOptions, "install", "--simulate", "--no-install-recommends", server]);
  const libraries = [...simulation.matchAll(/^Inst (lib\S+) \(/gm)].flatMap(([, name]) => name ?? []);
  return [server, ...libraries.filter((name) => !UNNEEDED_LIBRARIES.test(name))];
}

/** Downloads Debian's server and unpacks it into `root`, without installing anything. */
export async function unpackDebianPostgres(root: string, major: string | undefined): Promise<PostgresPrograms[]> {
  const aptOptions = await fetchPrivateLists();
  const packages = await choosePackages(aptOptions, major);

  const draft = `${root}.draft`;
  await rm(draft, { recursive: true, force: true });
  await mkdir(draft, { recursive: true });
  await run(["apt-get", ...aptOptions, "download", ...packages], { cwd: draft });
  for (const archive of await namesIn(draft)) {
    await run(["dpkg", "--extract", join(draft, archive), draft]);
    await rm(join(draft, archive));
  }

  await rename(draft, root);
  return listUnpackedPrograms(root);
}

/** Finds an installed Postgres of the given major version, or the newest if no version is given. */
export async function findInstalledPostgres(major: string | undefined): Promise<PostgresPrograms | undefined> {
  return findUsable(await listInstalledPrograms(), major);
}

/** Finds a server that was unpacked into the cache earlier, or unpacks one. The caller must hold the cache's lock. */
async function findOrUnpackInCache(
  cache: string,
  major: string | undefined,
  notify: NotifyUser,
): Promise<PostgresPrograms> {
  // Names with a dot are the lock, drafts, and the copies that `kept-programs.ts` makes.
  const names = (await namesIn(cache)).filter((name) => !name.includes("."));
  const unpacked = await Promise.all(names.map((name) => listUnpackedPrograms(join(cache, name))));
  const cached = await findUsable(unpacked.flat(), major);
  if (cached) return cached;

  const root = join(cache, major ?? "default");
  if (existsSync(root)) await rm(root, { recursive: true });
  notify(`Postgres is not installed; unpacking Debian's into ${root}`);
  const fetched = await findUsable(await unpackDebianPostgres(root, major), major);
  if (fetched === undefined) throw new Error("the package holds no suitable server");
  return fetched;
}

function notInstalledError(major: string | undefined, installCommand: string, detail = ""): Error {
  const wanted = major
    ? `Postgres ${major}, which wrote this data folder,`
    : `Postgres ${OLDEST_SUPPORTED_MAJOR} or later`;
  return new Error(`${wanted} is not installed${detail}; run \`${installCommand}\`, or pass --database-url`);
}

/**
 * Finds Postgres, and fetches Debian's if none is installed. `major` is the version that wrote the data, if there is
 * data.
 */
export async function findPostgres(major: string | undefined, notify: NotifyUser): Promise<PostgresPrograms> {
  const installed = await findInstalledPostgres(major);
  if (installed) return installed;

  if (process.platform === "darwin") {
    throw notInstalledError(major, major ? `brew install postgresql@${major}` : "brew install postgresql");
  }
  if (!findProgram("apt-get")) throw notInstalledError(major, "sudo dnf install postgresql-server");

  const cache = join(cacheDir(), "postgres");
  try {
    await mkdir(cache, { recursive: true });
    return await withLock(join(cache, ".lock"), undefined, () => findOrUnpackInCache(cache, major, notify));
  } catch (error) {
    const aptPackage = major ? `postgresql-${major}` : "postgresql";
    throw notInstalledError(
      major,
      `sudo apt-get install ${aptPackage}`,
      `, and fetching it failed (${messageOf(error)})`,
    );
  }
}
