import { release } from "node:os";
import { join } from "node:path";
import { AGENT_PATHS } from "../../../../../../libs/agent-package/layout.js";
import { UpdateScope } from "../../../../../../libs/api/index.js";
import { digestOf } from "../../../../../../libs/base/digest.js";
import type { InstalledPackage, PackageRequest, ProxyEnvironment } from "../../host/installed-packages.js";
import type { PackageManager, Remote } from "../../host/package-manager.js";
import type { RefreshOutcome } from "../../host/package-sources.js";
import type { Approval, Effect, PackageTransaction, ResolvedName } from "../../host/package-transaction.js";
import { type DnfVersion, detectDnfVersion, requireUnlocked } from "./commands.js";
import { sourceFile } from "./config-files.js";
import { upgradesWithoutErrata } from "./errata.js";
import { FailedScriptlets } from "./failed-scriptlets.js";
import { type Job, jobFor } from "./job.js";
import { DnfLists } from "./lists.js";
import { resolveName } from "./names.js";
import { dnfRemote } from "./remote.js";
import { replaceImportedKey } from "./rpm-keys.js";
import { highestByKey, installedRpms, nameOf } from "./rpms.js";
import { carryOutJob, downloadJob, simulateJob } from "./run-job.js";
import { isPluginMissing, LOCK_FILES, lockedNames, PLUGIN_PACKAGE, setLocks } from "./version-locks.js";

const RPM_DATABASES = ["/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages", "/usr/lib/sysimage/rpm/rpmdb.sqlite"];

/** The package manager of Red Hat's family, with dnf 4 or dnf 5. */
export class Dnf implements PackageManager {
  readonly sourceFile = sourceFile;
  readonly replaceImportedKey = replaceImportedKey;
  readonly keyFolder = "/etc/pki/rpm-gpg";
  /** The kernel's release is its package's version, with the architecture added. */
  readonly extraModules = { name: "kernel-modules-extra", version: release().replace(/\.(x86_64|aarch64)\w*$/, "") };
  readonly remote: Remote;
  readonly databasePaths: readonly string[];
  readonly #version: DnfVersion = detectDnfVersion();
  readonly #lists = new DnfLists(this.#version);
  readonly #scriptlets: FailedScriptlets;
  /**
   * A cache of resolved names. They change only with the installed packages and the lists, of which `basis` is a
   * digest.
   */
  #resolved = { basis: "", names: new Map<string, ResolvedName>() };

  constructor(stateDir: string = AGENT_PATHS.state) {
    this.#scriptlets = new FailedScriptlets(join(stateDir, "failed-scriptlets.json"));
    this.remote = dnfRemote(this.#version);
    this.databasePaths = [...RPM_DATABASES, LOCK_FILES[this.#version]];
  }

  get lastRefresh(): RefreshOutcome | undefined {
    return this.#lists.lastRefresh;
  }

  async installed(): Promise<Map<string, InstalledPackage>> {
    const locked = await lockedNames(this.#version);
    const unfinished = await this.#scriptlets.names();
    const installed = new Map<string, InstalledPackage>();
    for (const [key, { name, version }] of await installedRpms()) {
      const state = { version, held: locked.has(name), broken: unfinished.includes(name) };
      installed.set(key, key === name ? state : { ...state, heldWith: name });
    }
    return installed;
  }

  async resolve(
    names: readonly string[],
    installed: ReadonlyMap<string, InstalledPackage>,
  ): Promise<Map<string, ResolvedName>> {
    const unresolved = names.filter((name) => !installed.has(name));
    if (unresolved.length === 0) return new Map();

    const basis = digestOf([this.lastRefresh?.atMs, [...installed]]);
    if (this.#resolved.basis !== basis) this.#resolved = { basis, names: new Map() };
    const known = this.#resolved.names;
    for (const name of unresolved.filter((each) => !known.has(each))) {
      known.set(name, await resolveName(this.#version, this.#lists, name, (key) => installed.has(key)));
    }
    return new Map([...known].filter(([name]) => unresolved.includes(name)));
  }

  prepare(proxy: ProxyEnvironment): Promise<void> {
    return this.#lists.refreshUnlessFresh(proxy);
  }

  async simulate(transaction: PackageTransaction): Promise<Effect[]> {
    return simulateJob(await this.#jobFor(transaction));
  }

  async commit(transaction: PackageTransaction, proxy: ProxyEnvironment, approve: Approval): Promise<void> {
    await requireUnlocked(this.#version);
    const job = await this.#jobFor(transaction);
    await downloadJob(job, proxy);
    // A download can take an hour, so the transaction is simulated again after it.
    const effects = await simulateJob({ ...job, installed: await installedRpms() });
    await approve(effects);
    await carryOutJob(job, effects, this.#scriptlets, proxy);
  }

  async #jobFor(transaction: PackageTransaction): Promise<Job> {
    return jobFor(this.#version, this.#lists, transaction, await this.#scriptlets.names());
  }

  packageForHolds(): string | undefined {
    return isPluginMissing(this.#version) ? PLUGIN_PACKAGE : undefined;
  }

  setHold(name: string, held: boolean): Promise<void> {
    return setLocks(this.#version, [nameOf(name)], held);
  }

  /** There is nothing to finish: a package that rpm did not get to is not listed, so the next run installs it. */
  async finish(): Promise<void> {}

  refresh(proxy: ProxyEnvironment): Promise<void> {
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
