import type { Repository, UpdateScope } from "../../../../../libs/api/index.js";
import { readText } from "../../../../../libs/base/files.js";
import { type Argv, type Finished, lastLines, type RunOptions, tryRun } from "../../../../../libs/base/programs.js";
import { WaitError } from "../driver.js";
import type { Installed, PackageRequest, ProxyEnvironment } from "./installed-packages.js";
import type { OwnFile } from "./own-files.js";
import type { RefreshOutcome, SourceEntry } from "./package-sources.js";
import type { Solver } from "./package-transaction.js";

/** What the drivers need of apt or dnf. */
export interface PackageManager extends Solver {
  /** Files that change when a package does. */
  readonly databasePaths: readonly string[];
  /** Where a repository's key is put. */
  readonly keyFolder: string;
  installed(): Promise<Installed>;
  setHold(name: string, held: boolean): Promise<void>;
  /** Completes a run that was cut short. */
  finish(proxy: ProxyEnvironment): Promise<void>;
  /** Fetches the package lists. A source that cannot be fetched is not a failure, and is listed in `lastRefresh`. */
  refresh(proxy: ProxyEnvironment): Promise<void>;
  /** This is undefined until this process has fetched the lists. */
  readonly lastRefresh?: RefreshOutcome | undefined;
  /** Lists the available upgrades according to the package lists that the host already has. */
  upgrades(scope: UpdateScope): Promise<PackageRequest[]>;
  /** Returns the file that adds a repository to the host's sources. */
  sourceFile(name: string, repository: Repository, keyPath: string, settings?: SourceEntry["settings"]): OwnFile;
  /** The package with the rest of the running kernel's modules, where a distribution splits them off. */
  readonly extraModules?: PackageRequest;
  /** Returns the package that is needed in order to hold others, if the host lacks it. */
  packageForHolds?(): string | undefined;
  /** For a manager that knows security fixes only from errata: the packages to upgrade in each source that has none. */
  upgradesWithoutErrata?(): Promise<ReadonlyMap<string, readonly string[]>>;
  /** For a manager that keeps copies of keys: replaces its copy with the extended key in this file. */
  replaceImportedKey?(keyPath: string): Promise<void>;
  /** A simulated host has none, because it has no network. */
  readonly remote?: Remote;
}

/**
 * A repository to read. With `settings`, it follows the host's own entry for the repository, and `keyPath` is empty.
 */
export type RepositorySource = Readonly<{
  name: string;
  repository: Repository;
  keyPath: string;
  settings?: SourceEntry["settings"] | undefined;
}>;

/** Reads repositories as the package manager would, and changes nothing on the host. */
export interface Remote {
  readonly format: "deb" | "rpm";
  /** Fetches a URL into a file, with the program and the trusted CAs that the package manager uses. */
  fetch(url: string, path: string, proxy: ProxyEnvironment, timeoutMs: number): Promise<void>;
  /** The versions of each package that `source` has at this moment, or else the host's own repositories. */
  offers(
    names: readonly string[],
    source: RepositorySource | undefined,
    proxy: ProxyEnvironment,
  ): Promise<Map<string, string[]>>;
  /** Whether a file that is not oakum's lists this URL, and a second entry would be refused. */
  isListed(url: string): Promise<boolean>;
  /** Fails unless this source alone can be fetched and verified. */
  trySource?(source: RepositorySource, proxy: ProxyEnvironment): Promise<void>;
  /** Every enabled source of the host, oakum's included. */
  entries?(): Promise<SourceEntry[]>;
  /** The files that list the sources. A path that ends in a slash stands for all that is in the folder. */
  readonly sourcePaths?: readonly string[];
  /** Whether the package manager can use this key file where it lies. Without this, any armoured one will do. */
  canUseKey?(path: string, content: Buffer): Promise<boolean>;
}

/** Downloads can be stopped safely, so they have a deadline. Installing has none. */
export const REFRESH_TIMEOUT_MS = 600_000;
export const KEY_TIMEOUT_MS = 60_000;
export const DOWNLOAD_TIMEOUT_MS = 3_600_000;

/** How apt, dpkg and dnf each say that another process has their lock. */
const LOCKED =
  /Could not get lock|Unable to acquire the dpkg|lock was locked by another process|already locked by|Waiting for process with pid/;

/** Runs a package manager and resolves to its output. If another program has the lock, it throws a WaitError. */
export async function runManager(argv: Argv, options: RunOptions, hint?: RegExp): Promise<string> {
  const { code, stdout, stderr } = await tryRun(argv, options);
  if (code === 0) return stdout;
  throw await managerError(argv[0], { stdout, stderr }, hint);
}

async function describeLockHolder(output: string): Promise<string> {
  const pid = /(?:held by process|with pid|locked by) (\d+)/.exec(output)?.[1];
  if (pid === undefined) return "another process";

  const name = (await readText(`/proc/${pid}/comm`).catch(() => undefined))?.trim();
  return name ? `process ${pid} (${name})` : `process ${pid}`;
}

function hidePasswords(text: string): string {
  return text.replace(/(\/\/[^/\s:@]*):[^/\s]*@/g, "$1:***@");
}

/** Says why a package manager has failed. `hint` matches the lines of its standard output that explain that. */
export async function managerError(
  program: string,
  { stdout, stderr }: Omit<Finished, "code">,
  hint?: RegExp,
): Promise<Error> {
  if (LOCKED.test(stderr)) {
    // While apt waits, it names the holder on standard output.
    const holder = await describeLockHolder(stderr + stdout);
    return new WaitError(`waiting for the package lock, which ${holder} holds`);
  }
  const hints = hint ? stdout.split("\n").filter((line) => hint.test(line)) : [];
  const output = hidePasswords(`${hints.join("\n")}\n${stderr || stdout}`);
  return new Error(`${program}: ${lastLines(output, 8)}`);
}

export function missingVersion(wanted: string, offered: readonly string[]): Error {
  const some = [...new Set(offered)].slice(0, 5);
  const choice = some.length > 0 ? `they have ${some.join(", ")}` : "they have no such package";
  return new Error(`version ${wanted} is not in this host's repositories; ${choice}`);
}
