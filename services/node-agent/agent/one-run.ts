// Converges a host once, with no hub, for `oakum host apply`.
import { type Assignment, type Change, type HostProblem, ProfileMode } from "../../../libs/api/index.js";
import { toDuration } from "../../../libs/api/units.js";
import { sleep } from "../../../libs/base/waiting.js";
import { type Driver, type Goal, goalOf } from "./drivers/driver.js";
import { type PassControl, type PassResult, Pipeline } from "./pipeline.js";
import type { HostSystem } from "./system/host-system.js";
import { createPipelines } from "./system/pipelines.js";
import { describeFailure, type HealthCheck, isFailing } from "./trial/checks.js";
import { FAST_CHECK_INTERVAL_MS } from "./trial/health-watch.js";
import { Trial, type TrialOutcome } from "./trial/trial.js";

export type RunResult = Readonly<{ changes: Change[]; pending: Change[]; problems: HostProblem[]; warnings: string[] }>;

export type RunObserver = Readonly<{
  done(change: Change): void;
  waiting(problem: Pick<HostProblem, "message">): void;
}>;

export type RunRequest = Readonly<{
  assignment: Assignment;
  /** The assignment of the last run that succeeded, if that is known. */
  before: Assignment | undefined;
}>;

const RETRY_WAITING_MS = 1_000;

const UNPROVED: HostProblem = {
  area: "trial",
  target: "",
  message: "the change has not proved itself yet",
  waiting: true,
};

/** Returns the problem to wait for, if time alone may solve all that this change has caused. */
function problemToWaitFor({ problems }: PassResult, pipeline: Pipeline): HostProblem | undefined {
  const onlyWaits = problems.every(({ waiting, predatesChange }) => waiting || predatesChange);
  const hasRetry = pipeline.nextRetryInMs < Number.POSITIVE_INFINITY;
  return onlyWaits && hasRetry ? problems.find(({ waiting }) => waiting) : undefined;
}

function problemsOfChecks(checks: readonly HealthCheck[]): HostProblem[] {
  return checks
    .filter(isFailing)
    .map(({ area, target, failure }) => ({ area, target, message: failure, waiting: false }));
}

class SingleRun {
  readonly #request: RunRequest;
  readonly #observer: RunObserver;
  readonly #signal: AbortSignal;
  readonly #drivers: readonly Driver[];
  readonly #pipeline: Pipeline;
  readonly #trial: Trial;
  readonly #goal: Goal;
  readonly #isObserved: boolean;
  readonly #changes: Change[] = [];

  readonly #control: PassControl = {
    allows: () => !this.#isObserved,
    prepare: (area, step) => this.#trial.prepare(area, step, this.#request.assignment),
    starting: () => {},
    announce: async () => {},
    done: (change) => {
      this.#changes.push(change);
      this.#trial.restartSoakTimer();
      this.#observer.done(change);
    },
  };

  constructor(system: HostSystem, request: RunRequest, observer: RunObserver, signal: AbortSignal) {
    const { firewall, software } = createPipelines(system);
    this.#request = request;
    this.#observer = observer;
    this.#signal = signal;
    this.#drivers = [...firewall, ...software];
    this.#pipeline = new Pipeline(this.#drivers);
    this.#trial = new Trial(system);
    this.#goal = goalOf(request.assignment);
    this.#isObserved = this.#goal.state.mode === ProfileMode.OBSERVE;
  }

  async run(): Promise<RunResult> {
    if (!this.#isObserved) await this.#openTrial();
    const converged = await this.#converge();
    const result = this.#isObserved ? converged : await this.#awaitVerdict(converged);
    const heldBack = result.problems.length > 0 ? result.heldBack : [];
    return { ...result, problems: [...result.problems, ...heldBack], changes: this.#changes };
  }

  async #openTrial(): Promise<void> {
    const { assignment, before } = this.#request;
    // An earlier run may have been interrupted while it was rolling back.
    await this.#trial.rollBack(this.#control.done);
    await this.#trial.reopen();
    await this.#trial.open(before ?? { ...assignment, state: undefined }, assignment, []);
  }

  /** Takes steps until none is left that succeeds. It waits for other programs' locks until the signal aborts. */
  async #converge(pipeline = this.#pipeline, goal = this.#goal): Promise<PassResult> {
    for (;;) {
      const result = await pipeline.pass(goal, this.#control);
      if (result.ending) this.#control.done(result.ending);
      if (result.ending || this.#signal.aborted) return result;

      if (!result.progressed) {
        const problem = problemToWaitFor(result, pipeline);
        if (problem === undefined) return result;
        await this.#wait(describeFailure(problem), RETRY_WAITING_MS);
      }
      pipeline.forgetFailures();
    }
  }

  async #wait(message: string, durationMs: number): Promise<void> {
    this.#observer.waiting({ message });
    await sleep(durationMs, this.#signal);
  }

  /** Checks the host until the trial has a verdict. Resolves to the last pass, with the problems to report. */
  async #awaitVerdict(converged: PassResult): Promise<PassResult> {
    const { assignment } = this.#request;
    const trial = this.#trial;
    let result = converged;

    while (!result.ending && !this.#signal.aborted) {
      const checks = await trial.check(assignment);
      const failing = problemsOfChecks(checks);
      // A single run does not retry a failed step for long, and this one has done no harm.
      if (result.problems.length > 0 && failing.length === 0) break;

      const judged = checks.length > 0 ? assignment : { ...assignment, minReady: toDuration(0) };
      const outcome = await trial.judge(judged, checks, { problems: result.problems, isPartial: false });
      if (outcome !== "waiting") return this.#conclude(outcome, result, failing);

      await this.#wait(`on trial: ${trial.report(assignment, false).trial}`, FAST_CHECK_INTERVAL_MS);
      if (failing.length > 0) result = await this.#converge();
    }
    return this.#endWithoutVerdict(result);
  }

  async #conclude(outcome: TrialOutcome, result: PassResult, failing: HostProblem[]): Promise<PassResult> {
    if (outcome === "rolling-back") return { ...result, problems: await this.#rollBack() };
    if (outcome === "passed")
      return failing.length > 0 ? { ...result, problems: failing } : this.#awaitSteadyUnits(result);

    const { problem } = this.#trial.report(this.#request.assignment, false);
    await this.#trial.abandon();
    return problem ? { ...result, problems: [problem] } : result;
  }

  async #endWithoutVerdict(result: PassResult): Promise<PassResult> {
    // A trial that was cut short stays open, so that the next run can still roll back.
    if (this.#signal.aborted) return result.problems.length > 0 ? result : { ...result, problems: [UNPROVED] };
    await this.#trial.abandon();
    return result;
  }

  async #rollBack(): Promise<HostProblem[]> {
    const { assignment, before } = this.#request;
    const trial = this.#trial;
    await trial.rollBack(this.#control.done);

    // Without the earlier declaration, a whole pass would release what an earlier run has set up.
    const drivers = before ? this.#drivers : this.#drivers.filter(({ area }) => area === "service");
    const { problems } = await this.#converge(new Pipeline(drivers), goalOf(trial.inForce(assignment)));

    const { problem } = trial.report(assignment, true);
    await trial.abandon();
    return problem ? [problem, ...problems] : problems;
  }

  /**
   * A trial takes no time if nothing has changed, and it excuses a unit that was crashing before, so this waits too.
   */
  async #awaitSteadyUnits(converged: PassResult): Promise<PassResult> {
    let result = converged;
    for (;;) {
      const unsteady = result.observed.unsteadyUnits ?? [];
      const [first] = unsteady;
      if (first === undefined) return result;
      if (this.#signal.aborted || unsteady.some(({ waiting }) => !waiting))
        return { ...result, problems: [...unsteady] };

      await this.#wait(describeFailure(first), FAST_CHECK_INTERVAL_MS);
      result = await this.#converge();
    }
  }
}

/** Running this counts as the permit. What it changes has to pass the same trial as under a hub. */
export function convergeOnce(
  system: HostSystem,
  request: RunRequest,
  observer: RunObserver,
  signal: AbortSignal,
): Promise<RunResult> {
  return new SingleRun(system, request, observer, signal).run();
}
