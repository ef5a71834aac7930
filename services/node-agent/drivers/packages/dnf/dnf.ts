import { release } from "node:os";
import { UpdateScope } from "../../../../../libs/api/index.js";
import { digestOf } from "../../../../../libs/base/digest.js";
import type { Environment, InstalledPackage, PackageManager, PackageRequest, Remote } from "../manager.js";
import type { RefreshOutcome } from "../sources.js";
import { type Approval, type Effect, EMPTY_TRANSACTION, type ResolvedName, type Transaction } from "../transaction.js";
import { type DnfVersion, detectDnfVersion, requireUnlocked } from "./commands.js";
import { sourceFile } from "./config-files.js";
import { upgradesWithoutErrata } from "./errata.js";
import { Lists } from "./lists.js";
import { resolveName } from "./names.js";
import { dnfRemote } from "./remote.js";
import { replaceImportedKey } from "./rpm-keys.js";
import { highestByKey, installedRpms, nameOf } from "./rpms.js";
import { carryOutJob, downloadJob, jobFor, simulateJob } from "./run-transaction.js";
import { isPluginMissing, LOCK_FILES, lockedNames, PLUGIN_PACKAGE, setLocks } from "./version-locks.js";

const RPM_DATABASES = ["/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages", "/usr/lib/sysimage/rpm/rpmdb.sqlite"];

/** dnf 4 or dnf 5. */
export class Dnf implements PackageManager {
  readonly sourceFile = sourceFile;
  readonly replaceImportedKey = replaceImportedKey;
  readonly keyFolder = "/etc/pki/rpm-gpg";
  readonly extraModules = `kernel-modules-extra-${release()}`;
  readonly remote: Remote;
  readonly databasePaths: readonly string[];
  readonly #version: DnfVersion = detectDnfVersion();
  readonly #lists = new Lists(this.#version);
  /** What names stand for changes only with the installed packages and the lists, which `basis` sums up. */
  #resolved = { basis: "", names: new Map<string, ResolvedName>() };

  constructor() {
    this.remote = dnfRemote(this.#version);
    this.databasePaths = [...RPM_DATABASES, LOCK_FILES[this.#version]];
  }

  get lastRefresh(): RefreshOutcome | undefined {
    return this.#lists.lastRefresh;
  }

  async installed(): Promise<Map<string, InstalledPackage>> {
    const locked = await lockedNames(this.#version);
    const rpms = [...(await installedRpms())];
    return new Map(rpms.map(([key, { name, version }]) => [key, { version, held: locked.has(name), broken: false }]));
  }

  async resolve(
    names: readonly string[],
    installed: ReadonlyMap<string, InstalledPackage>,
  ): Promise<Map<string, ResolvedName>> {
    const open = names.filter((name) => !installed.has(name));
    if (open.length === 0) return new Map();
    const basis = digestOf([this.lastRefresh?.atMs, [...installed]]);
    if (this.#resolved.basis !== basis) this.#resolved = { basis, names: new Map() };
    const known = this.#resolved.names;
    for (const name of open.filter((each) => !known.has(each))) {
      known.set(name, await resolveName(this.#version, this.#lists, name, (key) => installed.has(key)));
    }
    return new Map([...known].filter(([name]) => open.includes(name)));
  }

  prepare(proxy: Environment): Promise<void> {
    return this.#lists.refreshUnlessFresh(proxy);
  }

  async simulate(transaction: Transaction): Promise<Effect[]> {
    return simulateJob(await jobFor(this.#version, this.#lists, transaction));
  }

  async commit(transaction: Transaction, proxy: Environment, approve: Approval): Promise<void> {
    await requireUnlocked(this.#version);
    const job = await jobFor(this.#version, this.#lists, transaction);
    await downloadJob(job, proxy);
    // A download can take an hour, so the host is looked at again after it.
    await approve(await simulateJob({ ...job, installed: await installedRpms() }));
    await carryOutJob(job, proxy);
  }

  async install(requests: readonly PackageRequest[], proxy: Environment): Promise<void> {
    await this.prepare(proxy);
    await this.commit({ ...EMPTY_TRANSACTION, install: requests }, proxy, async () => {});
  }

  async simulateInstall(requests: readonly PackageRequest[]): Promise<string[]> {
    const effects = await this.simulate({ ...EMPTY_TRANSACTION, install: requests });
    return effects.flatMap(({ name, from }) => (from && !requests.some((each) => each.name === name) ? name : []));
  }

  remove(names: readonly string[]): Promise<void> {
    return this.commit({ ...EMPTY_TRANSACTION, remove: names }, {}, async (effects) => {
      if (effects.length > names.length) throw new Error("other packages depend on it");
    });
  }

  upgrade(targets: readonly PackageRequest[], kept: readonly PackageRequest[], proxy: Environment): Promise<void> {
    const transaction = { ...EMPTY_TRANSACTION, upgrade: targets, keep: kept.map(({ name }) => name) };
    return this.commit(transaction, proxy, async () => {});
  }

  packageForHolds(): string | undefined {
    return isPluginMissing(this.#version) ? PLUGIN_PACKAGE : undefined;
  }

  setHold(name: string, held: boolean): Promise<void> {
    return setLocks(this.#version, [nameOf(name)], held);
  }

  /** rpm has no half-installed state: what it did not finish is not listed, and is installed again. */
  async finish(): Promise<void> {}

  refresh(proxy: Environment): Promise<void> {
    return this.#lists.refresh(proxy);
  }

  async upgrades(scope: UpdateScope): Promise<PackageRequest[]> {
    const found = await this.#lists.query(["--upgrades", ...(scope === UpdateScope.ALL ? [] : ["--security"])]);
    return [...highestByKey(found)].map(([name, { version }]) => ({ name, version }));
  }

  upgradesWithoutErrata(): Promise<Map<string, string[]>> {
    return upgradesWithoutErrata(this.#version, this.#lists);
  }
}
