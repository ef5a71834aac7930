import type { Change, HostProblem } from "../../../libs/api/index.js";
import { messageOf } from "../../../libs/base/errors.js";
import { recorded } from "../../../libs/base/recorder.js";
import { backoffMs } from "../../../libs/base/waiting.js";
import {
  type Driver,
  type DriverPlan,
  type Goal,
  type HostObservation,
  type ObservedUnit,
  type Step,
  WaitError,
} from "./drivers/driver.js";
import { causeOfHold, type HeldStep, StepOrder } from "./step-order.js";
import { changeOf, planOf } from "./system/preview.js";

/** How the caller of a pass decides which steps are taken, and hears of them. */
export type PassControl = Readonly<{
  /** Called again just before each step, so that a hold takes effect in the middle of a pass. */
  allows(step: Step): boolean;
  /** Called for each of a driver's allowed steps before any is taken. If it throws, that step has failed. */
  prepare?(area: string, step: Step): Promise<void>;
  /** Called before a step, unless that is a retry of one that failed. */
  starting(step: Step): void;
  done(change: Change): void;
  /** Called before a final step, in place of `done`, because the agent may be ended before that step returns. */
  announce(change: Change): Promise<void>;
}>;

export type PassResult = {
  /** What still differs from the goal, although the agent is allowed to change it. */
  problems: HostProblem[];
  /** The steps that wait for one of the problems. They are kept apart, so that a trial does not wait for them. */
  heldBack: HostProblem[];
  /** How many of the problems are steps that have not been tried yet. */
  untried: number;
  /** What differs from the goal and was not allowed. */
  pending: Change[];
  warnings: string[];
  watched: string[];
  polledUnits: ObservedUnit[];
  observed: HostObservation;
  /** Whether any step was tried. */
  acted: boolean;
  /** Whether any step succeeded, which may have cleared the way for another. */
  progressed: boolean;
  /** The final step, if it was taken. The host is then going down. */
  ending?: Change;
};

type StepFailure = Readonly<{ message: string; waiting: boolean; failures: number; retryAtMs: number }>;

/** The error of each step that was tried, or undefined if it succeeded. */
type StepOutcomes = Map<Step, unknown>;

/** The working state of one pass. `failures` collects, by key, the steps that still fail. */
type PassInProgress = Readonly<{
  control: PassControl;
  result: PassResult;
  failures: Map<string, StepFailure>;
  order: StepOrder;
  held: HeldStep[];
}>;

const RETRY_FAILED = { firstMs: 2_000, maxMs: 60_000 };
const RETRY_WAITING = { firstMs: 1_000, maxMs: 5_000 };

/** Repairing one thing this often means that another program undoes it, and each repair may restart a service. */
const MAX_REPAIRS = 5;
const REPAIR_WINDOW_MS = 60_000;
const TOO_MANY_REPAIRS = "another program keeps changing it back; stop that, or hold the host";

/** Identifies a step across passes, each of which plans new Step objects. */
function keyOf({ area }: Driver, { action, target }: Step): string {
  return `${area} ${action} ${target}`;
}

function nextFailure(error: unknown, earlier: StepFailure | undefined): StepFailure {
  const waiting = error instanceof WaitError;
  const failures = (earlier?.failures ?? 0) + 1;
  const retryAtMs = performance.now() + backoffMs(waiting ? RETRY_WAITING : RETRY_FAILED, failures);
  return { message: messageOf(error), waiting, failures, retryAtMs };
}

function emptyResult(): PassResult {
  return {
    problems: [],
    heldBack: [],
    untried: 0,
    pending: [],
    warnings: [],
    watched: [],
    polledUnits: [],
    observed: {},
    acted: false,
    progressed: false,
  };
}

/** Adds everything of a plan but its steps to the result. */
function collectFindings({ area }: Driver, plan: DriverPlan, result: PassResult): void {
  result.problems.push(...(plan.blocked ?? []).map((blocked) => ({ area, waiting: false, ...blocked })));
  result.warnings.push(...(plan.warnings ?? []));
  result.watched.push(...(plan.watched ?? []));
  result.polledUnits.push(...(plan.polledUnits ?? []));
  result.observed = { ...result.observed, ...plan.observed };
}

/** Runs a list of drivers in order, with a backoff for each step that fails. */
export class Pipeline {
  readonly #drivers: readonly Driver[];
  #failures = new Map<string, StepFailure>();
  #successes: Readonly<{ key: string; atMs: number }>[] = [];
  /** The earliest time at which a driver has asked to plan again. */
  #recheckAtMs = Number.POSITIVE_INFINITY;

  constructor(drivers: readonly Driver[]) {
    this.#drivers = drivers;
  }

  /** Lets the next pass retry every failed step at once. */
  forgetFailures(): void {
    this.#failures = new Map();
  }

  /** Resets the count of repairs. */
  forgetRepairs(): void {
    this.#successes = [];
  }

  get nextRetryInMs(): number {
    const retriesAtMs = [...this.#failures.values()].map(({ retryAtMs }) => retryAtMs);
    return Math.min(this.#recheckAtMs, ...retriesAtMs) - performance.now();
  }

  /** Plans and takes the steps of each driver once. A step that fails stops only those that depend on it. */
  async pass(goal: Goal, control: PassControl): Promise<PassResult> {
    const result = emptyResult();
    this.#recheckAtMs = Number.POSITIVE_INFINITY;

    // Most passes find nothing, so all drivers plan at once. After a step, the later drivers plan again.
    const firstPlans = await Promise.all(
      this.#drivers.map(async (driver) => [driver, await planOf(driver, goal)] as const),
    );
    const pass: PassInProgress = {
      control,
      result,
      failures: new Map(),
      order: new StepOrder(goal.state, firstPlans),
      held: [],
    };
    for (const [driver, firstPlan] of firstPlans) {
      await this.#runDriver(driver, result.acted ? await planOf(driver, goal) : firstPlan, goal, pass);
      if (result.ending) return result;
    }

    this.#collectHeldSteps(pass);
    this.#failures = pass.failures;
    return result;
  }

  /** Takes a driver's steps in rounds, because one of them may be what another waits for. */
  async #runDriver(driver: Driver, firstPlan: DriverPlan, goal: Goal, pass: PassInProgress): Promise<void> {
    const { control, result, order } = pass;
    const errors = new Map<string, unknown>();
    const isFree = (step: Step): boolean => order.unmetDependencies(driver, step).length === 0;
    let plan = firstPlan;
    order.notePlan(driver, plan);

    let steps = plan.steps.filter(isFree);
    while (steps.length > 0) {
      const heldKeys = plan.steps.filter((step) => !steps.includes(step)).map((step) => keyOf(driver, step));
      const outcomes = await this.#takeSteps(driver, steps, pass);
      if (result.ending) return;
      if (outcomes.size === 0) break;

      const sideEffects = plan.sideEffects?.() ?? [];
      // A step counts as done only if a new plan no longer has it.
      plan = await planOf(driver, goal);
      result.acted = true;
      order.notePlan(driver, plan);
      for (const [key, error] of this.#verifySteps(driver, outcomes, plan.steps, pass)) errors.set(key, error);
      for (const sideEffect of sideEffects) control.done(changeOf(driver, sideEffect));
      steps = plan.steps.filter((step) => heldKeys.includes(keyOf(driver, step)) && isFree(step));
    }

    collectFindings(driver, plan, result);
    this.#collectRemainingSteps(driver, plan.steps, errors, pass);
    if (plan.recheckInMs) this.#recheckSoon(plan.recheckInMs);
  }

  #recheckSoon(inMs: number): void {
    this.#recheckAtMs = Math.min(this.#recheckAtMs, performance.now() + inMs);
  }

  /** Adds each step that waits for another entry to the result, in the way that suits what it waits for. */
  #collectHeldSteps({ held, result }: PassInProgress): void {
    const causes = held.map((each) => ({ ...each, cause: causeOfHold(each, held, result) }));
    for (const { driver, step, cause } of causes) {
      const problem = { area: driver.area, target: step.target, message: `it waits for ${cause.id}`, waiting: true };
      if (cause.kind === "failed") {
        result.heldBack.push({ ...problem, message: `${problem.message}, which has failed` });
      } else if (cause.kind === "pending") {
        result.pending.push(changeOf(driver, step));
      } else {
        result.problems.push(problem);
        result.untried++;
        this.#recheckSoon(RETRY_WAITING.maxMs);
      }
    }
  }

  async #takeSteps(driver: Driver, steps: readonly Step[], pass: PassInProgress): Promise<StepOutcomes> {
    const { control, result } = pass;
    const outcomes: StepOutcomes = new Map();

    const prepared: Step[] = [];
    for (const step of steps.filter(control.allows)) {
      try {
        await control.prepare?.(driver.area, step);
        prepared.push(step);
      } catch (error) {
        outcomes.set(step, error);
      }
    }

    for (const step of prepared) {
      if (!this.#isDue(driver, step, pass)) continue;
      try {
        const wasTaken = await this.#takeStep(driver, step, prepared, control);
        if (!wasTaken) continue;
        outcomes.set(step, undefined);
        if (step.final) result.ending = changeOf(driver, step);
      } catch (error) {
        outcomes.set(step, error);
      }
    }
    return outcomes;
  }

  #isDue(driver: Driver, step: Step, { control, result, held }: PassInProgress): boolean {
    if (!control.allows(step)) return false;

    const failure = this.#failures.get(keyOf(driver, step));
    if (failure && failure.retryAtMs > performance.now()) return false;

    const hasOtherWork = result.problems.length + result.pending.length + held.length > 0;
    return !(step.final && hasOtherWork);
  }

  /** Resolves to false if the step was called off at the last moment. */
  async #takeStep(driver: Driver, step: Step, prepared: readonly Step[], control: PassControl): Promise<boolean> {
    const key = keyOf(driver, step);
    if (this.#countRecentSuccesses(key) >= MAX_REPAIRS) throw new Error(step.whenRepeated ?? TOO_MANY_REPAIRS);

    const isFirstTry = !this.#failures.has(key);
    if (isFirstTry) control.starting(step);
    if (isFirstTry && step.final) {
      await control.announce(changeOf(driver, step));
      // Announcing can take seconds, in which the host may be held or the agent told to stop.
      if (!control.allows(step)) return false;
    }

    await recorded(`${step.action} ${driver.area}`, { "oakum.target": step.target }, () => step.apply(prepared));
    return true;
  }

  /** Reports the steps that have had their effect, and returns the errors of the others by key. */
  #verifySteps(
    driver: Driver,
    outcomes: StepOutcomes,
    remainingSteps: readonly Step[],
    { control, result, order }: PassInProgress,
  ): Map<string, unknown> {
    const remaining = new Map(remainingSteps.map((step) => [keyOf(driver, step), step]));
    const errors = new Map<string, unknown>();

    for (const [step, error] of outcomes) {
      const key = keyOf(driver, step);
      const repeated = remaining.get(key);
      if (error !== undefined) {
        errors.set(key, error);
      } else if (repeated) {
        errors.set(key, repeated.whenRepeated ?? `it still differs after the ${step.action} succeeded`);
      } else {
        result.progressed = true;
        this.#recordSuccess(key);
        order.noteProgress(driver);
        if (step.hasChanged?.() ?? !step.quiet) control.done(changeOf(driver, step));
      }
    }
    return errors;
  }

  /**
   * Adds each step that is still planned to the result: as pending if it is not allowed, and as a problem unless
   * it is held.
   */
  #collectRemainingSteps(
    driver: Driver,
    steps: readonly Step[],
    errors: ReadonlyMap<string, unknown>,
    pass: PassInProgress,
  ): void {
    const { control, result, order, held } = pass;
    for (const step of steps) {
      if (!control.allows(step)) {
        if (!step.quiet) result.pending.push(changeOf(driver, step));
        continue;
      }

      const waitsFor = errors.has(keyOf(driver, step)) ? [] : order.unmetDependencies(driver, step);
      if (waitsFor.length > 0) held.push({ driver, step, waitsFor });
      else this.#collectProblem(driver, step, errors, pass);
    }
  }

  #collectProblem(
    driver: Driver,
    step: Step,
    errors: ReadonlyMap<string, unknown>,
    { result, failures }: PassInProgress,
  ): void {
    const key = keyOf(driver, step);
    const earlier = this.#failures.get(key);
    const failure = errors.has(key) ? nextFailure(errors.get(key), earlier) : earlier;
    if (failure) failures.set(key, failure);
    else result.untried++;

    const { message, waiting } = failure ?? {
      message: `the ${step.action} comes after the other steps`,
      waiting: true,
    };
    result.problems.push({ area: driver.area, target: step.target, message, waiting });
  }

  #recordSuccess(key: string): void {
    const nowMs = performance.now();
    const recent = this.#successes.filter(({ atMs }) => nowMs - atMs < REPAIR_WINDOW_MS);
    this.#successes = [...recent, { key, atMs: nowMs }];
  }

  #countRecentSuccesses(key: string): number {
    const nowMs = performance.now();
    return this.#successes.filter((success) => success.key === key && nowMs - success.atMs < REPAIR_WINDOW_MS).length;
  }
}
