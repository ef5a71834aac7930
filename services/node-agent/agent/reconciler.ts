import { deepEqual } from "fast-equals";
import { type Assignment, type DoneChange, type HostProblem, Report } from "../../../libs/api/index.js";
import { messageOf } from "../../../libs/base/errors.js";
import { sleep, Wakeup } from "../../../libs/base/waiting.js";
import type { PipelineName } from "./drivers/area.js";
import { goalOf } from "./drivers/driver.js";
import type { HubProbe } from "./drivers/host/hub-probe.js";
import type { Gate } from "./gate.js";
import type { AgentLog } from "./log.js";
import { type PassControl, type PassResult, Pipeline } from "./pipeline.js";
import { problemsToReport } from "./problems.js";
import { type SoftwareStatus, softwareStatus } from "./software-status.js";
import type { StateFolder } from "./state-folder.js";
import type { HostSystem } from "./system/host-system.js";
import { createPipelines } from "./system/pipelines.js";
import { Traces } from "./traces.js";
import { permittedAfterRollback } from "./trial/fallback.js";
import { HealthWatch } from "./trial/health-watch.js";
import { type Rest, Trial } from "./trial/trial.js";

/** Files, packages and services are watched, so their timed pass is only a net. Nothing announces a changed rule. */
const RECHECK_MS: Record<PipelineName, number> = { firewall: 20_000, software: 120_000 };
/** Lets an editor or dpkg finish its burst of writes. */
const DEBOUNCE_MS = 200;
const REBOOT_PATIENCE_MS = 600_000;
/** A hub that is away must not hold up a reboot that it has permitted. */
const ANNOUNCE_WITHIN_MS = 10_000;
const MAX_UNSENT_CHANGES = 500;

/** `isFallback` if the pass kept the host at what it has gone back to from that assignment. */
type Finished = Readonly<{ assignment: Assignment; isFallback: boolean; result: PassResult; startedAtMs: number }>;
type LaneState = {
  readonly name: PipelineName;
  readonly lane: Pipeline;
  finished?: Finished;
  /** The last pass that left nothing to do. What is done after it undoes drift, even if it first has to wait for a lock. */
  settled?: Finished;
  /** The state of the last pass that began. */
  begunStateId?: string;
  working: boolean;
  due: boolean;
};

export type ReconcilerParts = Readonly<{
  system: HostSystem;
  folder: StateFolder;
  gate: Gate;
  log: AgentLog;
  probeHub: HubProbe;
  /** The time between two passes that nothing has asked for, in place of each lane's own. */
  recheckMs?: number | undefined;
}>;

/** Keeps the host at its assignment, whether or not the hub is there. */
export class Reconciler {
  /** Woken whenever `takeReport` may have something new. */
  readonly changed = new Wakeup();
  readonly assigned = new Wakeup();
  /** To be woken once the hub has received a report that announces a reboot. */
  readonly rebootAnnounced = new Wakeup();
  readonly trial: Trial;
  readonly #parts: ReconcilerParts;
  readonly #health: HealthWatch;
  readonly #lanes: Record<PipelineName, LaneState>;
  readonly #nudged = new Wakeup();
  readonly #traces = new Traces();
  #assignment: Assignment | undefined;
  #done: DoneChange[] = [];
  #software: SoftwareStatus = { packages: {}, software: {} };
  /** What was wrong under the state before this one. */
  #earlierProblems: HostProblem[] = [];
  #wasHeld = false;

  constructor(parts: ReconcilerParts) {
    const drivers = createPipelines(parts.system, parts.probeHub);
    const lane = (name: PipelineName): LaneState => ({
      name,
      lane: new Pipeline(drivers[name]),
      working: false,
      due: false,
    });
    this.#lanes = { firewall: lane("firewall"), software: lane("software") };
    this.#parts = parts;
    this.trial = new Trial(parts.system);
    this.#health = new HealthWatch({
      system: parts.system,
      log: parts.log,
      trial: this.trial,
      assignment: () => this.#assignment,
      isShut: (assignment) => parts.gate.isShut(assignment),
      restUnder: (assignment) => this.#restUnder(assignment),
      looked: (outcome) => {
        if (outcome === "going-back") this.#nudge(Object.values(this.#lanes));
        this.changed.wake();
      },
    });
  }

  get assignment(): Assignment | undefined {
    return this.#assignment;
  }

  /** The members of its cluster that the firewall lets in. Undefined if it has no firewall. */
  get admittedMembers(): readonly string[] | undefined {
    const { finished } = this.#lanes.firewall;
    if (this.#assignment?.state?.firewall === undefined) return undefined;
    const isLoaded = finished?.result.problems.every(({ area }) => area !== "firewall");
    return finished && isLoaded ? finished.assignment.clusterAddresses : [];
  }

  assign(assignment: Assignment, traceparent = ""): void {
    if (deepEqual(assignment, this.#assignment)) return;
    this.#traces.begin(traceparent, assignment.stateId === this.#assignment?.stateId);
    if (assignment.stateId !== this.#assignment?.stateId)
      this.#earlierProblems = Object.values(this.#lanes).flatMap(({ finished }) => finished?.result.problems ?? []);
    this.#assignment = assignment;
    this.#nudge(Object.values(this.#lanes));
    this.assigned.wake();
    this.changed.wake();
  }

  /** Tries again at once whatever has failed, and resolves when the whole host has been looked at afresh. */
  async checkNow(signal: AbortSignal): Promise<void> {
    const lanes = Object.values(this.#lanes);
    const nowMs = performance.now();
    for (const { lane } of lanes) lane.forgetFailures();
    await this.trial.reopen();
    this.#nudge(lanes);
    while (!signal.aborted && lanes.some(({ finished }) => (finished?.startedAtMs ?? 0) < nowMs)) {
      await this.changed.wait(Number.POSITIVE_INFINITY, signal);
    }
  }

  /** How the host stands, with the changes made since the last call. Undefined while there is nothing to tell. */
  takeReport(): Report | undefined {
    const { system, folder, gate } = this.#parts;
    const assignment = this.#assignment;
    const lanes = Object.values(this.#lanes);
    if (assignment === undefined) return undefined;
    const { stateId } = assignment;
    const results = lanes.flatMap(({ finished }) => (finished?.assignment.stateId === stateId ? finished.result : []));
    const working = lanes.some((lane) => lane.working);
    // Looking is not working: a restart of the agent on a settled host must not show.
    if (!working && (results.length < lanes.length || !this.#health.hasProbed(assignment))) return undefined;

    const { firewall, software } = this.#lanes;
    const loaded = firewall.finished?.result.problems.length === 0 ? firewall.finished.assignment : undefined;
    const { downUnits, unsteadyUnits = [] } = software.finished?.result.observed ?? {};
    const pending = results.flatMap((result) => result.pending);
    const isReached = this.#isSettled(assignment) && !(assignment.permit !== "" && gate.hasPermit(assignment));
    const isBack = !working && lanes.every(({ finished }) => finished?.isFallback);
    const isPaused = gate.isShut(assignment) && !this.trial.hasFailed(assignment);
    const { problem: ofTrial, ...trial } = isPaused ? {} : this.trial.report(assignment, isBack);
    const problems = problemsToReport(this.trial, assignment, {
      ofTrial,
      ofSteps: results.flatMap((result) => result.problems),
      unsteadyUnits,
      failingProbes: this.#health.failingProbes,
    });
    // Which kind of permit it needs is known only once both lanes have looked. But an install that hangs, and that an
    // earlier state began, must not hold up new firewall rules.
    const hasLooked = results.length === lanes.length || (software.working && software.begunStateId !== stateId);
    const mayAsk = hasLooked && !gate.isShut(assignment) && !this.trial.hasFailed(assignment);
    const inForce = this.trial.inForce(software.finished?.assignment ?? assignment);
    return Report.fromPartial({
      ...this.#traces.take(isReached),
      working,
      done: this.#done.splice(0),
      membershipGeneration: loaded?.membershipGeneration,
      downServices: gate.servicesInUse(inForce).filter((unit) => downUnits?.has(unit)),
      failingProbes: this.#health.failingProbes.map(({ check }) => check.target),
      liftedHold: folder.localHold().liftedHold,
      status: {
        ...this.#software,
        stateId,
        pending,
        wantsPermit: pending.some(({ disruptive, inWaves }) => disruptive || inWaves) && mayAsk,
        spentPermit: system.notes.values.spentPermit,
        spentWithoutProof: system.notes.values.spentWithoutProof,
        ...trial,
        hold: folder.holdUnder(assignment),
        problems,
        warnings: results.flatMap(({ warnings }) => warnings),
        firewallRules: firewall.finished?.result.observed.firewallRules,
      },
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    const lanes = Object.values(this.#lanes).map((lane) => this.#runLane(lane, signal));
    await Promise.all([...lanes, this.#health.run(signal)]);
  }

  #nudge(lanes: readonly LaneState[]): void {
    for (const lane of lanes) lane.due = true;
    this.#nudged.wake();
  }

  async #runLane(state: LaneState, signal: AbortSignal): Promise<void> {
    const { system, folder, log } = this.#parts;
    let noticed = false;
    const watcher = system.watch(() => {
      if (noticed) return;
      noticed = true;
      setTimeout(() => {
        noticed = false;
        this.#nudge([state]);
      }, DEBOUNCE_MS);
    });
    while (!signal.aborted) {
      state.due = false;
      let pauseMs = this.#parts.recheckMs ?? RECHECK_MS[state.name];
      try {
        if (this.#assignment) pauseMs = Math.min(pauseMs, await this.#pass(state, this.#assignment, signal));
        if (await watcher.follow([folder.holdPath, ...(state.finished?.result.watched ?? [])])) pauseMs = 0;
      } catch (error) {
        // Such as a full disk, which the agent must outlive in order to report anything again.
        log.warn({ error: messageOf(error) }, "cannot finish a pass");
        state.working = false;
        pauseMs = 5_000;
      }
      const untilMs = performance.now() + pauseMs;
      while (!state.due && !signal.aborted && performance.now() < untilMs) {
        await this.#nudged.wait(Math.ceil(untilMs - performance.now()), signal);
      }
    }
  }

  /** Brings the trial up to date with the assignment. Resolves to what the lanes are to converge on. */
  async #enter(state: LaneState, assignment: Assignment): Promise<Assignment> {
    const { folder, gate } = this.#parts;
    const { trial } = this;
    if (assignment.returning) await trial.abandon();
    const isHeld = folder.holdUnder(assignment) !== undefined;
    // Whoever has held the host may have mended what made the change fail.
    if (this.#wasHeld && !isHeld) await trial.reopen();
    this.#wasHeld = isHeld;

    if (state.name === "software" && trial.owesUndo && !gate.isShut(assignment)) {
      await trial.goBack((change) => this.#noteDone({ change, repair: false }));
    }
    if (!trial.hasFailed(assignment)) await trial.reopen();
    const isPermitted = assignment.permit !== "" && gate.hasPermit(assignment);
    if (gate.hasPermit(assignment) && !assignment.returning && !gate.isShut(assignment))
      await trial.open(gate.isNew(assignment) ? undefined : gate.permitted, assignment, this.#earlierProblems);
    const inForce = trial.inForce(assignment);
    // A wave's permit does not cover the whole state, so that is noted only once nothing waits for another.
    const isWhollyPermitted = isPermitted && !assignment.wavesOnly && (trial.isOpen || assignment.returning);
    if (inForce !== assignment) await gate.notePermitted(permittedAfterRollback(gate.permitted, inForce));
    else if (isWhollyPermitted) await gate.notePermitted(assignment);
    return inForce;
  }

  #noteDone(done: DoneChange): void {
    const { area, action, target, detail } = done.change ?? {};
    this.#parts.log.info({ area, action, target, detail }, done.repair ? "repaired drift" : "changed the host");
    this.#done = [...this.#done, done].slice(-MAX_UNSENT_CHANGES);
  }

  /** Resolves to how long the next pass can wait. */
  async #pass(state: LaneState, assignment: Assignment, signal: AbortSignal): Promise<number> {
    const { system, folder, gate, log } = this.#parts;
    const { trial } = this;
    const before = state.finished;
    const startedAtMs = performance.now();
    const wasShut = gate.isShut(assignment);
    state.begunStateId = assignment.stateId;
    const inForce = await this.#enter(state, assignment);
    const isFallback = inForce !== assignment;
    const sameState = before?.assignment.stateId === assignment.stateId && before.isFallback === isFallback;
    const settled = sameState && state.settled?.assignment === assignment ? state.settled.result : undefined;
    if (!sameState) state.lane.forgetFailures();
    if (!sameState || before.assignment !== assignment) state.lane.forgetRepairs();

    // Loading new members is routine. Reported as work, it would make every host of the cluster unready for a moment.
    const isRoutine = ({ target }: Readonly<{ target: string }>): boolean =>
      state.name === "firewall" && target === "members";
    const isCurrent = (): boolean =>
      !signal.aborted && this.#assignment?.stateId === assignment.stateId && trial.hasFailed(assignment) === isFallback;
    const control: PassControl = {
      // A hold counts at once. A permit, or the end of a hold, counts from the next pass, which opens the trial.
      allows: (step) =>
        isCurrent() &&
        !wasShut &&
        gate.allows(step, inForce) &&
        gate.allows(step, trial.inForce(this.#assignment ?? assignment)),
      prepare: async (area, step) => {
        if (!isRoutine(step)) await trial.prepare(area, step, assignment);
      },
      starting: (step) => {
        state.working ||= !isRoutine(step) && !step.quiet;
        this.changed.wake();
      },
      done: (change) => {
        const { area, target } = change;
        if (isRoutine(change)) return log.info({ area, target }, "loaded the members");
        // What had to wait, such as for the end of a hold, may well have been asked for.
        const repair =
          settled !== undefined && !settled.pending.some((step) => step.area === area && step.target === target);
        trial.interrupt();
        this.#noteDone({ change, repair });
      },
      announce: async (change) => {
        const announced = this.rebootAnnounced.wait(ANNOUNCE_WITHIN_MS, signal);
        control.done(change);
        this.changed.wake();
        await announced;
      },
    };
    const result = await this.#traces.record(`converge ${state.name}`, () => state.lane.pass(goalOf(inForce), control));
    if (result.ending) {
      this.changed.wake();
      await sleep(REBOOT_PATIENCE_MS, signal);
    }
    // Steps that only follow from those just taken are no problem to report: the next pass takes them at once.
    const isMidway = result.progressed && result.untried > 0 && result.untried === result.problems.length;
    if (result.ending || isMidway || !isCurrent()) return 0;

    if (!deepEqual(result.problems, before?.result.problems)) {
      for (const problem of result.problems) log.warn(problem, "cannot converge");
    }
    if (state.name === "software") {
      this.#software = await softwareStatus(goalOf(inForce).state, result, system);
      const wasFirst = gate.hasPermit(inForce) && inForce.permit === "";
      if (wasFirst && !wasShut && !gate.isShut(assignment)) await gate.notePermitted(inForce);
    }
    // The firewall may have been waiting for a package.
    const { firewall } = this.#lanes;
    if (state !== firewall && result.progressed && firewall.finished?.result.problems.length) {
      firewall.lane.forgetFailures();
      this.#nudge([firewall]);
    }
    // A step that succeeded may be what a failed one needed.
    const again = result.progressed && result.problems.length > 0;
    if (again) state.lane.forgetFailures();
    Object.assign(state, { finished: { assignment, isFallback, result, startedAtMs }, working: false });
    // One driver's step can leave work for an earlier one, which is no drift. The firewall has its lane to itself.
    if (result.problems.length === 0 && !(state.name === "software" && result.progressed))
      state.settled = state.finished;
    // Both lanes count: a step that waits in one would pass for a repair once the state was noted.
    const hasHadWave = assignment.wavesOnly && this.#restUnder(assignment)?.isPartial === false;
    if ((this.#isSettled(assignment) || hasHadWave) && !gate.isShut(assignment)) {
      await gate.notePermitted(assignment);
      // A host that is given back has no trial, as it has nothing to go back to.
      if (assignment.returning && gate.hasPermit(assignment))
        await system.notes.change(() => ({ spentPermit: assignment.permit }));
    }
    if (trial.isOpen || result.acted || !sameState) this.#health.nudge();
    this.changed.wake();
    const holdEndsInMs = (folder.holdUnder(assignment)?.until?.getTime() ?? Number.POSITIVE_INFINITY) - Date.now();
    const isReleased = wasShut && !gate.isShut(assignment);
    return again || isReleased ? 0 : Math.max(100, Math.min(state.lane.nextRetryInMs, holdEndsInMs));
  }

  #isSettled(assignment: Assignment): boolean {
    return Object.values(this.#lanes).every(
      ({ finished, working }) =>
        !working &&
        finished?.assignment === assignment &&
        !finished.isFallback &&
        finished.result.problems.length + finished.result.pending.length === 0,
    );
  }

  /** How the lanes stand, once they have done what they can under this state and permit. */
  #restUnder({ stateId, permit, wavesOnly }: Assignment): Rest | undefined {
    const problems: HostProblem[] = [];
    let isPartial = false;
    for (const { finished, working } of Object.values(this.#lanes)) {
      if (working || finished === undefined || finished.isFallback) return undefined;
      if (finished.assignment.stateId !== stateId || finished.assignment.permit !== permit) return undefined;
      isPartial ||= finished.result.pending.length > 0;
      problems.push(...finished.result.problems);
    }
    // What a wave's permit does not cover gets a permit and a trial of its own afterwards.
    if (isPartial && !wavesOnly) return undefined;
    return problems.some(({ waiting }) => waiting) ? undefined : { problems, isPartial };
  }
}
