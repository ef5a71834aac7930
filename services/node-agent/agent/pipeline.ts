import type { Change, HostProblem } from "../../../libs/api/index.js";
import { messageOf } from "../../../libs/base/errors.js";
import { recorded } from "../../../libs/base/recorder.js";
import { backoffMs } from "../../../libs/base/waiting.js";
import {
  type Driver,
  type DriverPlan,
  type Goal,
  type HostObservation,
  type Step,
  WaitError,
} from "./drivers/driver.js";
import { changeOf, planOf } from "./system/preview.js";

export type PassControl = Readonly<{
  /** Asked just before each step, so that a hold takes effect in the middle of a pass. */
  allows(step: Step): boolean;
  /** Called for each of a driver's allowed steps before any is taken. If it throws, that step has failed. */
  prepare?(area: string, step: Step): Promise<void>;
  /** Called before a step that is not just another try at one that failed. */
  starting(step: Step): void;
  done(change: Change): void;
  /** Called before a final step, in place of `done`: the agent may be ended before that step returns. */
  announce(change: Change): Promise<void>;
}>;

export type PassResult = {
  /** What still differs from the goal, though the agent may act. */
  problems: HostProblem[];
  /** How many of those are steps that have not had their turn. */
  untried: number;
  /** What differs and was not allowed. */
  pending: Change[];
  warnings: string[];
  watched: string[];
  observed: HostObservation;
  /** Whether any step was tried. */
  acted: boolean;
  /** Whether any step succeeded, which may have cleared the way for another. */
  progressed: boolean;
  /** The final step, if it was taken. The host is going down. */
  ending?: Change;
};

type Failure = Readonly<{ message: string; waiting: boolean; failures: number; retryAtMs: number }>;

const RETRY = { firstMs: 2_000, maxMs: 60_000 };
const RETRY_WAITING = { firstMs: 1_000, maxMs: 5_000 };
/** More repairs of one thing than this are a fight with another program, and each may restart a service. */
const FIGHT = { repairs: 5, withinMs: 60_000 };
const FIGHT_MESSAGE = "another program keeps changing it back; stop that, or hold the host";

/** Some drivers, run in order, with a back-off for each step that fails. */
export class Pipeline {
  readonly #drivers: readonly Driver[];
  #failures = new Map<string, Failure>();
  #successes: Readonly<{ key: string; atMs: number }>[] = [];
  /** When a driver has asked to look again. */
  #recheckAtMs = Number.POSITIVE_INFINITY;

  constructor(drivers: readonly Driver[]) {
    this.#drivers = drivers;
  }

  /** A new goal deserves a fresh try. */
  forgetFailures(): void {
    this.#failures = new Map();
  }

  forgetRepairs(): void {
    this.#successes = [];
  }

  get nextRetryInMs(): number {
    const retriesAtMs = [...this.#failures.values()].map(({ retryAtMs }) => retryAtMs);
    return Math.min(this.#recheckAtMs, ...retriesAtMs) - performance.now();
  }

  /** One failing step stops no other. */
  async pass(goal: Goal, control: PassControl): Promise<PassResult> {
    const lists = { problems: [], pending: [], warnings: [], watched: [] };
    const result: PassResult = { ...lists, untried: 0, observed: {}, acted: false, progressed: false };
    const stillFailing = new Map<string, Failure>();
    this.#recheckAtMs = Number.POSITIVE_INFINITY;
    // Most passes find nothing, so all drivers look at once. After a step, the later ones look again.
    const firstLooks = await Promise.all(this.#drivers.map((driver) => planOf(driver, goal)));

    for (const [index, driver] of this.#drivers.entries()) {
      let plan: DriverPlan = (!result.acted && firstLooks[index]) || (await planOf(driver, goal));
      const outcomes = await this.#takeSteps(driver, plan.steps, control, result);
      if (result.ending) return result;
      const sideEffects = plan.sideEffects?.() ?? [];
      // Only a new observation counts as success.
      if (outcomes.size > 0) {
        plan = await planOf(driver, goal);
        result.acted = true;
      }
      this.#judge(driver, plan, outcomes, control, result, stillFailing);
      for (const line of sideEffects) control.done(changeOf(driver, line));
      if (plan.recheckInMs) this.#recheckAtMs = Math.min(this.#recheckAtMs, performance.now() + plan.recheckInMs);
    }
    this.#failures = stillFailing;
    return result;
  }

  /** Resolves to the error, or else undefined, of each step that it tried. */
  async #takeSteps(
    driver: Driver,
    steps: Step[],
    control: PassControl,
    result: PassResult,
  ): Promise<Map<Step, unknown>> {
    const outcomes = new Map<Step, unknown>();
    const going: Step[] = [];
    for (const step of steps.filter(control.allows)) {
      try {
        await control.prepare?.(driver.area, step);
        going.push(step);
      } catch (error) {
        outcomes.set(step, error);
      }
    }
    for (const step of going) {
      const key = keyOf(driver, step);
      const earlier = this.#failures.get(key);
      if (!control.allows(step) || (earlier && earlier.retryAtMs > performance.now())) continue;
      if (step.final && result.problems.length + result.pending.length > 0) continue;
      try {
        if (this.#isFight(key)) throw new Error(step.whenRepeated ?? FIGHT_MESSAGE);
        if (earlier === undefined) control.starting(step);
        if (step.final && earlier === undefined) {
          await control.announce(changeOf(driver, step));
          // That can take seconds, in which the host may be held or the agent told to stop.
          if (!control.allows(step)) continue;
        }
        await recorded(`${step.action} ${driver.area}`, { "oakum.target": step.target }, () => step.apply(going));
        outcomes.set(step, undefined);
        if (step.final) result.ending = changeOf(driver, step);
      } catch (error) {
        outcomes.set(step, error);
      }
    }
    return outcomes;
  }

  #judge(
    driver: Driver,
    plan: DriverPlan,
    outcomes: ReadonlyMap<Step, unknown>,
    control: PassControl,
    result: PassResult,
    stillFailing: Map<string, Failure>,
  ): void {
    const { area } = driver;
    const remaining = new Map(plan.steps.map((step) => [keyOf(driver, step), step]));
    const errors = new Map<string, unknown>();
    for (const [step, error] of outcomes) {
      const key = keyOf(driver, step);
      if (error !== undefined) errors.set(key, error);
      else if (remaining.has(key))
        errors.set(key, remaining.get(key)?.whenRepeated ?? `it still differs after the ${step.action} succeeded`);
      else {
        result.progressed = true;
        this.#successes.push({ key, atMs: performance.now() });
        if (!step.quiet || step.hasChanged?.()) control.done(changeOf(driver, step));
      }
    }
    result.problems.push(...(plan.blocked ?? []).map((blocked) => ({ area, waiting: false, ...blocked })));
    for (const step of plan.steps) {
      const key = keyOf(driver, step);
      if (!control.allows(step)) {
        if (!step.quiet) result.pending.push(changeOf(driver, step));
        continue;
      }
      const failure = errors.has(key)
        ? failureAfter(errors.get(key), this.#failures.get(key))
        : this.#failures.get(key);
      if (failure) stillFailing.set(key, failure);
      else result.untried++;
      const { message = `the ${step.action} comes after the other steps`, waiting = true } = failure ?? {};
      result.problems.push({ area, target: step.target, message, waiting });
    }
    result.warnings.push(...(plan.warnings ?? []));
    result.watched.push(...(plan.watched ?? []));
    result.observed = { ...result.observed, ...plan.observed };
  }

  #isFight(key: string): boolean {
    this.#successes = this.#successes.filter(({ atMs }) => performance.now() - atMs < FIGHT.withinMs);
    return this.#successes.filter((success) => success.key === key).length >= FIGHT.repairs;
  }
}

const keyOf = ({ area }: Driver, { action, target }: Step): string => `${area} ${action} ${target}`;

function failureAfter(error: unknown, earlier: Failure | undefined): Failure {
  const waiting = error instanceof WaitError;
  const failures = (earlier?.failures ?? 0) + 1;
  const retryAtMs = performance.now() + backoffMs(waiting ? RETRY_WAITING : RETRY, failures);
  return { message: messageOf(error), waiting, failures, retryAtMs };
}
