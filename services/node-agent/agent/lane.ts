import type { Change, HostProblem } from "../../../libs/api/index.js";
import { messageOf } from "../../../libs/base/errors.js";
import { backoffMs } from "../../../libs/base/waiting.js";
import { inSpan } from "../../../libs/telemetry/spans.js";
import type { Driver, Goal, Step } from "../drivers/driver.js";
import { changeOf } from "../drivers/preview.js";

export type PassObserver = Readonly<{
  /** Called before a step that is not just another try at one that failed. */
  starting(): void;
  done(change: Change): void;
}>;

type Failure = Readonly<{ message: string; failures: number; retryAtMs: number }>;

/** Some drivers, run in order, with a back-off for each step that fails. */
export class Lane {
  readonly #drivers: readonly Driver[];
  #failures = new Map<string, Failure>();

  constructor(drivers: readonly Driver[]) {
    this.#drivers = drivers;
  }

  /** A new goal deserves a fresh try. */
  forgetFailures(): void {
    this.#failures = new Map();
  }

  /** One failing step stops no other. Resolves to what still differs from the goal. */
  async pass(goal: Goal, observer: PassObserver): Promise<HostProblem[]> {
    const problems: HostProblem[] = [];
    const stillFailing = new Map<string, Failure>();
    for (const driver of this.#drivers) {
      const found = await this.#converge(driver, goal, observer, stillFailing).catch((error: unknown) => [
        { target: "", message: messageOf(error) },
      ]);
      problems.push(...found.map((problem) => ({ area: driver.area, ...problem })));
    }
    this.#failures = stillFailing;
    return problems;
  }

  async #converge(
    driver: Driver,
    goal: Goal,
    observer: PassObserver,
    stillFailing: Map<string, Failure>,
  ): Promise<Omit<HostProblem, "area">[]> {
    const keyOf = ({ action, target }: Step): string => `${driver.area} ${action} ${target}`;
    const errors = new Map<string, string>();
    const applied: Step[] = [];
    let plan = await driver.plan(goal);
    for (const step of plan.steps) {
      const earlier = this.#failures.get(keyOf(step));
      if (earlier && earlier.retryAtMs > performance.now()) continue;
      if (earlier === undefined) observer.starting();
      try {
        await inSpan(`${step.action} ${driver.area}`, { attributes: { "oakum.target": step.target } }, step.apply);
        applied.push(step);
      } catch (error) {
        errors.set(keyOf(step), messageOf(error));
      }
    }
    // Only a new observation counts as success.
    if (applied.length + errors.size > 0) plan = await driver.plan(goal);

    const remaining = new Set(plan.steps.map(keyOf));
    for (const step of applied) {
      if (remaining.has(keyOf(step))) errors.set(keyOf(step), `it still differs after the ${step.action} succeeded`);
      else observer.done(changeOf(driver, step));
    }
    const unfinished = plan.steps.map((step) => {
      const earlier = this.#failures.get(keyOf(step));
      const message = errors.get(keyOf(step));
      const failures = (earlier?.failures ?? 0) + 1;
      const retryAtMs = performance.now() + backoffMs({ firstMs: 2_000, longestMs: 60_000 }, failures);
      const failure = message === undefined ? earlier : { message, failures, retryAtMs };
      if (failure) stillFailing.set(keyOf(step), failure);
      return { target: step.target, message: failure?.message ?? `the ${step.action} comes in the next pass` };
    });
    return [...plan.blocked, ...unfinished];
  }
}
