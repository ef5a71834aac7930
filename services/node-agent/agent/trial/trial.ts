import { deepEqual } from "fast-equals";
import { Assignment, type Change, type FailedChange, type HostProblem } from "../../../../libs/api/index.js";
import { formatDuration } from "../../../../libs/api/units.js";
import { digestOf } from "../../../../libs/base/digest.js";
import { Limiter } from "../../../../libs/base/waiting.js";
import { type TrialTimes, trialTimesOf } from "../../../../libs/model/profile/trial-times.js";
import { goalOf, type Step } from "../drivers/driver.js";
import type { NoteValues, TrialNotes } from "../drivers/host/notes.js";
import type { HostSystem } from "../system/host-system.js";
import { checkHost, describeFailure, type FailedCheck, type HealthCheck, isFailing } from "./checks.js";
import { fallbackOf, withRulesInForce } from "./fallback.js";
import { Soak } from "./soak.js";
import { NOTHING_TO_UNDO, recordBeforeStep, undoChange } from "./undo.js";

/** A `stalled` trial has failed too, but a rollback would not help, so the host keeps trying. */
export type TrialOutcome = "passed" | "waiting" | "stalled" | "rolling-back";

/** What a host's report says of its trial. */
export type TrialReport = Readonly<{ trial?: string; failedChange?: FailedChange; problem?: HostProblem }>;

/** How far a change has come once the pipelines have done all they can. */
export type ChangeProgress = Readonly<{
  problems: readonly HostProblem[];
  /** Whether some steps wait for a permit of another kind. */
  isPartial: boolean;
}>;

const NOT_CHECKED_YET: TrialReport = { trial: "it has not been checked yet" };

/** Starts the id of a check that stands for a failing step. */
const STEP_PREFIX = "step ";

/** Identifies an attempt at a change. A failed state gets another with more time, or against a corrected ingress. */
function attemptOf({ stateId, startupTimeout, ingressChecks }: Assignment): string {
  return digestOf([stateId, startupTimeout, ingressChecks]);
}

function idOfProblem(problem: HostProblem): string {
  return `problem ${describeFailure(problem)}`;
}

function isStepCheck({ id }: HealthCheck): boolean {
  return id.startsWith(STEP_PREFIX);
}

/**
 * Follows a change from its first step until it has proved itself. Everything that a rollback needs is in the notes
 * before the host is touched, so a trial outlasts a crash or a reboot. Only the soak then starts anew.
 */
export class Trial {
  readonly #system: HostSystem;
  /** Both pipelines take part in one trial, so its methods run one at a time. */
  readonly #lock = new Limiter(1);
  #soak = new Soak();
  #soakedStateId = "";
  #report = NOT_CHECKED_YET;
  /** Callers compare assignments by identity, so each assignment has only one fallback. */
  #fallbacks = new WeakMap<Assignment, Assignment>();

  constructor(system: HostSystem) {
    this.#system = system;
  }

  get #notes(): TrialNotes | undefined {
    return this.#system.notes.values.trial;
  }

  get isOpen(): boolean {
    return this.#notes !== undefined;
  }

  /** Whether this very attempt has failed, so that the host rolls back or has rolled back from it. */
  hasFailed(assignment: Assignment): boolean {
    const failure = this.#notes?.failure;
    return failure !== undefined && failure.attempt === attemptOf(assignment);
  }

  get needsRollback(): boolean {
    return this.#notes?.failure?.isUndone === false;
  }

  /** Returns what the host should converge on: the assignment, or the state that it has rolled back to. */
  inForce(assignment: Assignment): Assignment {
    if (!this.hasFailed(assignment)) return assignment;
    const fallback = this.#fallbacks.get(assignment) ?? fallbackOf(assignment, this.#assignmentBefore());
    this.#fallbacks.set(assignment, fallback);
    return fallback;
  }

  /** Whether a problem is older than the change, and so does not count against it. */
  isExcused(problem: HostProblem): boolean {
    return problem.predatesChange === true || (this.#notes?.excused.includes(idOfProblem(problem)) ?? false);
  }

  /** Whether a check failed before the change, and so does not count against it. */
  excusesCheck({ id }: HealthCheck): boolean {
    return this.#notes?.excused.includes(id) ?? false;
  }

  /** Records what works and what does not before anything is changed. A trial that is already open goes on as it is. */
  open(
    before: Assignment | undefined,
    { ingressChecks }: Assignment,
    knownProblems: readonly HostProblem[],
  ): Promise<void> {
    return this.#lock.run(async () => {
      if (this.isOpen) return;
      const { notes } = this.#system;
      const checks = before ? await checkHost(this.#system, { ...goalOf(before), ingressChecks }) : [];
      const encoded = before && Assignment.encode(withRulesInForce(before, notes.values)).finish();

      const trial: TrialNotes = {
        before: encoded && Buffer.from(encoded).toString("base64"),
        passed: checks.filter((check) => !isFailing(check)).map(({ id }) => id),
        excused: [...checks.filter(isFailing).map(({ id }) => id), ...knownProblems.map(idOfProblem)],
        hasActed: false,
        undo: NOTHING_TO_UNDO,
      };
      await notes.change(() => ({ trial }));
      this.#fallbacks = new WeakMap();
      this.#resetSoak();
    });
  }

  /** Lets a host that has rolled back take a change again. It is still compared with how it was at first. */
  reopen(): Promise<void> {
    return this.#lock.run(async () => {
      if (!this.#notes?.failure?.isUndone) return;
      await this.#update({ failure: undefined, hasActed: false, undo: NOTHING_TO_UNDO });
      this.#resetSoak();
    });
  }

  /** Ends the trial with no verdict, and leaves the host as it is. */
  abandon(): Promise<void> {
    return this.#lock.run(async () => {
      if (this.isOpen) await this.#close({});
    });
  }

  /** Records what is needed to undo a step. It has to be called before each step. */
  prepare(area: string, step: Step, assignment: Assignment): Promise<void> {
    return this.#lock.run(async () => {
      const notes = this.#notes;
      if (notes === undefined || notes.failure || step.quiet) return;

      const states = [goalOf(assignment).state, goalOf(this.#assignmentBefore()).state];
      const undo = notes.before ? await recordBeforeStep(this.#system, notes.undo, { area, step }, states) : notes.undo;
      if (!notes.hasActed || !deepEqual(undo, notes.undo)) await this.#update({ undo, hasActed: true });
    });
  }

  /** Has to be called after each step, because the host must work for the whole time after the last one. */
  restartSoakTimer(): void {
    this.#soak.restartTimer();
  }

  /** Forgets the checks so far, because what happens while a host is held is not caused by the change. */
  pause(): void {
    this.#resetSoak();
  }

  /** Runs the host's checks, which include the units that ran before the change touched them. */
  check(assignment: Assignment): Promise<HealthCheck[]> {
    const touched = Object.entries(this.#notes?.undo.units ?? {});
    const restarted = touched.filter(([, { ran, isStopped }]) => ran && !isStopped).map(([unit]) => unit);
    return checkHost(this.#system, goalOf(assignment), restarted);
  }

  /** Takes in one round of checks, when no step is left to take, and records the verdict if there is one. */
  judge(assignment: Assignment, checks: readonly HealthCheck[], progress: ChangeProgress): Promise<TrialOutcome> {
    return this.#lock.run(async () => {
      const notes = this.#notes;
      if (notes === undefined || notes.failure) return "waiting";
      if (this.#soakedStateId !== assignment.stateId) this.#resetSoak(assignment.stateId);

      const times = trialTimesOf(assignment);
      const counted = this.#countedChecks(notes, checks, progress);
      const needsSoak = notes.hasActed && (notes.before !== undefined || checks.length > 0);
      const verdict = this.#soak.judge(counted, needsSoak ? times : { ...times, minReadyMs: 0 }, performance.now());

      if (verdict.kind === "waiting") return this.#keepWaiting(verdict.failing, times);
      if (verdict.kind === "failed") return this.#fail(assignment, notes, verdict.failed, counted);
      const isProof = notes.hasActed && !progress.isPartial && !checks.some(isFailing);
      return this.#pass(assignment, isProof);
    });
  }

  /** Puts back what the failed change touched, unless that has been done. */
  async rollBack(onDone: (change: Change) => void): Promise<void> {
    const { failure, undo } = this.#notes ?? {};
    if (failure === undefined || undo === undefined || failure.isUndone) return;

    const failures = await undoChange(this.#system, undo, goalOf(this.#assignmentBefore()).state, onDone);
    const message = [failure.message, ...failures].join("; ");
    await this.#update({ failure: { ...failure, message, isUndone: true } });
    // A copy that could not be put back is left for an administrator.
    if (failures.length === 0) await this.#system.keptFiles.discard();
  }

  /** `isRolledBack` is true once the passes that follow a rollback are over. */
  report(assignment: Assignment, isRolledBack: boolean): TrialReport {
    if (!this.isOpen) return {};
    const failure = this.#notes?.failure;
    if (failure === undefined || !this.hasFailed(assignment)) {
      return this.#soakedStateId === assignment.stateId ? this.#report : NOT_CHECKED_YET;
    }

    const problem = { area: failure.area, target: failure.target, message: failure.message, waiting: false };
    if (!failure.isUndone || !isRolledBack) return { problem };
    return {
      problem: { ...problem, message: `${failure.message}; the host has gone back to its earlier files and services` },
      failedChange: { cause: describeFailure(failure), wentBack: true },
    };
  }

  /** Returns the checks that decide the trial. A step that fails counts as a failing check. */
  #countedChecks(
    notes: TrialNotes,
    checks: readonly HealthCheck[],
    { problems, isPartial }: ChangeProgress,
  ): HealthCheck[] {
    // A new check may need the steps that still wait, so it is judged in their trial.
    const due = isPartial ? checks.filter(({ id }) => notes.passed.includes(id)) : checks;
    const counted = new Map(due.filter((check) => !this.excusesCheck(check)).map((check) => [check.id, check]));

    for (const { area, target, message } of problems.filter((problem) => !this.isExcused(problem))) {
      // For a service that is down, the step's message says more than the check's, so it takes its place.
      const checkId = `${area} ${target}`;
      const id = counted.get(checkId)?.failure === undefined ? STEP_PREFIX + checkId : checkId;
      counted.set(id, { id, area, target, failure: message });
    }
    return [...counted.values()];
  }

  #keepWaiting(failing: FailedCheck | undefined, { minReadyMs }: TrialTimes): TrialOutcome {
    // A failure that has been reported stands until the host works again.
    if (failing && this.#report.failedChange) return "stalled";

    const trial = failing
      ? describeFailure({ ...failing, message: failing.failure })
      : `its checks have to pass for ${formatDuration(minReadyMs)}`;
    this.#report = { trial };
    return "waiting";
  }

  /** `isProof` says whether the pass shows that the change works, which it does not if nothing was changed. */
  async #pass({ permit }: Assignment, isProof: boolean): Promise<TrialOutcome> {
    await this.#close(permit === "" ? {} : { spentPermit: permit, spentWithoutProof: !isProof });
    return "passed";
  }

  async #fail(
    assignment: Assignment,
    notes: TrialNotes,
    failed: readonly FailedCheck[],
    counted: readonly HealthCheck[],
  ): Promise<TrialOutcome> {
    // While a step keeps failing, such as a download, what is new cannot work yet. Only harm to what did work counts.
    const isIncomplete = counted.some(isStepCheck);
    const harm = failed.find((check) => !isStepCheck(check) && (!isIncomplete || notes.passed.includes(check.id)));
    const cause = harm ?? failed.find(isStepCheck) ?? failed[0];
    // A new machine's steps are retried for as long as it takes, and its status shows them.
    if (cause === undefined || (notes.before === undefined && isIncomplete)) return "waiting";

    const problem = { area: cause.area, target: cause.target, message: cause.failure };
    if (harm && this.#canRollBack(assignment, notes)) {
      await this.#update({ failure: { attempt: attemptOf(assignment), ...problem, isUndone: false } });
      return "rolling-back";
    }

    // A failing step is already among the host's problems.
    const failedChange = { cause: describeFailure(problem), wentBack: false };
    this.#report = isStepCheck(cause) ? { failedChange } : { failedChange, problem: { ...problem, waiting: false } };
    return "stalled";
  }

  /** On a new machine, or after nothing but an update or a reboot, there is nothing to roll back to. */
  #canRollBack(assignment: Assignment, { before, hasActed, undo }: TrialNotes): boolean {
    if (before === undefined || !hasActed) return false;
    const fallback = fallbackOf(assignment, this.#assignmentBefore());
    const isRedeclared = !deepEqual(fallback.state, goalOf(assignment).state);
    return isRedeclared || Object.keys(undo.files).length > 0;
  }

  async #close(spentPermit: Partial<NoteValues>): Promise<void> {
    await this.#system.notes.change(() => ({ trial: undefined, ...spentPermit }));
    await this.#system.keptFiles.discard();
  }

  #resetSoak(stateId = ""): void {
    this.#soak = new Soak();
    this.#soakedStateId = stateId;
    this.#report = NOT_CHECKED_YET;
  }

  #assignmentBefore(): Assignment {
    return Assignment.decode(Buffer.from(this.#notes?.before ?? "", "base64"));
  }

  #update(changes: Partial<TrialNotes>): Promise<void> {
    return this.#system.notes.change(({ trial }) => ({ trial: trial && { ...trial, ...changes } }));
  }
}
