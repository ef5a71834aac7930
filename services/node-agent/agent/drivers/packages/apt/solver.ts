import { type Finished, run, tryRun } from "../../../../../../libs/base/programs.js";
import { listSome } from "../../../../../../libs/base/text.js";
import type { PackageRequest } from "../../host/installed-packages.js";
import { managerError } from "../../host/package-manager.js";
import type { Effect, PackageTransaction } from "../../host/package-transaction.js";
import { type Breakage, blamesHost, countFaults, NO_BREAKAGE, stillLacking, withComplaints } from "./breakage.js";
import { FAILURE_HINT } from "./commands.js";
import { type DpkgPackage, installedPackages, nativeArchitectureOf } from "./dpkg.js";
import { matchingVersions } from "./matching.js";
import { Catalogue, dependencyClosure, installedRecords, type PackageRecord } from "./records.js";
import { type AptRun, namesUnder, parseEffects, withCommand } from "./run.js";
import { targetsOf } from "./targets.js";

/** Above 1000, apt takes a version even if that is a downgrade. */
const CHOSEN_PRIORITY = 1001;
const NEVER_PRIORITY = -1;

type Simulation = Readonly<{ run: AptRun; output: string }>;

export type SolvedRun = Readonly<{
  run: AptRun;
  effects: Effect[];
  /** The packages that are asked for only because a broken package lacks them. */
  repairPackages: readonly string[];
}>;

function preference(name: string, version: string, priority: number): string {
  return `Package: ${name}\nPin: version ${version}\nPin-Priority: ${priority}\n\n`;
}

/**
 * Lists the packages that were installed only as dependencies, which `apt autoremove` removes once nothing needs them.
 */
export async function automaticPackages(): Promise<string[]> {
  return (await run(["apt-mark", "showauto"])).split("\n");
}

/**
 * Simulates transactions on the host as it was at one moment. It remembers its answers, as each takes about a second.
 */
export class AptSolver {
  readonly installed: ReadonlyMap<string, DpkgPackage>;
  readonly native: string;
  readonly #records: ReadonlyMap<string, PackageRecord>;
  readonly #catalogue: Catalogue;
  readonly #answers = new Map<string, Promise<SolvedRun>>();
  #breakage: Breakage = NO_BREAKAGE;

  constructor(installed: ReadonlyMap<string, DpkgPackage>, records: ReadonlyMap<string, PackageRecord>) {
    this.installed = installed;
    this.native = nativeArchitectureOf(installed);
    this.#records = records;
    this.#catalogue = new Catalogue(this.native);
  }

  static async observe(): Promise<AptSolver> {
    const installed = await installedPackages();
    return new AptSolver(installed, await installedRecords(nativeArchitectureOf(installed)));
  }

  solve(transaction: PackageTransaction): Promise<SolvedRun> {
    const key = JSON.stringify(transaction);
    const answer = this.#answers.get(key) ?? this.#solve(transaction);
    this.#answers.set(key, answer);
    return answer;
  }

  /**
   * Leaves out the phased updates that are not yet due on this host. A phased update goes to a share of all hosts, and
   * to none once its publisher has halted it. `apt list` shows it anyway, and apt installs whatever it is asked for by
   * name. Only a simulation of apt's own upgrade shows whether the host's turn has come.
   */
  async withoutDeferred(upgrades: readonly PackageRequest[]): Promise<PackageRequest[]> {
    await this.#catalogue.load(upgrades.map(({ name }) => name));
    const records = await Promise.all(upgrades.map(({ name, version }) => this.#catalogue.recordOf(name, version)));
    if (!records.some((record) => record?.isPhased)) return [...upgrades];

    // This also keeps back the updates that need a deferred one.
    const words = ["--ignore-hold", "--allow-change-held-packages", "--allow-downgrades", "dist-upgrade"];
    const { output } = await this.#simulate(words, "");
    const due = parseEffects(output).flatMap(({ name, to }) => (to ? name : []));
    return upgrades.filter(({ name }) => due.includes(name));
  }

  async #solve(transaction: PackageTransaction): Promise<SolvedRun> {
    const { install, upgrade, remove } = transaction;
    // apt counts itself as essential, though its record does not say so.
    const essential = remove.filter((name) => name === "apt" || this.#records.get(name)?.isEssential);
    if (essential.length > 0) {
      throw new Error(`the system cannot do without ${listSome(essential)}, which is essential; it is never removed`);
    }
    await this.#catalogue.load([...install, ...upgrade].map(({ name }) => name));
    const targets = [...(await targetsOf(transaction, this.#catalogue)), ...upgrade];
    const words = this.#argumentsFor(transaction, targets);
    const preferences = await this.#preferencesFor(transaction, targets);

    let simulation = await this.#simulate(words, preferences);
    const repairPackages = await this.#findMissingDependencies(targets, parseEffects(simulation.output));
    if (repairPackages.length > 0) simulation = await this.#simulate([...words, ...repairPackages], preferences);

    // A hold on a package that is not installed keeps it off the host.
    const changedHolds = namesUnder("held packages will be changed", simulation.output);
    const barred = changedHolds.filter((name) => !this.installed.has(name));
    if (barred.length > 0) {
      throw new Error(
        `an administrator holds ${listSome(barred)} off this host; lift that hold, or change the profile`,
      );
    }
    return {
      run: simulation.run,
      effects: await this.#markLeftovers(parseEffects(simulation.output), remove),
      repairPackages,
    };
  }

  #argumentsFor({ remove, ignoresHolds }: PackageTransaction, targets: readonly PackageRequest[]): string[] {
    const isHalfUnpacked = (name: string): boolean => this.installed.get(name)?.halfUnpacked === true;
    // The caller checks the effects, so apt need not ask for confirmation.
    const flags = ["--allow-downgrades", "--allow-change-held-packages", "--no-auto-remove", "--no-purge"];
    if (ignoresHolds) flags.push("--ignore-hold");
    // Any run configures what is only unpacked, and apt fails if it is told to reinstall that.
    if (targets.some(({ name }) => isHalfUnpacked(name))) flags.push("--reinstall");
    if (remove.some(isHalfUnpacked)) flags.push("-oDpkg::Options::=--force-remove-reinstreq");
    return [
      ...flags,
      "install",
      "--",
      ...targets.map(({ name, version }) => (version ? `${name}=${version}` : name)),
      // With the architecture spelt out, the dash cannot be taken for the end of another package's name.
      ...remove.map((name) => (name.includes(":") ? `${name}-` : `${name}:${this.native}-`)),
    ];
  }

  async #preferencesFor(transaction: PackageTransaction, targets: readonly PackageRequest[]): Promise<string> {
    const { remove, keep, forbid, ignoresHolds } = transaction;
    const held = ignoresHolds ? [] : [...this.installed.keys()].filter((name) => this.installed.get(name)?.held);
    const fixed = [...keep, ...held].filter((name) => !targets.some((target) => target.name === name));
    const remaining = new Map([...this.#records].filter(([name]) => !remove.includes(name)));
    const versions = await matchingVersions(targets, fixed, remaining, this.#catalogue);
    return [
      ...forbid.map((name) => preference(name, "*", NEVER_PRIORITY)),
      ...keep.map((name) => preference(name, this.installed.get(name)?.version ?? "", CHOSEN_PRIORITY)),
      ...[...versions].map(([name, version]) => preference(name, version, CHOSEN_PRIORITY)),
    ].join("");
  }

  #runSimulation(run: AptRun): Promise<Finished> {
    return withCommand(run, ["--simulate"], (argv) => tryRun(argv));
  }

  async #simulate(words: readonly string[], preferences: string): Promise<Simulation> {
    const run = { words, preferences, breakage: this.#breakage, native: this.native };
    const finished = await this.#runSimulation(run);
    if (finished.code === 0) return { run, output: finished.stdout };

    if (blamesHost(finished.stdout + finished.stderr)) {
      // The failed run also lists what the request itself would break, which must not be hidden. `check` lists only the
      // faults that the host has already.
      const check = await this.#runSimulation({ ...run, words: ["check"], preferences: "" });
      const found = withComplaints(run.breakage, check.stdout + check.stderr);
      if (countFaults(found) > countFaults(run.breakage)) {
        this.#breakage = found;
        return this.#simulate(words, preferences);
      }
    }
    throw await managerError("apt-get", finished, FAILURE_HINT);
  }

  /** Names the missing dependencies of those broken packages that are among the targets, or that the targets need. */
  async #findMissingDependencies(targets: readonly PackageRequest[], effects: readonly Effect[]): Promise<string[]> {
    if (this.#breakage.unmet.size === 0) return [];
    await this.#catalogue.load(effects.map(({ name }) => name));
    const found = await Promise.all(effects.map(({ name, to }) => this.#catalogue.recordOf(name, to)));
    const coming = found.filter((record) => record !== undefined);
    const isChanged = (name: string): boolean => effects.some((each) => each.name === name && each.from !== each.to);
    const unchanged = new Map([...this.#records].filter(([name]) => !isChanged(name)));

    const roots = [...coming, ...targets.flatMap(({ name }) => unchanged.get(name) ?? [])];
    const needed = [...dependencyClosure(roots, unchanged)].flatMap((name) => unchanged.get(name) ?? []);
    const lacking: string[] = [];
    for (const record of needed) {
      for (const name of stillLacking(record, this.#breakage, coming)) {
        const isReal = (await this.#catalogue.offerOf(name)).candidate !== undefined;
        const providers = isReal ? [name] : await this.#catalogue.providersOf(name);
        if (providers.length !== 1)
          throw new Error(`${record.name} lacks ${name}; declare a package that provides that`);
        lacking.push(...providers);
      }
    }
    return lacking;
  }

  /** Marks the removals of packages that were installed only as dependencies of those in `remove`. */
  async #markLeftovers(effects: Effect[], remove: readonly string[]): Promise<Effect[]> {
    const alongside = effects.filter(({ name, to }) => to === "" && !remove.includes(name));
    if (alongside.length === 0) return effects;
    const removed = remove.flatMap((name) => this.#records.get(name) ?? []);
    const dependencies = dependencyClosure(removed, this.#records);
    const automatic = await automaticPackages();
    const leftovers = alongside.filter(({ name }) => dependencies.has(name) && automatic.includes(name));
    return effects.map((effect) => (leftovers.includes(effect) ? { ...effect, isLeftover: true } : effect));
  }
}
