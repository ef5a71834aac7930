import { deepEqual } from "fast-equals";
import { type Assignment, type DoneChange, HostProfileSpec, Report } from "../../../libs/api/index.js";
import { messageOf } from "../../../libs/base/errors.js";
import { sleep, Wakeup } from "../../../libs/base/waiting.js";
import type { Goal } from "../drivers/driver.js";
import type { HubProbe } from "../drivers/firewall/confirmed-rules.js";
import { type HostSystem, type LaneName, lanesOf } from "../drivers/host-system.js";
import type { Gate } from "./gate.js";
import type { PassControl } from "./lane.js";
import { Lane, type PassResult } from "./lane.js";
import type { AgentLog } from "./log.js";
import { type SoftwareStatus, softwareStatus } from "./software-status.js";
import type { StateFolder } from "./state-folder.js";
import { Traces } from "./traces.js";

/** Files, packages and services are watched, so their timed pass is only a net. Nothing announces a changed rule. */
const RECHECK_MS: Record<LaneName, number> = { firewall: 20_000, software: 120_000 };
/** Lets an editor or dpkg finish its burst of writes. */
const DEBOUNCE_MS = 200;
/** A service that falls over just after its restart must still count as this host's failure. */
const SOAK_MS = 2_000;
const REBOOT_PATIENCE_MS = 600_000;
/** A hub that is away must not hold up a reboot that it has permitted. */
const ANNOUNCE_WITHIN_MS = 10_000;
const MOST_UNSENT_CHANGES = 500;

type Finished = Readonly<{ assignment: Assignment; result: PassResult; startedAtMs: number }>;
type LaneState = {
  readonly name: LaneName;
  readonly lane: Lane;
  finished?: Finished;
  /** The last pass that left nothing to do. What is done after it undoes drift, even if it first has to wait for a lock. */
  settled?: Finished;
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

export function goalOf({ state = HostProfileSpec.create(), ...rest }: Assignment): Goal {
  return { ...rest, state };
}

/** Keeps the host at its assignment, whether or not the hub is there. */
export class Reconciler {
  /** Woken whenever `takeReport` may have something new. */
  readonly news = new Wakeup();
  readonly assigned = new Wakeup();
  /** To be woken once the hub has received a report that announces a reboot. */
  readonly rebootAnnounced = new Wakeup();
  readonly #parts: ReconcilerParts;
  readonly #lanes: Record<LaneName, LaneState>;
  readonly #nudged = new Wakeup();
  readonly #traces = new Traces();
  #assignment: Assignment | undefined;
  #done: DoneChange[] = [];
  #software: SoftwareStatus = { packages: {}, software: {} };
  #disruptedAtMs = performance.now();

  constructor(parts: ReconcilerParts) {
    const drivers = lanesOf(parts.system, parts.probeHub);
    const lane = (name: LaneName): LaneState => ({ name, lane: new Lane(drivers[name]), working: false, due: false });
    this.#lanes = { firewall: lane("firewall"), software: lane("software") };
    this.#parts = parts;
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
    this.#assignment = assignment;
    this.#nudge(Object.values(this.#lanes));
    this.assigned.wake();
    this.news.wake();
  }

  /** Tries again at once whatever has failed, and resolves when the whole host has been looked at afresh. */
  async checkNow(signal: AbortSignal): Promise<void> {
    const [lanes, nowMs] = [Object.values(this.#lanes), performance.now()];
    for (const { lane } of lanes) lane.forgetFailures();
    this.#nudge(lanes);
    while (!signal.aborted && lanes.some(({ finished }) => (finished?.startedAtMs ?? 0) < nowMs)) {
      await this.news.wait(Number.POSITIVE_INFINITY, signal);
    }
  }

  /** How the host stands, with the changes made since the last call. Undefined while there is nothing to tell. */
  takeReport(): Report | undefined {
    const { system, folder, gate } = this.#parts;
    const [assignment, lanes] = [this.#assignment, Object.values(this.#lanes)];
    if (assignment === undefined) return undefined;
    const { stateId } = assignment;
    const results = lanes.flatMap(({ finished }) => (finished?.assignment.stateId === stateId ? finished.result : []));
    const working = lanes.some((lane) => lane.working);
    // Looking is not working: a restart of the agent on a settled host must not show.
    if (results.length < lanes.length && !working) return undefined;

    const { firewall, software } = this.#lanes;
    const loaded = firewall.finished?.result.problems.length === 0 ? firewall.finished.assignment : undefined;
    const runs = software.finished?.result.observed.runs;
    const pending = results.flatMap((result) => result.pending);
    const isReached =
      !working &&
      !(assignment.permit !== "" && gate.hasPermit(assignment)) &&
      lanes.every(
        ({ finished }) => finished?.assignment === assignment && finished.result.problems.length + pending.length === 0,
      );
    return Report.fromPartial({
      ...this.#traces.take(isReached),
      working,
      done: this.#done.splice(0),
      membershipGeneration: loaded?.membershipGeneration,
      downServices:
        runs && gate.servicesInUse(software.finished?.assignment ?? assignment).filter((unit) => !runs.has(unit)),
      liftedHold: folder.localHold().liftedHold,
      status: {
        ...this.#software,
        stateId,
        pending,
        wantsPermit: pending.some(({ disruptive, inWaves }) => disruptive || inWaves) && !gate.isShut(assignment),
        spentPermit: system.notes.values.spentPermit,
        hold: folder.holdUnder(assignment),
        problems: results.flatMap(({ problems }) => problems),
        warnings: results.flatMap(({ warnings }) => warnings),
        firewallRules: firewall.finished?.result.observed.firewallRules,
      },
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all(Object.values(this.#lanes).map((lane) => this.#runLane(lane, signal)));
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
        [state.working, pauseMs] = [false, 5_000];
      }
      const untilMs = performance.now() + pauseMs;
      while (!state.due && !signal.aborted && performance.now() < untilMs) {
        await this.#nudged.wait(Math.ceil(untilMs - performance.now()), signal);
      }
    }
  }

  /** Resolves to how long the next pass can wait. */
  async #pass(state: LaneState, assignment: Assignment, signal: AbortSignal): Promise<number> {
    const { system, folder, gate, log } = this.#parts;
    const [before, startedAtMs] = [state.finished, performance.now()];
    const sameState = before?.assignment.stateId === assignment.stateId;
    const settled = state.settled?.assignment === assignment ? state.settled.result : undefined;
    if (!sameState) state.lane.forgetFailures();
    if (before?.assignment !== assignment) state.lane.forgetRepairs();
    if (assignment.permit !== "") await gate.notePermitted(assignment);

    // Loading new members is routine. Reported as work, it would make every host of the cluster unready for a moment.
    const isRoutine = ({ target }: Readonly<{ target: string }>): boolean =>
      state.name === "firewall" && target === "members";
    const isCurrent = (): boolean => !signal.aborted && this.#assignment?.stateId === assignment.stateId;
    const control: PassControl = {
      allows: (step) => isCurrent() && gate.allows(step, this.#assignment ?? assignment),
      starting: (step) => {
        state.working ||= !isRoutine(step) && !step.quiet;
        this.news.wake();
      },
      done: (change) => {
        const { area, action, target, detail, disruptive, inWaves } = change;
        // What had to wait, such as for the end of a hold, may well have been asked for.
        const repair =
          settled !== undefined && !settled.pending.some((step) => step.area === area && step.target === target);
        log.info({ area, action, target, detail }, repair ? "repaired drift" : "changed the host");
        if (disruptive || inWaves) this.#disruptedAtMs = performance.now();
        if (!isRoutine(change)) this.#done = [...this.#done, { change, repair }].slice(-MOST_UNSENT_CHANGES);
      },
      announce: async (change) => {
        const announced = this.rebootAnnounced.wait(ANNOUNCE_WITHIN_MS, signal);
        control.done(change);
        this.news.wake();
        await announced;
      },
    };
    const result = await this.#traces.record(`converge ${state.name}`, () =>
      state.lane.pass(goalOf(assignment), control),
    );
    if (result.ending) {
      this.news.wake();
      await sleep(REBOOT_PATIENCE_MS, signal);
    }
    // Steps that only follow from those just taken are no problem to report: the next pass takes them at once.
    const isMidway = result.progressed && result.untried > 0 && result.untried === result.problems.length;
    if (result.ending || isMidway || !isCurrent()) return 0;

    if (!deepEqual(result.problems, before?.result.problems)) {
      for (const problem of result.problems) log.warn(problem, "cannot converge");
    }
    if (state.name === "software") {
      this.#software = await softwareStatus(goalOf(assignment).state, result, system);
      const wasFirst = gate.hasPermit(assignment) && assignment.permit === "";
      if (wasFirst && !gate.isShut(assignment)) await gate.notePermitted(assignment);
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
    Object.assign(state, { finished: { assignment, result, startedAtMs }, working: false });
    // One driver's step can leave work for an earlier one, which is no drift. The firewall has its lane to itself.
    if (result.problems.length === 0 && !(state.name === "software" && result.progressed))
      state.settled = state.finished;
    // Both lanes count: a step that waits in one would pass for a repair once the state was noted.
    if (this.#isSettled(assignment) && !gate.isShut(assignment)) await gate.notePermitted(assignment);
    const soakMs = await this.#spendPermit(assignment);
    this.news.wake();
    const holdEndsInMs = (folder.holdUnder(assignment)?.until?.getTime() ?? Number.POSITIVE_INFINITY) - Date.now();
    return again ? 0 : Math.max(100, Math.min(state.lane.nextRetryInMs, soakMs, holdEndsInMs));
  }

  #isSettled(assignment: Assignment): boolean {
    return Object.values(this.#lanes).every(
      ({ finished, working }) =>
        !working &&
        finished?.assignment === assignment &&
        finished.result.problems.length + finished.result.pending.length === 0,
    );
  }

  /** Gives the permit back once a look at the host, some time after the last disruption, has found nothing to do. */
  async #spendPermit(assignment: Assignment): Promise<number> {
    const { system, gate } = this.#parts;
    const settled = this.#isSettled(assignment);
    if (assignment.permit === "" || !gate.hasPermit(assignment) || !settled) return Number.POSITIVE_INFINITY;
    if ((this.#lanes.software.finished?.startedAtMs ?? 0) < this.#disruptedAtMs + SOAK_MS) {
      const soakMs = this.#disruptedAtMs + SOAK_MS - performance.now();
      if (soakMs <= 0) this.#nudge([this.#lanes.software]);
      return soakMs;
    }
    await system.notes.change(() => ({ spentPermit: assignment.permit }));
    return Number.POSITIVE_INFINITY;
  }
}
