import { readFile, writeFile } from "node:fs/promises";
import { release } from "node:os";
import { join } from "node:path";
import { type Repository, UpdateScope } from "../../../../libs/api/index.js";
import { readText, withScratch } from "../../../../libs/base/files.js";
import { run, tryRun } from "../../../../libs/base/programs.js";
import { OWN_FILE_HEADER, type OwnFile } from "../files/own-files.js";
import {
  DOWNLOAD_TIMEOUT_MS,
  type Environment,
  type InstallApproval,
  type InstalledPackage,
  KEY_TIMEOUT_MS,
  managerError,
  missingVersion,
  type PackageManager,
  type PackageRequest,
  REFRESH_TIMEOUT_MS,
  type Remote,
  runManager,
} from "./manager.js";
import { replaceImportedKey } from "./rpm-keys.js";
import { compareVersions, satisfies } from "./versions.js";

const LOCK_LIST = "/etc/dnf/plugins/versionlock.list";
const SETTINGS = ["--setopt=exit_on_lock=True", "--setopt=skip_if_unavailable=False"];
const DNF_OPTIONS = ["--assumeyes", "--quiet", ...SETTINGS];

function dnf(words: readonly string[], env: Environment = {}, timeoutMs = 0): Promise<string> {
  return runManager(["dnf", ...DNF_OPTIONS, ...words], { env, timeoutMs });
}

/** Lines of `NAME EPOCH:VERSION-RELEASE`, highest version first. An epoch of zero is left out, as users leave it out. */
function parseVersions(output: string): PackageRequest[] {
  return [...output.matchAll(/^(\S+) (?:0:)?(\d\S*)$/gm)]
    .map(([, name = "", version = ""]) => ({ name, version }))
    .sort((a, b) => compareVersions(b.version, a.version));
}

async function query(words: readonly string[], proxy: Environment = {}): Promise<PackageRequest[]> {
  const format = "--queryformat=%{name} %{epoch}:%{version}-%{release}";
  return parseVersions(await dnf(["repoquery", format, ...words], proxy, REFRESH_TIMEOUT_MS));
}

async function lockedNames(): Promise<Set<string>> {
  const entries = ((await readText(LOCK_LIST)) ?? "").matchAll(/^([^#!\s]\S*)-[^-\s]+-[^-\s]+$/gm);
  return new Set([...entries].map(([, name = ""]) => name));
}

async function download(words: readonly string[], proxy: Environment): Promise<void> {
  await dnf(["--downloadonly", ...words], proxy, DOWNLOAD_TIMEOUT_MS);
  await dnf(words, proxy);
}

function sourceFile(name: string, { url }: Repository, keyPath: string): OwnFile {
  const lines = [`[oakum-${name}]`, `name=${name}`, `baseurl=${url}`, "gpgcheck=1", `gpgkey=file://${keyPath}`];
  return { path: `/etc/yum.repos.d/oakum-${name}.repo`, content: `${OWN_FILE_HEADER}${lines.join("\n")}\n` };
}

/** Upstream's own repository file hides the Kubernetes packages from every command that does not ask for them. */
const WITH_KUBERNETES = "--disableexcludes=kubernetes";

/** Reads the table of a transaction. Each package has a line that starts with one space, under its section's heading. */
export function parseReplaced(output: string): string[] {
  const sections = [...output.matchAll(/^(?:Upgrading|Downgrading)[^:\n]*:\n((?: .*\n)+)/gm)];
  return sections.flatMap(([, rows = ""]) => [...rows.matchAll(/^ (\S+)/gm)].map(([, name = ""]) => name));
}

async function othersReplacedBy(
  targets: readonly string[],
  requests: readonly PackageRequest[],
  options: readonly string[],
  proxy: Environment = {},
): Promise<string[]> {
  // dnf prints the transaction, takes the answer no, and exits with 1.
  const words = ["--assumeno", ...SETTINGS, ...options, WITH_KUBERNETES, "install", ...targets];
  const { code, stdout, stderr } = await tryRun(["dnf", ...words], { env: proxy, timeoutMs: REFRESH_TIMEOUT_MS });
  if (code !== 0 && !stdout.includes("Transaction Summary")) throw await managerError("dnf", { stdout, stderr });
  return parseReplaced(stdout).filter((name) => !requests.some((request) => request.name === name));
}

const remote: Remote = {
  format: "rpm",
  download: (url, env) =>
    withScratch(async (folder) => {
      const path = join(folder, "file");
      const options = ["--silent", "--show-error", "--fail", "--globoff", "--location", "--proto-redir", "=https"];
      await runManager(["curl", ...options, "--output", path, "--url", url], { env, timeoutMs: KEY_TIMEOUT_MS });
      return readFile(path);
    }),
  offers: (names, source, proxy) =>
    withScratch(async (folder) => {
      const options = [`--setopt=cachedir=${folder}/cache`, WITH_KUBERNETES];
      if (source) {
        await writeFile(join(folder, "only.repo"), sourceFile(source.name, source.repository, source.keyPath).content);
        options.push(`--setopt=reposdir=${folder}`);
      }
      const found = await query([...options, ...names], proxy);
      return new Map(names.map((name) => [name, found.flatMap((each) => (each.name === name ? each.version : []))]));
    }),
  isListed: async () => false,
};

/** dnf 4, with its versionlock plugin for holds. */
export class Dnf implements PackageManager {
  readonly sourceFile = sourceFile;
  readonly remote = remote;
  readonly replaceImportedKey = replaceImportedKey;
  readonly databasePaths = [
    "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/rpm/Packages",
    "/usr/lib/sysimage/rpm/rpmdb.sqlite",
    LOCK_LIST,
  ];
  readonly keyFolder = "/etc/pki/rpm-gpg";
  readonly extraModules = `kernel-modules-extra-${release()}`;

  async installed(): Promise<Map<string, InstalledPackage>> {
    const format = "--queryformat=%{NAME} %{EPOCHNUM}:%{VERSION}-%{RELEASE}\n";
    const locked = await lockedNames();
    // Of several kernels, the highest is entered last and so counts.
    const all = parseVersions(await run(["rpm", "--query", "--all", "--nosignature", "--nodigest", format])).reverse();
    return new Map(all.map(({ name, version }) => [name, { version, held: locked.has(name), broken: false }]));
  }

  async install(requests: readonly PackageRequest[], proxy: Environment, approve?: InstallApproval): Promise<void> {
    // A lock hides every other version.
    const locked = await lockedNames();
    const held = requests.map(({ name }) => name).filter((name) => locked.has(name));
    for (const name of held) await this.setHold(name, false);
    try {
      const targets: string[] = [];
      for (const { name, version: wanted } of requests) {
        const offered = wanted
          ? (await query(["--refresh", WITH_KUBERNETES, name], proxy)).map(({ version }) => version)
          : [];
        const found = offered.find((version) => satisfies(version, wanted));
        if (wanted && !found) throw missingVersion(wanted, offered);
        targets.push(found ? `${name}-${found}` : name);
      }
      if (approve) approve(await othersReplacedBy(targets, requests, [], proxy));
      await download([WITH_KUBERNETES, "install", ...targets], proxy);
    } finally {
      for (const name of held) await this.setHold(name, true);
    }
  }

  simulateInstall(requests: readonly PackageRequest[]): Promise<string[]> {
    const targets = requests.map(({ name, version }) => (version ? `${name}-${version}` : name));
    return othersReplacedBy(targets, requests, ["--cacheonly"]);
  }

  async remove(names: readonly string[]): Promise<void> {
    // `dnf remove` would take along whatever depends on them.
    await runManager(["rpm", "--erase", "--", ...names], {});
  }

  async setHold(name: string, held: boolean): Promise<void> {
    await dnf(["--disablerepo=*", "versionlock", held ? "add" : "delete", name]).catch((error: unknown) => {
      if (!String(error).includes("No such command")) throw error;
      throw new Error("dnf cannot hold a version without its plugin; add python3-dnf-plugin-versionlock to packages");
    });
  }

  /** rpm has no half-installed state: what it did not finish is not listed, and is installed again. */
  async finish(): Promise<void> {}

  async refresh(proxy: Environment): Promise<void> {
    await dnf(["--refresh", "makecache"], proxy, REFRESH_TIMEOUT_MS);
  }

  async upgrades(scope: UpdateScope): Promise<PackageRequest[]> {
    const found = await query(["--cacheonly", "--upgrades", ...(scope === UpdateScope.ALL ? [] : ["--security"])]);
    return [...new Map(found.reverse().map((upgrade) => [upgrade.name, upgrade])).values()];
  }

  upgrade(targets: readonly PackageRequest[], kept: readonly PackageRequest[], proxy: Environment): Promise<void> {
    const versions = targets.map(({ name, version }) => `${name}-${version}`);
    return download([...kept.map(({ name }) => `--exclude=${name}`), "upgrade", ...versions], proxy);
  }
}
