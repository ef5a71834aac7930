import type { HostProfileSpec } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { listSome } from "../../../../../libs/base/text.js";
import { type Goal, type PlannedChange, WaitError } from "../driver.js";
import { checkOf } from "../files/file-checks.js";
import type { Installed } from "../host/installed-packages.js";
import type { Notes } from "../host/notes.js";
import type { PackageManager } from "../host/package-manager.js";
import { installedUnder } from "../host/package-names.js";
import { describeSource } from "../host/package-sources.js";
import type { Effect } from "../host/package-transaction.js";
import { satisfies } from "../host/package-versions.js";
import { type ChangeRequest, isDowngrade, isReplacement, objectionTo, type TransactionLimits } from "./objections.js";
import { RefusalError, type Solution, solve, transactionOf } from "./solve.js";

/** The parts of a host that the package drivers work with. */
export type PackageSystem = Readonly<{ packages: PackageManager; notes: Notes }>;

/** The conditions under which a `PackageRun` works. */
export type RunTerms = Omit<TransactionLimits, "installed"> &
  Readonly<{
    goal: Goal;
    /** Which replaced files make a service need a restart. */
    staleAfter: "libraries" | "programs";
    /** Throws unless the permit that the requests have covers these effects. */
    checkPermit?(effects: readonly Effect[], requests: readonly ChangeRequest[]): void;
  }>;

/** Returns the line with which a change to one package is reported. */
export function lineOfEffect(effect: Effect): PlannedChange {
  const { name: target, from, to } = effect;
  if (from === "") return { action: "install", target, detail: to };
  if (to === "") return { action: "remove", target, detail: from };
  if (from === to) return { action: "finish", target, detail: to };
  return { action: isDowngrade(effect) ? "downgrade" : "upgrade", target, detail: `${from} → ${to}` };
}

/** Finds what has happened to the packages that a run was to change, and to those that were unfinished before it. */
export function changesBetween(before: Installed, after: Installed, touched: readonly string[]): Effect[] {
  const unfinished = [...before.keys()].filter((name) => before.get(name)?.broken);
  return [...new Set([...touched, ...unfinished])].flatMap((name) => {
    const from = before.get(name)?.version ?? "";
    const to = after.get(name)?.version ?? "";
    const isFinished = unfinished.includes(name) && !after.get(name)?.broken;
    return from !== to || isFinished ? { name, from, to } : [];
  });
}

/** A pin counts as installed even if its script has failed, because a downgrade from it is how that is undone. */
function pinsInstalledBy(effects: readonly Effect[], wanted: TransactionLimits["wanted"]): Record<string, string> {
  const pins = effects.flatMap(({ name, to }) => {
    const pin = entryOf(wanted, name)?.version;
    return pin && satisfies(to, pin) ? [[name, pin] as const] : [];
  });
  return Object.fromEntries(pins);
}

function checkedFiles({ files }: HostProfileSpec): string[] {
  return Object.entries(files).flatMap(([path, file]) => (checkOf(file).length > 0 ? path : []));
}

/** Carries out requests in as few transactions as it can, and records what has really changed. */
export class PackageRun {
  /** The change to each package, whether it was requested or not, and whether or not its transaction succeeded. */
  readonly changes = new Map<string, Effect>();
  readonly #manager: PackageManager;
  readonly #notes: Notes;
  readonly #terms: RunTerms;
  readonly #errors = new Map<ChangeRequest, unknown>();
  readonly #reported = new Set<string>();
  #installed: Installed = new Map();

  constructor({ packages, notes }: PackageSystem, terms: RunTerms) {
    this.#manager = packages;
    this.#notes = notes;
    this.#terms = terms;
  }

  get #limits(): TransactionLimits {
    return { ...this.#terms, installed: this.#installed };
  }

  /** Carries out `going`. The other requests in `all` are waiting for a permit, but they count in what is refused. */
  async carryOut(going: readonly ChangeRequest[], all: readonly ChangeRequest[] = going): Promise<void> {
    if (going.some(({ action }) => action === "install"))
      await this.#manager.prepare(this.#terms.goal.proxyEnvironment);
    this.#installed = await this.#manager.installed();
    const whole = await solve(this.#manager, all, this.#limits);
    for (const [request, error] of whole.refused) this.#errors.set(request, this.#withDeadSources(request, error));

    const ready = whole.accepted.filter((request) => going.includes(request));
    const solution = ready.length === whole.accepted.length ? whole : await solve(this.#manager, ready, this.#limits);
    for (const request of ready.filter((each) => solution.refused.has(each))) {
      this.#errors.set(request, new WaitError("it goes together with another change, which takes a permit"));
    }

    const unmet = await this.#commit(solution);
    if (solution.accepted.length > 1) await this.#retrySeparately(unmet);
  }

  /** After a download or a package's script has failed, only running each request alone shows which is at fault. */
  async #retrySeparately(requests: readonly ChangeRequest[]): Promise<void> {
    let unmet = requests;
    for (const request of requests) {
      // An earlier retry may have met this request too.
      if (!unmet.includes(request)) continue;
      const alone = await solve(this.#manager, [request], this.#limits, unmet);
      if (alone.refused.has(request)) continue;
      await this.#commit(alone);
      unmet = await this.#unmet(unmet);
    }
  }

  /**
   * Throws the error that has stopped a request. If there is none, the request's step is the one to report its change.
   */
  conclude(request: ChangeRequest): void {
    if (this.#errors.has(request)) throw this.#errors.get(request);
    this.#reported.add(request.name);
  }

  /** Returns the lines for the changes that no step has reported. */
  otherLines(): PlannedChange[] {
    const others = [...this.changes.values()].filter(({ name }) => !this.#reported.has(name));
    return others.map((effect) => {
      const line = lineOfEffect(effect);
      if (!this.#installed.get(effect.name)?.broken) return line;
      return { ...line, action: "unpack", detail: `${line.detail}, left unfinished` };
    });
  }

  /** A package that seems not to exist may only be in a source that is down. */
  #withDeadSources({ action }: ChangeRequest, error: unknown): unknown {
    const dead = this.#manager.lastRefresh?.dead ?? [];
    if (action !== "install" || error instanceof RefusalError || dead.length === 0) return error;
    const sources = listSome(dead.map(describeSource), 3);
    return new Error(`${sources} cannot be read, which may be why this fails: ${messageOf(error)}`, { cause: error });
  }

  /**
   * Clears the errors of the requests that are met, and resolves to the others. A package manager also fails over
   * unrelated packages, so only the installed packages show which requests are met.
   */
  async #unmet(requests: readonly ChangeRequest[]): Promise<ChangeRequest[]> {
    const names = requests.map(({ name }) => name);
    const found = await installedUnder(this.#manager, names, this.#installed);
    const unmet = requests.filter(({ action, name, version }) => {
      if (action === "remove") return this.#installed.has(name);
      const current = found.get(name);
      return current === undefined || current.broken || (version !== "" && !satisfies(current.version, version));
    });
    for (const request of requests) {
      if (!unmet.includes(request)) this.#errors.delete(request);
    }
    return unmet;
  }

  /** Runs one transaction. Resolves to the requests that it has not met, and that are worth another try. */
  async #commit({ accepted }: Solution): Promise<ChangeRequest[]> {
    if (accepted.length === 0) return [];
    const { goal, checkPermit } = this.#terms;
    let recordOutcome: (() => Promise<void>) | undefined;
    const approve = async (effects: readonly Effect[]): Promise<void> => {
      this.#installed = await this.#manager.installed();
      const objection = objectionTo(effects, accepted, this.#limits);
      if (objection) throw new RefusalError(objection);
      checkPermit?.(effects, accepted);
      recordOutcome = await this.#recordIntent(effects);
    };
    try {
      await this.#manager.commit(transactionOf(accepted, this.#limits), goal.proxyEnvironment, approve);
      for (const request of accepted) this.#errors.delete(request);
    } catch (error) {
      for (const request of accepted) this.#errors.set(request, error);
      // Running each alone would only wait again.
      if (error instanceof WaitError) return [];
    } finally {
      await recordOutcome?.();
    }
    return this.#unmet(accepted.filter((request) => this.#errors.has(request)));
  }

  /**
   * Notes the checks and restarts that the effects will make necessary, so that they happen even if the agent dies
   * meanwhile. Resolves to a function that records the outcome, and withdraws the notes for effects that did not
   * happen.
   */
  async #recordIntent(effects: readonly Effect[]): Promise<() => Promise<void>> {
    const { goal, wanted, staleAfter } = this.#terms;
    const notes = this.#notes;
    const before = this.#installed;
    const earlier = notes.values;
    const replacedIn = (some: readonly Effect[]): Effect[] => some.filter((each) => isReplacement(each) && each.to);
    const restartsFor = (some: readonly Effect[]): string[] =>
      replacedIn(some).flatMap(({ name }) => entryOf(wanted, name)?.restart ?? []);
    const replaces = replacedIn(effects).length > 0;
    const checks = replaces ? checkedFiles(goal.state) : [];
    const replacedFiles = replaces && earlier.replacedFiles !== "programs" ? staleAfter : earlier.replacedFiles;

    await notes.add("pendingChecks", checks);
    await notes.add("pendingRestarts", restartsFor(effects));
    await notes.change(() => ({ installing: true, replacedFiles }));

    return async () => {
      this.#installed = await this.#manager.installed();
      const touched = effects.map(({ name }) => name);
      const happened = changesBetween(before, this.#installed, touched);
      for (const effect of happened) {
        this.changes.set(effect.name, { ...effect, from: this.changes.get(effect.name)?.from ?? effect.from });
      }

      const needed = [...earlier.pendingRestarts, ...restartsFor(happened)];
      const needless = restartsFor(effects).filter((unit) => !needed.includes(unit));
      await notes.remove("pendingRestarts", needless);
      if (replaces && replacedIn(happened).length === 0) {
        const newChecks = checks.filter((path) => !earlier.pendingChecks.includes(path));
        await notes.remove("pendingChecks", newChecks);
        await notes.change(() => ({ replacedFiles: earlier.replacedFiles }));
      }

      const newPins = pinsInstalledBy(happened, wanted);
      await notes.change(({ installedPins }) => {
        if (Object.keys(newPins).length === 0) return { installing: false };
        return { installing: false, installedPins: { ...installedPins, ...newPins } };
      });
    };
  }
}
