import { type Assignment, type Change, type HostProblem, ProfileMode } from "../../../libs/api/index.js";
import { toDuration } from "../../../libs/api/units.js";
import { sleep } from "../../../libs/base/waiting.js";
import { type Driver, type Goal, goalOf } from "./drivers/driver.js";
import { type PassControl, type PassResult, Pipeline } from "./pipeline.js";
import type { HostSystem } from "./system/host-system.js";
import { createPipelines } from "./system/pipelines.js";
import { describeFailure } from "./trial/checks.js";
import { LOOK_CLOSELY_MS } from "./trial/health-watch.js";
import { Trial } from "./trial/trial.js";

export type RunResult = Readonly<{ changes: Change[]; pending: Change[]; problems: HostProblem[]; warnings: string[] }>;
export type RunObserver = Readonly<{
  done(change: Change): void;
  waiting(problem: Pick<HostProblem, "message">): void;
}>;

/** `before` is what the last run that succeeded was given, if that is known. */
export type Run = Readonly<{ assignment: Assignment; before: Assignment | undefined }>;

/** Takes steps until none is left that succeeds. It waits for others' locks until the signal aborts. */
async function converge(
  lane: Pipeline,
  goal: Goal,
  control: PassControl,
  observer: RunObserver,
  signal: AbortSignal,
): Promise<PassResult> {
  for (;;) {
    const result = await lane.pass(goal, control);
    const { problems, progressed, ending } = result;
    if (ending) control.done(ending);
    const waiting = problems.find(({ waiting }) => waiting);
    const onlyWaits = problems.every((problem) => problem.waiting || problem.predatesChange);
    const waits = waiting && onlyWaits && lane.nextRetryInMs < Number.POSITIVE_INFINITY;
    if (ending || signal.aborted || !(progressed || waits)) return result;
    if (waits && !progressed) {
      observer.waiting({ message: describeFailure(waiting) });
      await sleep(1_000, signal);
    }
    lane.forgetFailures();
  }
}

/** Converges once, with no hub. Running it is the permit, and what it changes has to pass the same trial. */
export async function convergeOnce(
  system: HostSystem,
  { assignment, before }: Run,
  observer: RunObserver,
  signal: AbortSignal,
): Promise<RunResult> {
  const { firewall, software } = createPipelines(system);
  const drivers = [...firewall, ...software];
  const lane = new Pipeline(drivers);
  const trial = new Trial(system);
  const goal = goalOf(assignment);
  const isObserved = goal.state.mode === ProfileMode.OBSERVE;
  const changes: Change[] = [];
  const control: PassControl = {
    allows: () => !isObserved,
    prepare: (area, step) => trial.prepare(area, step, assignment),
    starting: () => {},
    announce: async () => {},
    done(change) {
      changes.push(change);
      trial.interrupt();
      observer.done(change);
    },
  };

  async function goBack(): Promise<HostProblem[]> {
    await trial.goBack(control.done);
    // Without the earlier declaration, a whole pass would release what an earlier run has set up.
    const isOwed = ({ area }: Driver): boolean => before !== undefined || area === "service";
    const fallback = goalOf(trial.inForce(assignment));
    const { problems } = await converge(new Pipeline(drivers.filter(isOwed)), fallback, control, observer, signal);
    const { problem } = trial.report(assignment, true);
    await trial.abandon();
    return problem ? [problem, ...problems] : problems;
  }

  /** A trial takes no time if nothing has changed, and it excuses a unit that was crashing before. */
  async function awaitSteadyUnits(): Promise<HostProblem[]> {
    for (;;) {
      const [first, ...others] = result.observed.unsteadyUnits ?? [];
      if (first === undefined) return result.problems;
      const unsteady = [first, ...others];
      if (signal.aborted || unsteady.some(({ waiting }) => !waiting)) return unsteady;
      observer.waiting({ message: describeFailure(first) });
      await sleep(LOOK_CLOSELY_MS, signal);
      result = await converge(lane, goal, control, observer, signal);
    }
  }

  if (!isObserved) {
    // An earlier run may have been interrupted while it was going back.
    await trial.goBack(control.done);
    await trial.reopen();
    await trial.open(before ?? { ...assignment, state: undefined }, assignment, []);
  }
  let result = await converge(lane, goal, control, observer, signal);
  const ended = (problems: HostProblem[]): RunResult => ({ ...result, changes, problems });
  if (isObserved) return ended(result.problems);

  while (!result.ending && !signal.aborted) {
    const checks = await trial.check(assignment);
    const failing = checks.flatMap(({ area, target, failure: message }) =>
      message === undefined ? [] : { area, target, message, waiting: false },
    );
    // Nothing here tries a failed step for long, and it has done no harm.
    if (result.problems.length > 0 && failing.length === 0) break;
    const onTrial = checks.length > 0 ? assignment : { ...assignment, minReady: toDuration(0) };
    const outcome = await trial.judge(onTrial, checks, { problems: result.problems, isPartial: false });
    if (outcome === "going-back") return ended(await goBack());
    if (outcome === "passed") return ended(failing.length > 0 ? failing : await awaitSteadyUnits());
    if (outcome === "stalled") {
      const { problem } = trial.report(assignment, false);
      await trial.abandon();
      return ended(problem ? [problem] : result.problems);
    }
    observer.waiting({ message: `on trial: ${trial.report(assignment, false).trial}` });
    await sleep(LOOK_CLOSELY_MS, signal);
    if (result.problems.length + failing.length > 0) result = await converge(lane, goal, control, observer, signal);
  }
  // A trial that was cut short stays open, so that the next run can still go back.
  const unproved = { area: "trial", target: "", message: "the change has not proved itself yet", waiting: true };
  if (signal.aborted) return ended(result.problems.length > 0 ? result.problems : [unproved]);
  await trial.abandon();
  return ended(result.problems);
}
