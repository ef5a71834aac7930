import { deepEqual } from "fast-equals";
import { type Assignment, type Change, type DoneChange, type HostProblem, Report } from "../../../libs/api/index.js";
import { messageOf } from "../../../libs/base/errors.js";
import { sleep, Wakeup } from "../../../libs/base/waiting.js";
import { DriftWatch } from "./drift-watch.js";
import type { PipelineName } from "./drivers/area.js";
import { goalOf } from "./drivers/driver.js";
import type { HubProbe } from "./drivers/host/hub-probe.js";
import type { Gate } from "./gate.js";
import { downServices, haveBothPassed, statusUnder } from "./host-status.js";
import type { AgentLog } from "./log.js";
import { type PassControl, type PassResult, Pipeline } from "./pipeline.js";
import { isSettled, type PipelineState, progressUnder } from "./pipeline-state.js";
import { type SoftwareStatus, softwareStatus } from "./software-status.js";
import type { StateFolder } from "./state-folder.js";
import type { HostSystem } from "./system/host-system.js";
import { createPipelines } from "./system/pipelines.js";
import { Traces } from "./traces.js";
import { permittedAfterRollback } from "./trial/fallback.js";
import { HealthWatch } from "./trial/health-watch.js";
import { Trial } from "./trial/trial.js";

/**
 * Files, packages and services are watched, so their timed pass is only a safety net. Firewall rules cannot be watched.
 */
const RECHECK_MS: Record<PipelineName, number> = { firewall: 20_000, software: 120_000 };
const MIN_PAUSE_MS = 100;
const RETRY_FAILED_PASS_MS = 5_000;
/** How long to wait for a reboot to happen before passes resume. */
const REBOOT_TIMEOUT_MS = 600_000;
/** A hub that is away must not hold up a reboot that it has permitted. */
const ANNOUNCE_TIMEOUT_MS = 10_000;
const MAX_UNSENT_CHANGES = 500;

export type ReconcilerParts = Readonly<{
  system: HostSystem;
  folder: StateFolder;
  gate: Gate;
  log: AgentLog;
  probeHub: HubProbe;
  /** The time between two passes that nothing has asked for, in place of each pipeline's own. */
  recheckMs?: number | undefined;
}>;

/** What is fixed when a pass begins. */
type PassContext = Readonly<{
  state: PipelineState;
  assignment: Assignment;
  /** What the pass converges on: the assignment, or the state that the host has rolled back to. */
  inForce: Assignment;
  isFallback: boolean;
  wasReadOnly: boolean;
  /** Whether the pipeline's previous pass converged on the same state. */
  isSameState: boolean;
  /** The result with which the pipeline has already reached this assignment, if it has. */
  settledResult: PassResult | undefined;
  startedAtMs: number;
  signal: AbortSignal;
}>;

/** Loading new members is routine. Reported as work, it would make every host of the cluster unready for a moment. */
function isRoutine({ name }: PipelineState, { target }: Readonly<{ target: string }>): boolean {
  return name === "firewall" && target === "members";
}

/** Whether a change undid drift. One that had to wait, such as for the end of a hold, may well have been asked for. */
function isRepair({ area, target }: Change, settledResult: PassResult | undefined): boolean {
  if (settledResult === undefined) return false;
  return !settledResult.pending.some((step) => step.area === area && step.target === target);
}

/** Keeps the host at its assignment, whether or not the hub can be reached. */
export class Reconciler {
  /** Woken whenever `takeReport` may have something new. */
  readonly changed = new Wakeup();
  /** Woken by each new assignment. */
  readonly assigned = new Wakeup();
  /** The link wakes this once the hub has received a report that announces a reboot. */
  readonly rebootAnnounced = new Wakeup();
  readonly trial: Trial;
  readonly #parts: ReconcilerParts;
  readonly #health: HealthWatch;
  readonly #firewall: PipelineState;
  readonly #software: PipelineState;
  readonly #pipelines: readonly PipelineState[];
  readonly #passRequested = new Wakeup();
  readonly #traces = new Traces();
  #assignment: Assignment | undefined;
  #unsentChanges: DoneChange[] = [];
  #softwareStatus: SoftwareStatus = { packages: {}, software: {} };
  /** The problems of the state before this one, for which a trial does not blame the change. */
  #earlierProblems: HostProblem[] = [];
  #wasHeld = false;

  constructor(parts: ReconcilerParts) {
    const drivers = createPipelines(parts.system, parts.probeHub);
    this.#parts = parts;
    this.#firewall = { name: "firewall", pipeline: new Pipeline(drivers.firewall), working: false, due: false };
    this.#software = { name: "software", pipeline: new Pipeline(drivers.software), working: false, due: false };
    this.#pipelines = [this.#firewall, this.#software];
    this.trial = new Trial(parts.system);
    this.#health = new HealthWatch({
      system: parts.system,
      log: parts.log,
      trial: this.trial,
      assignment: () => this.#assignment,
      isReadOnly: (assignment) => parts.gate.isReadOnly(assignment),
      progressUnder: (assignment) => progressUnder(this.#pipelines, assignment),
      onChecked: (outcome) => {
        if (outcome === "rolling-back") this.#requestPass(this.#pipelines);
        this.changed.wake();
      },
    });
  }

  get assignment(): Assignment | undefined {
    return this.#assignment;
  }

  /** The members of the host's cluster that its firewall lets in, or undefined if it has no firewall. */
  get admittedMembers(): readonly string[] | undefined {
    if (this.#assignment?.state?.firewall === undefined) return undefined;
    const { finished } = this.#firewall;
    const isLoaded = finished?.result.problems.every(({ area }) => area !== "firewall");
    return finished && isLoaded ? finished.assignment.clusterAddresses : [];
  }

  assign(assignment: Assignment, traceparent = ""): void {
    if (deepEqual(assignment, this.#assignment)) return;

    const isSameState = assignment.stateId === this.#assignment?.stateId;
    this.#traces.begin(traceparent, isSameState);
    if (!isSameState)
      this.#earlierProblems = this.#pipelines.flatMap(({ finished }) => finished?.result.problems ?? []);
    this.#assignment = assignment;

    this.#requestPass(this.#pipelines);
    this.assigned.wake();
    this.changed.wake();
  }

  /** Retries at once whatever has failed, and resolves when the whole host has been observed afresh. */
  async checkNow(signal: AbortSignal): Promise<void> {
    const requestedAtMs = performance.now();
    for (const { pipeline } of this.#pipelines) pipeline.forgetFailures();
    await this.trial.reopen();
    this.#requestPass(this.#pipelines);

    const isStale = ({ finished }: PipelineState): boolean => (finished?.startedAtMs ?? 0) < requestedAtMs;
    while (!signal.aborted && this.#pipelines.some(isStale)) {
      await this.changed.wait(Number.POSITIVE_INFINITY, signal);
    }
  }

  /**
   * Returns the host's status and the changes made since the last call, or undefined while there is nothing to report.
   */
  takeReport(): Report | undefined {
    const { system, folder, gate } = this.#parts;
    const assignment = this.#assignment;
    if (assignment === undefined) return undefined;
    const sources = {
      system,
      folder,
      gate,
      trial: this.trial,
      health: this.#health,
      firewall: this.#firewall,
      software: this.#software,
    };

    // An agent that restarts on a settled host says nothing until it has observed everything, so the restart never
    // shows.
    const working = this.#pipelines.some((state) => state.working);
    if (!working && !(haveBothPassed(sources, assignment) && this.#health.hasProbed(assignment))) return undefined;

    const hasUnspentPermit = assignment.permit !== "" && gate.hasPermit(assignment);
    const isReached = isSettled(this.#pipelines, assignment) && !hasUnspentPermit;
    const firewallPass = this.#firewall.finished;
    const loaded = firewallPass?.result.problems.length === 0 ? firewallPass.assignment : undefined;
    const status = { ...this.#softwareStatus, ...statusUnder(sources, assignment, working) };

    return Report.fromPartial({
      ...this.#traces.take(isReached),
      working,
      done: this.#unsentChanges.splice(0),
      membershipGeneration: loaded?.membershipGeneration,
      downServices: downServices(sources, assignment),
      failingProbes: this.#health.failingProbes.map(({ check }) => check.target),
      liftedHold: folder.localHold().liftedHold,
      status,
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    const loops = this.#pipelines.map((state) => this.#runPipeline(state, signal));
    await Promise.all([...loops, this.#health.run(signal)]);
  }

  #requestPass(states: readonly PipelineState[]): void {
    for (const state of states) state.due = true;
    this.#passRequested.wake();
  }

  async #runPipeline(state: PipelineState, signal: AbortSignal): Promise<void> {
    const { system, folder, log, recheckMs = RECHECK_MS[state.name] } = this.#parts;
    const driftWatch = new DriftWatch(system, () => this.#requestPass([state]));

    while (!signal.aborted) {
      driftWatch.stopPolling();
      state.due = false;
      let pauseMs = recheckMs;
      try {
        if (this.#assignment) pauseMs = Math.min(pauseMs, await this.#pass(state, this.#assignment, signal));
        const { watched = [], polledUnits = [] } = state.finished?.result ?? {};
        // A folder may have changed between the pass and the start of its watch.
        const watchesNewFolder = await driftWatch.follow([folder.holdPath, ...watched], polledUnits);
        if (watchesNewFolder) pauseMs = 0;
      } catch (error) {
        // The agent must outlive a failure such as a full disk, or it could never report again.
        log.warn({ error: messageOf(error) }, "cannot finish a pass");
        state.working = false;
        pauseMs = RETRY_FAILED_PASS_MS;
      }
      await this.#pauseUntilDue(state, pauseMs, signal);
    }
    driftWatch.stopPolling();
  }

  async #pauseUntilDue(state: PipelineState, pauseMs: number, signal: AbortSignal): Promise<void> {
    const untilMs = performance.now() + pauseMs;
    while (!state.due && !signal.aborted && performance.now() < untilMs) {
      await this.#passRequested.wait(Math.ceil(untilMs - performance.now()), signal);
    }
  }

  /** Runs one pass of a pipeline, and resolves to how long the next one can wait. */
  async #pass(state: PipelineState, assignment: Assignment, signal: AbortSignal): Promise<number> {
    const pass = await this.#beginPass(state, assignment, signal);
    const control = this.#controlFor(pass);
    const converge = (): Promise<PassResult> => state.pipeline.pass(goalOf(pass.inForce), control);
    const result = await this.#traces.record(`converge ${state.name}`, converge);

    if (result.ending) {
      this.changed.wake();
      await sleep(REBOOT_TIMEOUT_MS, signal);
      return 0;
    }
    // Steps that only follow from those just taken are not reported as problems, as the next pass takes them at once.
    const isMidway = result.progressed && result.untried > 0 && result.untried === result.problems.length;
    if (isMidway || !this.#isCurrent(pass)) return 0;

    this.#logNewProblems(state, result);
    if (state === this.#software) await this.#finishSoftwarePass(pass, result);
    this.#recordResult(pass, result);
    await this.#recordIfReached(assignment);

    if (this.trial.isOpen || result.acted || !pass.isSameState) this.#health.requestCheck();
    this.changed.wake();
    return this.#pauseAfter(pass, result);
  }

  async #beginPass(state: PipelineState, assignment: Assignment, signal: AbortSignal): Promise<PassContext> {
    const previous = state.finished;
    const startedAtMs = performance.now();
    const wasReadOnly = this.#parts.gate.isReadOnly(assignment);
    state.begunStateId = assignment.stateId;

    await this.#resumeTrial(state, assignment);
    const inForce = await this.#usePermit(assignment);
    const isFallback = inForce !== assignment;

    const isSameState = previous?.assignment.stateId === assignment.stateId && previous.isFallback === isFallback;
    if (!isSameState) state.pipeline.forgetFailures();
    if (!isSameState || previous.assignment !== assignment) state.pipeline.forgetRepairs();

    const settledResult = isSameState && state.settled?.assignment === assignment ? state.settled.result : undefined;
    return { state, assignment, inForce, isFallback, wasReadOnly, isSameState, settledResult, startedAtMs, signal };
  }

  /** Brings an open trial up to date with the assignment: abandons it, rolls it back, or gives it another try. */
  async #resumeTrial(state: PipelineState, assignment: Assignment): Promise<void> {
    const { folder, gate } = this.#parts;
    const { trial } = this;
    if (assignment.returning) await trial.abandon();

    // Whoever held the host may have repaired what made the change fail.
    const isHeld = folder.holdUnder(assignment) !== undefined;
    if (this.#wasHeld && !isHeld) await trial.reopen();
    this.#wasHeld = isHeld;

    if (state === this.#software && trial.needsRollback && !gate.isReadOnly(assignment)) {
      await trial.rollBack((change) => this.#recordChange({ change, repair: false }));
    }
    if (!trial.hasFailed(assignment)) await trial.reopen();
  }

  /** Opens a trial if the assignment has a permit, and records what is permitted. Resolves to what to converge on. */
  async #usePermit(assignment: Assignment): Promise<Assignment> {
    const { gate } = this.#parts;
    const { trial } = this;
    const hasPermit = gate.hasPermit(assignment);
    if (hasPermit && !assignment.returning && !gate.isReadOnly(assignment)) {
      const before = gate.isNewMachine(assignment) ? undefined : gate.permitted;
      await trial.open(before, assignment, this.#earlierProblems);
    }

    // A wave's permit does not cover the whole state, which is recorded only once nothing waits for another permit.
    const hasFullPermit = hasPermit && assignment.permit !== "" && !assignment.wavesOnly;
    const inForce = trial.inForce(assignment);
    if (inForce !== assignment) await gate.recordPermitted(permittedAfterRollback(gate.permitted, inForce));
    else if (hasFullPermit && (trial.isOpen || assignment.returning)) await gate.recordPermitted(assignment);
    return inForce;
  }

  /** Whether the pass still converges on the state that the host should have. */
  #isCurrent({ assignment, isFallback, signal }: PassContext): boolean {
    if (signal.aborted || this.#assignment?.stateId !== assignment.stateId) return false;
    return this.trial.hasFailed(assignment) === isFallback;
  }

  #controlFor(pass: PassContext): PassControl {
    const { gate } = this.#parts;
    const { state, assignment, inForce } = pass;
    return {
      // A hold counts at once. A permit, or the end of a hold, counts from the next pass, which opens the trial.
      allows: (step) =>
        this.#isCurrent(pass) &&
        !pass.wasReadOnly &&
        gate.allows(step, inForce) &&
        gate.allows(step, this.trial.inForce(this.#assignment ?? assignment)),
      prepare: async (area, step) => {
        if (!isRoutine(state, step)) await this.trial.prepare(area, step, assignment);
      },
      starting: (step) => {
        if (!isRoutine(state, step) && !step.quiet) state.working = true;
        this.changed.wake();
      },
      done: (change) => this.#onStepDone(pass, change),
      announce: async (change) => {
        const announced = this.rebootAnnounced.wait(ANNOUNCE_TIMEOUT_MS, pass.signal);
        this.#onStepDone(pass, change);
        this.changed.wake();
        await announced;
      },
    };
  }

  #onStepDone({ state, settledResult }: PassContext, change: Change): void {
    if (isRoutine(state, change)) {
      this.#parts.log.info({ area: change.area, target: change.target }, "loaded the members");
      return;
    }
    this.trial.restartSoakTimer();
    this.#recordChange({ change, repair: isRepair(change, settledResult) });
  }

  #recordChange(done: DoneChange): void {
    const { area, action, target, detail } = done.change ?? {};
    this.#parts.log.info({ area, action, target, detail }, done.repair ? "repaired drift" : "changed the host");
    this.#unsentChanges = [...this.#unsentChanges, done].slice(-MAX_UNSENT_CHANGES);
  }

  #logNewProblems({ finished }: PipelineState, { problems }: PassResult): void {
    if (deepEqual(problems, finished?.result.problems)) return;
    for (const problem of problems) this.#parts.log.warn(problem, "cannot converge");
  }

  async #finishSoftwarePass({ assignment, inForce, wasReadOnly }: PassContext, result: PassResult): Promise<void> {
    const { system, gate } = this.#parts;
    this.#softwareStatus = await softwareStatus(goalOf(inForce).state, result, system);

    const isFirstState = gate.hasPermit(inForce) && inForce.permit === "";
    if (isFirstState && !wasReadOnly && !gate.isReadOnly(assignment)) await gate.recordPermitted(inForce);

    // The firewall may have been waiting for a package.
    const firewallProblems = this.#firewall.finished?.result.problems ?? [];
    if (result.progressed && firewallProblems.length > 0) {
      this.#firewall.pipeline.forgetFailures();
      this.#requestPass([this.#firewall]);
    }
  }

  #recordResult({ state, assignment, isFallback, startedAtMs }: PassContext, result: PassResult): void {
    if (shouldRetryAtOnce(result)) state.pipeline.forgetFailures();
    state.finished = { assignment, isFallback, result, startedAtMs };
    state.working = false;

    // Among the software drivers, one's step can leave work for an earlier one, and that work is not drift.
    const mayHaveLeftWork = state === this.#software && result.progressed;
    if (result.problems.length === 0 && !mayHaveLeftWork) state.settled = state.finished;
  }

  /**
   * Records the assignment as permitted once the host has reached it. Both pipelines count, because a step that waits
   * in one of them would afterwards be taken for a repair.
   */
  async #recordIfReached(assignment: Assignment): Promise<void> {
    const { system, gate } = this.#parts;
    const hasFinishedWave = assignment.wavesOnly && progressUnder(this.#pipelines, assignment)?.isPartial === false;
    const isReached = isSettled(this.#pipelines, assignment) || hasFinishedWave;
    if (!isReached || gate.isReadOnly(assignment)) return;

    await gate.recordPermitted(assignment);
    // A host that is given back has nothing to roll back to, so it has no trial that would spend the permit.
    if (assignment.returning && gate.hasPermit(assignment)) {
      await system.notes.change(() => ({ spentPermit: assignment.permit }));
    }
  }

  #pauseAfter({ state, assignment, wasReadOnly }: PassContext, result: PassResult): number {
    const { folder, gate } = this.#parts;
    const holdEndsAtMs = folder.holdUnder(assignment)?.until?.getTime() ?? Number.POSITIVE_INFINITY;
    const wasReleased = wasReadOnly && !gate.isReadOnly(assignment);
    if (shouldRetryAtOnce(result) || wasReleased) return 0;
    return Math.max(MIN_PAUSE_MS, Math.min(state.pipeline.nextRetryInMs, holdEndsAtMs - Date.now()));
  }
}

/** A step that succeeded may be what a failed one needed. */
function shouldRetryAtOnce({ progressed, problems }: PassResult): boolean {
  return progressed && problems.length > 0;
}
