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
import { APT_OPTIONS, KEEP_CONFIG_FILES, unattended } from "./commands.js";
import { DPKG_STATUS, type DpkgPackage, installedPackages, nativeArchitectureOf } from "./dpkg.js";
import { AptLists } from "./lists.js";
import { Catalogue, qualifiedName } from "./records.js";
import { withCommand } from "./run.js";
import { AptSolver, automaticPackages } from "./solver.js";
import { remote, sourceFile } from "./sources.js";

const LISTS = "/var/lib/apt/lists";
/** What a simulation goes by. */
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
/** Its answers are dropped after this, to free their memory and because not every edit shows in those paths. */
const SOLVER_LIFE_MS = 20_000;

/** Reads `apt list --upgradable --all-versions`. A security fix counts even when a later version has come since. */
export function parseUpgrades(output: string, scope: UpdateScope, native: string): PackageRequest[] {
  return output.split("\n\n").flatMap((paragraph) => {
    const rows = [...paragraph.matchAll(/^([^/\s]+)\/(\S+) (\S+) (\S+)(?: \[upgradable from: (\S+)\])?/gm)];
    const candidate = rows.findIndex(([, , , , , from]) => from);
    const from = rows[candidate]?.[5] ?? "";
    const [, plain, , version, architecture = ""] =
      rows.slice(candidate).find(([, , suites = ""]) => scope === UpdateScope.ALL || suites.includes("security")) ?? [];
    if (candidate < 0 || !plain || !version || compareVersions(version, from) <= 0) return [];
    return [{ name: qualifiedName(plain, architecture, native), version }];
  });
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
  readonly databasePaths = [DPKG_STATUS];
  readonly keyFolder = "/etc/apt/keyrings";
  readonly #lists = new AptLists();
  /** Kept until the lists change, so that a pass over a host with a virtual name need not ask apt again. */
  #known: Readonly<{ stamp: string; catalogue: Catalogue }> | undefined;
  #recent: Readonly<{ stamp: string; solver: Promise<AptSolver> }> | undefined;

  get lastRefresh(): RefreshOutcome | undefined {
    return this.#lists.lastRefresh;
  }

  installed(): Promise<Map<string, DpkgPackage>> {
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
      const providers = installed.has(name)
        ? []
        : [...installed].flatMap(([other, { provides }]) => (provides.includes(name) ? other : []));
      const isVirtual = providers.length > 0 && !(await this.#isOffered(name, native));
      resolved.set(declared, { name, providers: isVirtual ? providers : [] });
    }
    return resolved;
  }

  async #isOffered(name: string, native: string): Promise<boolean> {
    const stamp = stampOf([LISTS]);
    if (this.#known?.stamp !== stamp) this.#known = { stamp, catalogue: new Catalogue(native) };
    return (await this.#known.catalogue.offerOf(name)).versions.length > 0;
  }

  async prepare(proxy: ProxyEnvironment): Promise<void> {
    await this.#lists.ensureFresh(proxy);
  }

  /** A plan, its steps and the plan after them mostly ask the same questions about the same host. */
  #solver(): Promise<AptSolver> {
    const stamp = stampOf(SOLVER_INPUTS);
    if (this.#recent?.stamp === stamp) return this.#recent.solver;
    const recent = { stamp, solver: AptSolver.observe() };
    this.#recent = recent;
    setTimeout(() => {
      if (this.#recent === recent) this.#recent = undefined;
    }, SOLVER_LIFE_MS).unref();
    return recent.solver;
  }

  async simulate(transaction: PackageTransaction): Promise<Effect[]> {
    const solver = await this.#solver();
    return (await solver.solve(transaction)).effects;
  }

  async commit(transaction: PackageTransaction, proxy: ProxyEnvironment, approve: Approval): Promise<void> {
    await replayJournal();
    const download = await (await this.#solver()).solve(transaction);
    await withCommand(download.run, ["--download-only"], (argv) => unattended(argv, proxy, DOWNLOAD_TIMEOUT_MS));

    // A download can take long enough for somebody to change the host or its lists.
    const solver = await this.#solver();
    const { installed } = solver;
    const solved = await solver.solve(transaction);
    await approve(solved.effects);

    // apt ends the hold on a package that it is asked for by name, and marks that as installed by hand.
    const named = [...transaction.install, ...transaction.upgrade, ...transaction.remove.map((name) => ({ name }))];
    const held = named.map(({ name }) => name).filter((name) => installed.get(name)?.held);
    const automatic = transaction.upgrade.length > 0 ? await automaticPackages() : [];
    const dependencies = transaction.upgrade.map(({ name }) => name).filter((name) => automatic.includes(name));
    try {
      await withCommand(solved.run, [], (argv) => unattended(argv, proxy));
    } finally {
      const left = await this.installed();
      dependencies.push(...solved.mending.filter((name) => left.has(name) && !installed.has(name)));
      for (const name of held) if (left.get(name)?.held === false) await this.setHold(name, true);
      if (dependencies.length > 0) await unattended(["apt-mark", "auto", "--", ...dependencies]);
    }
  }

  setHold(name: string, held: boolean): Promise<void> {
    return unattended(["apt-mark", held ? "hold" : "unhold", "--", name]);
  }

  async finish(proxy: ProxyEnvironment): Promise<void> {
    await replayJournal();
    if (![...(await this.installed()).values()].some(({ broken }) => broken)) return;
    // What is only recommended may be declared absent.
    const words = ["install", ...APT_OPTIONS, "--fix-broken", "--no-remove", "--no-install-recommends"];
    await unattended(["apt-get", "--download-only", ...words], proxy, DOWNLOAD_TIMEOUT_MS);
    await unattended(["apt-get", ...words], proxy);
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
