import { deepEqual } from "fast-equals";
import {
  Assignment,
  type Change,
  type FailedChange,
  type HostProblem,
  HostProfileSpec,
} from "../../../../libs/api/index.js";
import { formatDuration } from "../../../../libs/api/units.js";
import { digestOf } from "../../../../libs/base/digest.js";
import { Limiter } from "../../../../libs/base/waiting.js";
import { trialTimesOf } from "../../../../libs/model/profile/trial-times.js";
import { goalOf, type Step } from "../drivers/driver.js";
import type { NoteValues, TrialNotes } from "../drivers/host/notes.js";
import type { HostSystem } from "../system/host-system.js";
import { type Check, checkHost, describeFailure } from "./checks.js";
import { fallbackOf, withRulesInForce } from "./fallback.js";
import { type Failed, Soak } from "./soak.js";
import { NOTHING_TO_UNDO, noteBefore, undoChange } from "./undo.js";

/** `stalled` has failed too, but going back would not help, so the host keeps trying. */
export type TrialOutcome = "passed" | "waiting" | "stalled" | "going-back";

/** What a host's report says of its trial. */
export type TrialReport = Readonly<{ trial?: string; failedChange?: FailedChange; problem?: HostProblem }>;

const NOT_CHECKED_YET: TrialReport = { trial: "it has not been checked yet" };

/** How the lanes stand once they have done what they can. `isPartial` if steps wait for a permit of another kind. */
export type Rest = Readonly<{ problems: readonly HostProblem[]; isPartial: boolean }>;

/** A state that has failed deserves another try with more time, or against a corrected ingress. */
function attemptOf({ stateId, startupTimeout, ingressChecks }: Assignment): string {
  return digestOf([stateId, startupTimeout, ingressChecks]);
}

const idOfProblem = (problem: HostProblem): string => `problem ${describeFailure(problem)}`;

/**
 * A change, from its first step until it has proved itself. All that going back needs is in the notes before the
 * host is touched, so a trial outlasts a crash or a reboot; only the time for which the host has worked starts anew.
 */
export class Trial {
  readonly #system: HostSystem;
  /** Both lanes take part in one trial. */
  readonly #turns = new Limiter(1);
  #soak = new Soak();
  #soakedStateId = "";
  #report = NOT_CHECKED_YET;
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

  hasFailed(assignment: Assignment): boolean {
    const failure = this.#notes?.failure;
    return failure !== undefined && failure.attempt === attemptOf(assignment);
  }

  get owesUndo(): boolean {
    return this.#notes?.failure?.isUndone === false;
  }

  /** What the host is to be kept at: the assignment, or what it has gone back to from that. */
  inForce(assignment: Assignment): Assignment {
    if (!this.hasFailed(assignment)) return assignment;
    const fallback = this.#fallbacks.get(assignment) ?? fallbackOf(assignment, this.#before());
    this.#fallbacks.set(assignment, fallback);
    return fallback;
  }

  isExcused(problem: HostProblem): boolean {
    return problem.predatesChange === true || (this.#notes?.excused.includes(idOfProblem(problem)) ?? false);
  }

  excusesCheck({ id }: Check): boolean {
    return this.#notes?.excused.includes(id) ?? false;
  }

  /** Notes what works and what does not before anything is changed. A trial that is open goes on as it is. */
  open(
    before: Assignment | undefined,
    { ingressChecks }: Assignment,
    knownProblems: readonly HostProblem[],
  ): Promise<void> {
    return this.#turns.run(async () => {
      if (this.isOpen) return;
      const checks = before ? await checkHost(this.#system, { ...goalOf(before), ingressChecks }) : [];
      const encoded = before && Assignment.encode(withRulesInForce(before, this.#system.notes.values)).finish();
      const failing = checks.filter(({ failure }) => failure !== undefined);
      const trial: TrialNotes = {
        before: encoded && Buffer.from(encoded).toString("base64"),
        passed: checks.filter((check) => !failing.includes(check)).map(({ id }) => id),
        excused: [...failing.map(({ id }) => id), ...knownProblems.map(idOfProblem)],
        hasActed: false,
        undo: NOTHING_TO_UNDO,
      };
      await this.#system.notes.change(() => ({ trial }));
      this.#fallbacks = new WeakMap();
      this.#startSoak("");
    });
  }

  /** Lets a host that has gone back take a change again. It is still judged by how it was at first. */
  reopen(): Promise<void> {
    return this.#turns.run(async () => {
      if (!this.#notes?.failure?.isUndone) return;
      await this.#change({ failure: undefined, hasActed: false, undo: NOTHING_TO_UNDO });
      this.#startSoak("");
    });
  }

  /** Ends it with no verdict, and leaves the host as it is. */
  abandon(): Promise<void> {
    return this.#turns.run(async () => {
      if (this.isOpen) await this.#close({});
    });
  }

  /** To be called before each step. */
  prepare(area: string, step: Step, assignment: Assignment): Promise<void> {
    return this.#turns.run(async () => {
      const notes = this.#notes;
      if (notes === undefined || notes.failure || step.quiet) return;
      const states = [assignment, this.#before()].map((each) => goalOf(each).state);
      const undo = notes.before ? await noteBefore(this.#system, notes.undo, { area, step }, states) : notes.undo;
      if (!notes.hasActed || !deepEqual(undo, notes.undo)) await this.#change({ undo, hasActed: true });
    });
  }

  /** To be called after each step. */
  interrupt(): void {
    this.#soak.interrupt();
  }

  /** Forgets what was seen, as what happens while a host is held is not the change's doing. */
  pause(): void {
    this.#startSoak("");
  }

  check(assignment: Assignment): Promise<Check[]> {
    const touched = Object.entries(this.#notes?.undo.units ?? {});
    const restarted = touched.flatMap(([unit, { ran, isStopped }]) => (ran && !isStopped ? unit : []));
    return checkHost(this.#system, goalOf(assignment), restarted);
  }

  /** Takes one look, when no step is left to take. */
  judge(assignment: Assignment, checks: readonly Check[], { problems, isPartial }: Rest): Promise<TrialOutcome> {
    return this.#turns.run(async () => {
      const notes = this.#notes;
      if (notes === undefined || notes.failure) return "waiting";
      if (this.#soakedStateId !== assignment.stateId) this.#startSoak(assignment.stateId);
      const times = trialTimesOf(assignment);
      // What is new may need the steps that wait, and is judged in their trial.
      const due = isPartial ? checks.filter(({ id }) => notes.passed.includes(id)) : checks;
      const counted = this.#counted(due, problems);
      const needsTime = notes.hasActed && (notes.before !== undefined || checks.length > 0);
      const verdict = this.#soak.judge(counted, needsTime ? times : { ...times, minReadyMs: 0 }, performance.now());

      if (verdict.kind === "waiting") {
        const { failing } = verdict;
        const trial = failing
          ? describeFailure({ ...failing, message: failing.failure })
          : `its checks have to pass for ${formatDuration(times.minReadyMs)}`;
        // A failure stands until the host works again.
        if (!(failing && this.#report.failedChange)) this.#report = { trial };
        return this.#report.failedChange ? "stalled" : "waiting";
      }
      if (verdict.kind === "failed") return this.#fail(assignment, notes, verdict.failed, counted);
      const isProof = notes.hasActed && !isPartial && checks.every(({ failure }) => failure === undefined);
      const { permit } = assignment;
      await this.#close(permit === "" ? {} : { spentPermit: permit, spentWithoutProof: !isProof });
      return "passed";
    });
  }

  /** Puts back what the failed change touched. */
  async goBack(done: (change: Change) => void): Promise<void> {
    const { failure, undo } = this.#notes ?? {};
    if (failure === undefined || undo === undefined || failure.isUndone) return;
    const failures = await undoChange(this.#system, undo, goalOf(this.#before()).state, done);
    const message = [failure.message, ...failures].join("; ");
    await this.#change({ failure: { ...failure, message, isUndone: true } });
    // A copy that could not be put back is left for an administrator.
    if (failures.length === 0) await this.#system.keptFiles.discard();
  }

  /** `isBack` once the passes that follow the undoing are over. */
  report(assignment: Assignment, isBack: boolean): TrialReport {
    if (!this.isOpen) return {};
    const failure = this.#notes?.failure;
    if (failure === undefined || !this.hasFailed(assignment))
      return this.#soakedStateId === assignment.stateId ? this.#report : NOT_CHECKED_YET;
    const { area, target } = failure;
    if (!failure.isUndone || !isBack) return { problem: { area, target, message: failure.message, waiting: false } };
    const message = `${failure.message}; the host has gone back to its earlier files and services`;
    return {
      problem: { area, target, message, waiting: false },
      failedChange: { cause: describeFailure(failure), wentBack: true },
    };
  }

  /** A step that fails counts like a check. For a service that is down, its words say more than the check's. */
  #counted(checks: readonly Check[], problems: readonly HostProblem[]): Check[] {
    const counted = new Map(checks.filter((check) => !this.excusesCheck(check)).map((check) => [check.id, check]));
    for (const problem of problems.filter((each) => !this.isExcused(each))) {
      const { area, target, message } = problem;
      const id = `${area} ${target}`;
      const check = counted.get(id);
      const key = check?.failure === undefined ? `step ${id}` : id;
      counted.set(key, { id: key, area, target, failure: message });
    }
    return [...counted.values()];
  }

  async #fail(assignment: Assignment, notes: TrialNotes, failed: Failed[], counted: Check[]): Promise<TrialOutcome> {
    const isStep = ({ id }: Check): boolean => id.startsWith("step ");
    // While a step keeps failing, such as a download, what is new cannot work yet. Only harm to what did work counts.
    const isIncomplete = counted.some(isStep);
    const harm = failed.find((check) => !isStep(check) && (!isIncomplete || notes.passed.includes(check.id)));
    const cause = harm ?? failed.find(isStep) ?? failed[0];
    // A new machine's steps are retried for as long as it takes, and its status shows them.
    if (cause === undefined || (notes.before === undefined && isIncomplete)) return "waiting";
    const { area, target, failure: message } = cause;
    if (harm && this.#canGoBack(assignment, notes)) {
      await this.#change({ failure: { attempt: attemptOf(assignment), area, target, message, isUndone: false } });
      return "going-back";
    }
    this.#report = {
      failedChange: { cause: describeFailure({ area, target, message }), wentBack: false },
      ...(!isStep(cause) && { problem: { area, target, message, waiting: false } }),
    };
    return "stalled";
  }

  /** On a new machine, or after an update or a reboot alone, there is nothing to go back to. */
  #canGoBack(assignment: Assignment, { before, hasActed, undo }: TrialNotes): boolean {
    if (before === undefined) return false;
    const { state = HostProfileSpec.create() } = assignment;
    const isRedeclared = !deepEqual(fallbackOf(assignment, this.#before()).state, state);
    return hasActed && (isRedeclared || Object.keys(undo.files).length > 0);
  }

  async #close(spent: Partial<NoteValues>): Promise<void> {
    await this.#system.notes.change(() => ({ trial: undefined, ...spent }));
    await this.#system.keptFiles.discard();
  }

  #startSoak(stateId: string): void {
    this.#soak = new Soak();
    this.#soakedStateId = stateId;
    this.#report = NOT_CHECKED_YET;
  }

  #before(): Assignment {
    return Assignment.decode(Buffer.from(this.#notes?.before ?? "", "base64"));
  }

  #change(part: Partial<TrialNotes>): Promise<void> {
    return this.#system.notes.change(({ trial }) => ({ trial: trial && { ...trial, ...part } }));
  }
}
