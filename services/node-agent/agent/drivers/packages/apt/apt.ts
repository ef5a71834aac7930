import { UpdateScope } from "../../../../../../libs/api/index.js";
import { namesIn } from "../../../../../../libs/base/files.js";
import { run } from "../../../../../../libs/base/programs.js";
import { WaitError } from "../../driver.js";
import type { PackageRequest, ProxyEnvironment } from "../../host/installed-packages.js";
import { DOWNLOAD_TIMEOUT_MS, type PackageManager } from "../../host/package-manager.js";
import type { RefreshOutcome } from "../../host/package-sources.js";
import type { Approval, Effect, PackageTransaction, ResolvedName } from "../../host/package-transaction.js";
import { compareVersions } from "../../host/package-versions.js";
import { stampOf } from "../file-stamp.js";
import { APT_OPTIONS, KEEP_CONFIG_FILES, runUnattended } from "./commands.js";
import { DPKG_STATUS, type DpkgPackage, installedPackages, nativeArchitectureOf } from "./dpkg.js";
import { AptLists } from "./lists.js";
import { Catalogue, qualifiedName } from "./records.js";
import { withCommand } from "./run.js";
import { AptSolver, automaticPackages } from "./solver.js";
import { remote, sourceFile } from "./sources.js";

const LISTS = "/var/lib/apt/lists";
/** The files and folders on which the result of a simulation depends. */
const SOLVER_INPUTS = [
  DPKG_STATUS,
  "/var/lib/dpkg/arch",
  LISTS,
  "/var/lib/apt/extended_states",
  "/etc/apt/sources.list",
  "/etc/apt/sources.list.d",
  "/etc/apt/preferences",
  "/etc/apt/preferences.d",
  "/etc/apt/apt.conf.d",
];
/** A solver is dropped after this long, to free its memory and because not every edit shows in those paths. */
const SOLVER_LIFE_MS = 20_000;

/** One version of a package in `apt list`. Only the candidate's row has `from`, which is the installed version. */
type ListedVersion = Readonly<{ name: string; suites: string; version: string; architecture: string; from: string }>;

function parseListedVersions(paragraph: string): ListedVersion[] {
  const rows = [...paragraph.matchAll(/^([^/\s]+)\/(\S+) (\S+) (\S+)(?: \[upgradable from: (\S+)\])?/gm)];
  return rows.map(([, name = "", suites = "", version = "", architecture = "", from = ""]) => {
    return { name, suites, version, architecture, from };
  });
}

/** Reads `apt list --upgradable --all-versions`. A security fix counts even when a later version has come since. */
export function parseUpgrades(output: string, scope: UpdateScope, native: string): PackageRequest[] {
  return output.split("\n\n").flatMap((paragraph) => {
    const rows = parseListedVersions(paragraph);
    const candidate = rows.find(({ from }) => from !== "");
    if (candidate === undefined) return [];

    // The highest version is listed first, so this leaves out those above apt's own choice.
    const allowed = rows.slice(rows.indexOf(candidate));
    const chosen = allowed.find(({ suites }) => scope === UpdateScope.ALL || suites.includes("security"));
    if (chosen === undefined || compareVersions(chosen.version, candidate.from) <= 0) return [];
    return [{ name: qualifiedName(chosen.name, chosen.architecture, native), version: chosen.version }];
  });
}

function installedProviders(name: string, installed: ReadonlyMap<string, DpkgPackage>): string[] {
  return [...installed].flatMap(([other, { provides }]) => (provides.includes(name) ? other : []));
}

/** apt refuses all work while dpkg's journal has entries. */
async function replayJournal(): Promise<void> {
  if ((await namesIn("/var/lib/dpkg/updates")).length === 0) return;
  await runUnattended(["dpkg", ...KEEP_CONFIG_FILES, "--configure", "--pending"]).catch((error: unknown) => {
    // A package that cannot be configured here is unpacked again, or reported, by the install that follows.
    if (error instanceof WaitError) throw error;
  });
}

/** The package manager of Debian's family. */
export class Apt implements PackageManager {
  readonly sourceFile = sourceFile;
  readonly remote = remote;
  readonly databasePaths = [DPKG_STATUS];
  readonly keyFolder = "/etc/apt/keyrings";
  readonly #lists = new AptLists();
  /** This is kept until the lists change, so that a pass over a host with a virtual package need not ask apt again. */
  #cachedCatalogue: Readonly<{ stamp: string; catalogue: Catalogue }> | undefined;
  #cachedSolver: Readonly<{ stamp: string; solver: Promise<AptSolver> }> | undefined;

  get lastRefresh(): RefreshOutcome | undefined {
    return this.#lists.lastRefresh;
  }

  installed(): Promise<ReadonlyMap<string, DpkgPackage>> {
    return installedPackages();
  }

  async resolve(
    names: readonly string[],
    installed: ReadonlyMap<string, DpkgPackage>,
  ): Promise<Map<string, ResolvedName>> {
    const native = nativeArchitectureOf(installed);
    const resolved = new Map<string, ResolvedName>();
    for (const declared of names) {
      const [plain = "", architecture = ""] = declared.split(":");
      const name = qualifiedName(plain, architecture, native);
      const providers = installed.has(name) ? [] : installedProviders(name, installed);
      const isVirtual = providers.length > 0 && !(await this.#isOffered(name, native));
      resolved.set(declared, { name, providers: isVirtual ? providers : [] });
    }
    return resolved;
  }

  async #isOffered(name: string, native: string): Promise<boolean> {
    const stamp = stampOf([LISTS]);
    if (this.#cachedCatalogue?.stamp !== stamp) this.#cachedCatalogue = { stamp, catalogue: new Catalogue(native) };
    return (await this.#cachedCatalogue.catalogue.offerOf(name)).versions.length > 0;
  }

  async prepare(proxy: ProxyEnvironment): Promise<void> {
    await this.#lists.ensureFresh(proxy);
  }

  /** The solver is shared, as a plan, its steps and the next plan mostly ask the same questions about the same host. */
  #solver(): Promise<AptSolver> {
    const stamp = stampOf(SOLVER_INPUTS);
    if (this.#cachedSolver?.stamp === stamp) return this.#cachedSolver.solver;
    const cached = { stamp, solver: AptSolver.observe() };
    this.#cachedSolver = cached;
    setTimeout(() => {
      if (this.#cachedSolver === cached) this.#cachedSolver = undefined;
    }, SOLVER_LIFE_MS).unref();
    return cached.solver;
  }

  async simulate(transaction: PackageTransaction): Promise<Effect[]> {
    const solver = await this.#solver();
    return (await solver.solve(transaction)).effects;
  }

  async commit(transaction: PackageTransaction, proxy: ProxyEnvironment, approve: Approval): Promise<void> {
    await replayJournal();
    const firstSolver = await this.#solver();
    const download = await firstSolver.solve(transaction);
    await withCommand(download.run, ["--download-only"], (argv) => runUnattended(argv, proxy, DOWNLOAD_TIMEOUT_MS));

    // A download can take long enough for somebody to change the host or its lists.
    const solver = await this.#solver();
    const { installed } = solver;
    const solved = await solver.solve(transaction);
    await approve(solved.effects);

    // apt lifts the hold on a package that it is asked for by name, and marks the package as installed by hand. Both
    // are put back after the run.
    const requested = [...transaction.install, ...transaction.upgrade].map(({ name }) => name);
    const held = [...requested, ...transaction.remove].filter((name) => installed.get(name)?.held);
    const automatic = transaction.upgrade.length > 0 ? await automaticPackages() : [];
    const dependencies = transaction.upgrade.map(({ name }) => name).filter((name) => automatic.includes(name));
    try {
      await withCommand(solved.run, [], (argv) => runUnattended(argv, proxy));
    } finally {
      const after = await this.installed();
      dependencies.push(...solved.repairPackages.filter((name) => after.has(name) && !installed.has(name)));
      for (const name of held) {
        if (after.get(name)?.held === false) await this.setHold(name, true);
      }
      if (dependencies.length > 0) await runUnattended(["apt-mark", "auto", "--", ...dependencies]);
    }
  }

  setHold(name: string, held: boolean): Promise<void> {
    return runUnattended(["apt-mark", held ? "hold" : "unhold", "--", name]);
  }

  async finish(proxy: ProxyEnvironment): Promise<void> {
    await replayJournal();
    const installed = await this.installed();
    if (![...installed.values()].some(({ broken }) => broken)) return;
    // Recommended packages are left out, because a profile may declare one of them absent.
    const words = ["install", ...APT_OPTIONS, "--fix-broken", "--no-remove", "--no-install-recommends"];
    await runUnattended(["apt-get", "--download-only", ...words], proxy, DOWNLOAD_TIMEOUT_MS);
    await runUnattended(["apt-get", ...words], proxy);
  }

  refresh(proxy: ProxyEnvironment): Promise<void> {
    return this.#lists.refresh(proxy);
  }

  async upgrades(scope: UpdateScope): Promise<PackageRequest[]> {
    const solver = await this.#solver();
    const offered = parseUpgrades(await run(["apt", "list", "--upgradable", "--all-versions"]), scope, solver.native);
    return solver.withoutDeferred(await this.#lists.withoutUnreachable(offered));
  }
}
