import { UpdateScope } from "../../../../libs/api/index.js";
import { namesIn } from "../../../../libs/base/files.js";
import { run } from "../../../../libs/base/programs.js";
import { WaitError } from "../driver.js";
import { APT_OPTIONS, HINT, KEEP_CONFIG_FILES, unattended, versionsOf } from "./apt-commands.js";
import { AptLists, remote, sourceFile } from "./apt-sources.js";
import {
  DOWNLOAD_TIMEOUT_MS,
  type Environment,
  type InstallApproval,
  type InstalledPackage,
  missingVersion,
  type PackageManager,
  type PackageRequest,
  runManager,
} from "./manager.js";
import { compareVersions, satisfies } from "./versions.js";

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

async function aptInstall(words: readonly string[], proxy: Environment): Promise<void> {
  const install = ["install", ...APT_OPTIONS, "--no-remove", ...words];
  await unattended(["apt-get", "--download-only", ...install], proxy, DOWNLOAD_TIMEOUT_MS);
  await unattended(["apt-get", ...install], proxy);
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

export class Apt implements PackageManager {
  readonly sourceFile = sourceFile;
  readonly remote = remote;
  readonly databasePaths = ["/var/lib/dpkg/status"];
  readonly keyFolder = "/etc/apt/keyrings";
  readonly #lists = new AptLists();

  async installed(): Promise<Map<string, DpkgPackage>> {
    return parseInstalled(await run(["dpkg-query", "--show", `--showformat=${QUERY_FORMAT}\n`]));
  }

  async install(requests: readonly PackageRequest[], proxy: Environment, approve?: InstallApproval): Promise<void> {
    await replayJournal();
    const installed = await this.installed();
    await this.#lists.ensureFresh(proxy);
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

  refresh(proxy: Environment): Promise<void> {
    return this.#lists.refresh(proxy);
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
