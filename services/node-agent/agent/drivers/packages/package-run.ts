import type { HostProfileSpec } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { listSome } from "../../../../../libs/base/text.js";
import { type Goal, type PlannedChange, WaitError } from "../driver.js";
import { checkOf } from "../files/files.js";
import type { Installed } from "../host/installed-packages.js";
import type { Notes } from "../host/notes.js";
import type { PackageManager } from "../host/package-manager.js";
import { installedUnder } from "../host/package-names.js";
import { describeSource } from "../host/package-sources.js";
import type { Effect } from "../host/package-transaction.js";
import { satisfies } from "../host/package-versions.js";
import { isDowngrade, isReplacement, type Limits, objectionTo, type Request } from "./objections.js";
import { RefusalError, type Solution, solve, transactionOf } from "./solve.js";

export type RunTerms = Omit<Limits, "installed"> &
  Readonly<{
    goal: Goal;
    /** Which replaced files make a service need a restart. */
    staleAfter: "libraries" | "programs";
    /** Throws unless the permit that the requests have covers these effects. */
    checkPermit?(effects: readonly Effect[], requests: readonly Request[]): void;
  }>;

/** How a change of one package is reported. */
export function lineOfEffect(effect: Effect): PlannedChange {
  const { name: target, from, to } = effect;
  if (from === "") return { action: "install", target, detail: to };
  if (to === "") return { action: "remove", target, detail: from };
  if (from === to) return { action: "finish", target, detail: to };
  return { action: isDowngrade(effect) ? "downgrade" : "upgrade", target, detail: `${from} → ${to}` };
}

/** What has become of the packages that a run was to change, and of those that were unfinished before it. */
export function changesBetween(before: Installed, after: Installed, touched: readonly string[]): Effect[] {
  const unfinished = [...before.keys()].filter((name) => before.get(name)?.broken);
  return [...new Set([...touched, ...unfinished])].flatMap((name) => {
    const from = before.get(name)?.version ?? "";
    const to = after.get(name)?.version ?? "";
    const isFinished = unfinished.includes(name) && !after.get(name)?.broken;
    return from !== to || isFinished ? { name, from, to } : [];
  });
}

function checkedFiles({ files }: HostProfileSpec): string[] {
  return Object.entries(files).flatMap(([path, file]) => (checkOf(file).length > 0 ? path : []));
}

/** Carries out requests in as few transactions as it can, and keeps account of what has really changed. */
export class PackageRun {
  /** By package, whether it was requested or not, and whether or not its transaction succeeded. */
  readonly changes = new Map<string, Effect>();
  readonly #manager: PackageManager;
  readonly #notes: Notes;
  readonly #terms: RunTerms;
  readonly #errors = new Map<Request, unknown>();
  readonly #reported = new Set<string>();
  #installed: Installed = new Map();

  constructor({ packages, notes }: PackageSystem, terms: RunTerms) {
    this.#manager = packages;
    this.#notes = notes;
    this.#terms = terms;
  }

  get #limits(): Limits {
    return { ...this.#terms, installed: this.#installed };
  }

  /** `going` may go ahead now. The rest of `all` waits for a permit, but has its say in what is refused. */
  async carryOut(going: readonly Request[], all: readonly Request[] = going): Promise<void> {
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

    let left = await this.#commit(solution);
    if (solution.accepted.length === 1) return;
    // A download or a package's script has failed, and only running each alone shows whose.
    for (const request of left) {
      if (!left.includes(request)) continue;
      const alone = await solve(this.#manager, [request], this.#limits, left);
      if (alone.refused.has(request)) continue;
      await this.#commit(alone);
      left = await this.#unmet(left);
    }
  }

  /** Throws what has stopped a request. Otherwise, reporting it is left to its step. */
  conclude(request: Request): void {
    if (this.#errors.has(request)) throw this.#errors.get(request);
    this.#reported.add(request.name);
  }

  /** The changes that no step has reported. */
  otherLines(): PlannedChange[] {
    const others = [...this.changes.values()].filter(({ name }) => !this.#reported.has(name));
    return others.map((effect) => {
      const line = lineOfEffect(effect);
      if (!this.#installed.get(effect.name)?.broken) return line;
      return { ...line, action: "unpack", detail: `${line.detail}, left unfinished` };
    });
  }

  /** A package that seems not to exist may only be in a source that is down. */
  #withDeadSources({ action }: Request, error: unknown): unknown {
    const dead = this.#manager.lastRefresh?.dead ?? [];
    if (action !== "install" || error instanceof RefusalError || dead.length === 0) return error;
    const sources = listSome(dead.map(describeSource), 3);
    return new Error(`${sources} cannot be read, which may be why this fails: ${messageOf(error)}`, { cause: error });
  }

  /** A package manager also fails over other people's packages, so only the host can tell which requests are met. */
  async #unmet(requests: readonly Request[]): Promise<Request[]> {
    const names = requests.map(({ name }) => name);
    const found = await installedUnder(this.#manager, names, this.#installed);
    const unmet = requests.filter(({ action, name, version }) => {
      if (action === "remove") return this.#installed.has(name);
      const have = found.get(name);
      return have === undefined || have.broken || (version !== "" && !satisfies(have.version, version));
    });
    for (const request of requests) if (!unmet.includes(request)) this.#errors.delete(request);
    return unmet;
  }

  /** Resolves to the requests that it has not met, and that are worth another try. */
  async #commit({ accepted }: Solution): Promise<Request[]> {
    if (accepted.length === 0) return [];
    const { goal, checkPermit } = this.#terms;
    let settleAccount: (() => Promise<void>) | undefined;
    const approve = async (effects: readonly Effect[]): Promise<void> => {
      this.#installed = await this.#manager.installed();
      const objection = objectionTo(effects, accepted, this.#limits);
      if (objection) throw new RefusalError(objection);
      checkPermit?.(effects, accepted);
      settleAccount = await this.#openAccount(effects);
    };
    try {
      await this.#manager.commit(transactionOf(accepted, this.#limits), goal.proxyEnvironment, approve);
      for (const request of accepted) this.#errors.delete(request);
    } catch (error) {
      for (const request of accepted) this.#errors.set(request, error);
      // Running each alone would only wait again.
      if (error instanceof WaitError) return [];
    } finally {
      await settleAccount?.();
    }
    return this.#unmet(accepted.filter((request) => this.#errors.has(request)));
  }

  /**
   * Notes what the effects will make necessary, so that it is done even if the agent dies meanwhile. Resolves to the
   * function that records what has come of them, and takes back the notes for those that have not happened.
   */
  async #openAccount(effects: readonly Effect[]): Promise<() => Promise<void>> {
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

      const owed = [...earlier.pendingRestarts, ...restartsFor(happened)];
      const needless = restartsFor(effects).filter((unit) => !owed.includes(unit));
      await notes.remove("pendingRestarts", needless);
      if (replaces && replacedIn(happened).length === 0) {
        const newChecks = checks.filter((path) => !earlier.pendingChecks.includes(path));
        await notes.remove("pendingChecks", newChecks);
        await notes.change(() => ({ replacedFiles: earlier.replacedFiles }));
      }

      // A pin counts even if its script has failed, as going back from it is how that is undone.
      const pins = happened.flatMap(({ name, to }) => {
        const pin = entryOf(wanted, name)?.version;
        return pin && satisfies(to, pin) ? [[name, pin] as const] : [];
      });
      const newPins = Object.fromEntries(pins);
      await notes.change(({ installedPins }) => ({
        installing: false,
        ...(pins.length > 0 && { installedPins: { ...installedPins, ...newPins } }),
      }));
    };
  }
}

export type PackageSystem = Readonly<{ packages: PackageManager; notes: Notes }>;
