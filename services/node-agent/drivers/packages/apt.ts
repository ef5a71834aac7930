import { chmod, mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Repository, UpdateScope } from "../../../../libs/api/index.js";
import { namesIn, readText, withScratch } from "../../../../libs/base/files.js";
import { type Argv, run } from "../../../../libs/base/programs.js";
import { WaitError } from "../driver.js";
import { OWN_FILE_HEADER, type OwnFile } from "../files/own-files.js";
import {
  DOWNLOAD_TIMEOUT_MS,
  type Environment,
  type InstallApproval,
  type InstalledPackage,
  KEY_TIMEOUT_MS,
  missingVersion,
  type PackageManager,
  type PackageRequest,
  REFRESH_TIMEOUT_MS,
  type Remote,
  runManager,
} from "./manager.js";
import { compareVersions, satisfies } from "./versions.js";

const UNATTENDED = { DEBIAN_FRONTEND: "noninteractive", APT_LISTCHANGES_FRONTEND: "none", NEEDRESTART_MODE: "l" };
const KEEP_CONFIG_FILES = ["--force-confdef", "--force-confold"];
const APT_OPTIONS = [
  "--quiet",
  "--yes",
  "-oDPkg::Lock::Timeout=2",
  "-oDpkg::Use-Pty=0",
  // apt 2.6 can hang for good in its own delayed retries. The agent retries anyway.
  "-oAcquire::Retries=0",
  // Otherwise a name that matches no package is tried as a regular expression.
  "-oAPT::Cmd::Pattern-Only=true",
  ...KEEP_CONFIG_FILES.map((option) => `-oDpkg::Options::=${option}`),
];
const SOURCES = "/etc/apt/sources.list.d";
const LISTS_STAY_FRESH_MS = 60_000;
/** apt prints the unmet dependencies, and dpkg the failing script's name, on standard output. */
const HINT = /Depends:|Conflicts:|Breaks:|^dpkg: error/;

const QUERY_FORMAT = ["Package", "db:Status-Abbrev", "Version"].map((field) => `\${${field}}`).join("\t");

type DpkgPackage = InstalledPackage & Readonly<{ halfUnpacked: boolean }>;

export function parseInstalled(output: string): Map<string, DpkgPackage> {
  const installed = new Map<string, DpkgPackage>();
  for (const line of output.split("\n")) {
    const [name, status, version] = line.split("\t");
    const [selection, state, error] = status ?? "";
    // `n` is not installed, and `c` is removed with its configuration left.
    if (!name || !version || state === undefined || "nc".includes(state)) continue;
    const halfUnpacked = state === "H" || error === "R";
    installed.set(name, { version, held: selection === "h", broken: state !== "i" || halfUnpacked, halfUnpacked });
  }
  return installed;
}

/** Reads `apt list --upgradable --all-versions`. A security fix counts even when a later version has come since. */
export function parseUpgrades(output: string, scope: UpdateScope): PackageRequest[] {
  return output.split("\n\n").flatMap((paragraph) => {
    const rows = [...paragraph.matchAll(/^([^/\s]+)\/(\S+) (\S+) \S+(?: \[upgradable from: (\S+)\])?/gm)];
    const candidate = rows.findIndex(([, , , , from]) => from);
    const from = rows[candidate]?.[4] ?? "";
    const [, name, , version] =
      rows.slice(candidate).find(([, , suites = ""]) => scope === UpdateScope.ALL || suites.includes("security")) ?? [];
    return candidate >= 0 && name && version && compareVersions(version, from) > 0 ? [{ name, version }] : [];
  });
}

/** Reads `apt-get --simulate`, which gives the present version in square brackets for a package that has one. */
export function parseReplaced(output: string): string[] {
  return [...output.matchAll(/^Inst ([^\s:]+)\S* \[/gm)].map(([, name = ""]) => name);
}

async function unattended(argv: Argv, proxy: Environment = {}, timeoutMs = 0): Promise<void> {
  await runManager(argv, { env: { ...UNATTENDED, ...proxy }, timeoutMs }, HINT);
}

async function aptInstall(words: readonly string[], proxy: Environment): Promise<void> {
  const install = ["install", ...APT_OPTIONS, "--no-remove", ...words];
  await unattended(["apt-get", "--download-only", ...install], proxy, DOWNLOAD_TIMEOUT_MS);
  await unattended(["apt-get", ...install], proxy);
}

/** Highest first, in dpkg's order. */
async function versionsOf(name: string, options: readonly string[] = []): Promise<string[]> {
  const rows = (await run(["apt-cache", "-oAPT::Cmd::Pattern-Only=true", ...options, "madison", "--", name])).split(
    "\n",
  );
  return rows.filter((row) => row.endsWith("Packages")).map((row) => row.split("|")[1]?.trim() ?? "");
}

async function resolveVersion(name: string, wanted: string): Promise<string> {
  const offered = await versionsOf(name);
  const found = offered.find((version) => satisfies(version, wanted));
  if (found) return found;
  throw missingVersion(wanted, offered);
}

async function targetsOf(requests: readonly PackageRequest[]): Promise<string[]> {
  const targets: string[] = [];
  for (const { name, version } of requests) {
    targets.push(version ? `${name}=${await resolveVersion(name, version)}` : name);
  }
  return targets;
}

async function othersReplacedBy(words: readonly string[], requests: readonly PackageRequest[]): Promise<string[]> {
  const output = await runManager(
    ["apt-get", "--simulate", "install", ...APT_OPTIONS, "--no-remove", ...words],
    {},
    HINT,
  );
  return parseReplaced(output).filter((name) => !requests.some((request) => request.name === name));
}

/** apt refuses all work while dpkg's journal has entries. */
async function replayJournal(): Promise<void> {
  if ((await namesIn("/var/lib/dpkg/updates")).length === 0) return;
  await unattended(["dpkg", ...KEEP_CONFIG_FILES, "--configure", "--pending"]).catch((error: unknown) => {
    // What this cannot configure, the install that follows unpacks again or reports.
    if (error instanceof WaitError) throw error;
  });
}

function sourceFile(name: string, { url, suite, components }: Repository, keyPath: string): OwnFile {
  const fields = {
    Types: "deb",
    URIs: url,
    Suites: suite || "./",
    Components: components.join(" "),
    "Signed-By": keyPath,
  };
  const lines = Object.entries(fields).flatMap(([field, value]) => (value ? `${field}: ${value}\n` : []));
  return { path: `${SOURCES}/oakum-${name}.sources`, content: OWN_FILE_HEADER + lines.join("") };
}

const remote: Remote = {
  format: "deb",
  download: (url, proxy) =>
    withScratch(async (folder) => {
      const [path, options] = [join(folder, "file"), ["-oAPT::Sandbox::User=root", "-oAcquire::Retries=0"]];
      await unattended(["/usr/lib/apt/apt-helper", ...options, "download-file", url, path], proxy, KEY_TIMEOUT_MS);
      return readFile(path);
    }),
  offers: (names, source, proxy) =>
    withScratch(async (folder) => {
      // apt fetches and verifies as a user of its own.
      await chmod(folder, 0o755);
      await mkdir(join(folder, "lists/partial"), { recursive: true });
      const options = [`-oDir::State::Lists=${folder}/lists`, "-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache="];
      if (source) {
        await writeFile(
          join(folder, "only.sources"),
          sourceFile(source.name, source.repository, source.keyPath).content,
        );
        options.push("-oDir::Etc::SourceList=/dev/null", `-oDir::Etc::SourceParts=${folder}`);
      }
      await unattended(["apt-get", ...APT_OPTIONS, ...options, "--error-on=any", "update"], proxy, REFRESH_TIMEOUT_MS);
      const offers = new Map<string, string[]>();
      for (const name of names) offers.set(name, await versionsOf(name, options));
      return offers;
    }),
  async isListed(url) {
    const theirs = (await namesIn(SOURCES)).filter((name) => /^(?!oakum-).*\.(list|sources)$/.test(name));
    const bare = (word: string): string => word.replace(/\/$/, "");
    for (const path of ["/etc/apt/sources.list", ...theirs.map((name) => join(SOURCES, name))]) {
      const entries = ((await readText(path)) ?? "").replace(/#.*/g, "").split("\n\n");
      const words = entries.flatMap((entry) => (/^Enabled: *no/im.test(entry) ? [] : entry.split(/\s+/)));
      if (words.map(bare).includes(bare(url))) return true;
    }
    return false;
  },
};

export class Apt implements PackageManager {
  readonly sourceFile = sourceFile;
  readonly remote = remote;
  readonly databasePaths = ["/var/lib/dpkg/status"];
  readonly keyFolder = "/etc/apt/keyrings";
  #refreshedAtMs = Number.NEGATIVE_INFINITY;

  async installed(): Promise<Map<string, DpkgPackage>> {
    return parseInstalled(await run(["dpkg-query", "--show", `--showformat=${QUERY_FORMAT}\n`]));
  }

  async install(requests: readonly PackageRequest[], proxy: Environment, approve?: InstallApproval): Promise<void> {
    await replayJournal();
    const installed = await this.installed();
    if (performance.now() - this.#refreshedAtMs > LISTS_STAY_FRESH_MS) await this.refresh(proxy);
    const targets = await targetsOf(requests);
    const flags = requests.some(({ version }) => version) ? ["--allow-downgrades"] : [];
    // Any run configures what is only unpacked, and apt fails if it is told to reinstall that.
    if (requests.some(({ name }) => installed.get(name)?.halfUnpacked)) flags.push("--reinstall");

    // Lifting only these holds, where --allow-change-held-packages would let apt move any held package.
    const held = requests.map(({ name }) => name).filter((name) => installed.get(name)?.held);
    for (const name of held) await this.setHold(name, false);
    try {
      const words = [...flags, "--", ...targets];
      if (approve) approve(await othersReplacedBy(words, requests));
      await aptInstall(words, proxy);
    } finally {
      for (const name of held) await this.setHold(name, true);
    }
  }

  async simulateInstall(requests: readonly PackageRequest[]): Promise<string[]> {
    return othersReplacedBy(["--", ...(await targetsOf(requests))], requests);
  }

  async remove(names: readonly string[]): Promise<void> {
    await replayJournal();
    // `apt-get remove` would take along whatever depends on them.
    await unattended(["dpkg", "--remove", "--", ...names]);
  }

  setHold(name: string, held: boolean): Promise<void> {
    return unattended(["apt-mark", held ? "hold" : "unhold", "--", name]);
  }

  async finish(proxy: Environment): Promise<void> {
    await replayJournal();
    if ([...(await this.installed()).values()].some(({ broken }) => broken)) await aptInstall(["--fix-broken"], proxy);
  }

  async refresh(proxy: Environment): Promise<void> {
    this.#refreshedAtMs = Number.NEGATIVE_INFINITY;
    await unattended(["apt-get", ...APT_OPTIONS, "--error-on=any", "update"], proxy, REFRESH_TIMEOUT_MS);
    this.#refreshedAtMs = performance.now();
  }

  async upgrades(scope: UpdateScope): Promise<PackageRequest[]> {
    return parseUpgrades(await run(["apt", "list", "--upgradable", "--all-versions"]), scope);
  }

  async upgrade(
    targets: readonly PackageRequest[],
    kept: readonly PackageRequest[],
    proxy: Environment,
  ): Promise<void> {
    await replayJournal();
    const versions = [...targets, ...kept].map(({ name, version }) => `${name}=${version}`);
    await aptInstall(["--only-upgrade", "--", ...versions], proxy);
  }
}
