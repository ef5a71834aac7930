import { isDeepStrictEqual } from "node:util";
import {
  type Assignment,
  type DoneChange,
  type HostProblem,
  HostProfileSpec,
  type Report,
} from "../../../libs/api/index.js";
import { Wakeup } from "../../../libs/base/waiting.js";
import type { Goal } from "../drivers/driver.js";
import { type HostSystem, lanesOf } from "../drivers/host-system.js";
import { Lane } from "./lane.js";
import type { AgentLog } from "./log.js";

const RECHECK_MS = 5_000;
const MOST_UNSENT_CHANGES = 500;

/** `finished` is the assignment that the lane's last whole pass worked on. */
type LaneState = { readonly lane: Lane; finished?: Assignment; working: boolean; problems: HostProblem[] };

export function goalOf({ state = HostProfileSpec.create(), clusterAddresses }: Assignment): Goal {
  return { state, clusterAddresses };
}

/** Keeps the host at its assignment, whether or not the hub is there. */
export class Reconciler {
  /** Woken whenever `report` may have changed. */
  readonly news = new Wakeup();
  readonly #lanes: Record<"firewall" | "software", LaneState>;
  readonly #log: AgentLog;
  readonly #assigned = new Wakeup();
  #assignment: Assignment | undefined;
  #done: DoneChange[] = [];

  constructor(system: HostSystem, log: AgentLog) {
    const { firewall, software } = lanesOf(system);
    this.#lanes = {
      firewall: { lane: new Lane(firewall), working: false, problems: [] },
      software: { lane: new Lane(software), working: false, problems: [] },
    };
    this.#log = log;
  }

  assign(assignment: Assignment): void {
    if (isDeepStrictEqual(assignment, this.#assignment)) return;
    this.#assignment = assignment;
    this.#assigned.wake();
  }

  /** How the host stands, with the changes made since the last call. Undefined while there is nothing to tell. */
  takeReport(): Omit<Report, "facts"> | undefined {
    const stateId = this.#assignment?.stateId;
    const lanes = Object.values(this.#lanes);
    const behind = lanes.some(({ finished }) => finished?.stateId !== stateId);
    const working = lanes.some((lane) => lane.working);
    // Looking is not working: a restart of the agent on a settled host must not show.
    if (stateId === undefined || (behind && !working)) return undefined;
    const { firewall } = this.#lanes;
    return {
      stateId,
      working,
      membershipGeneration: firewall.problems.length === 0 ? (firewall.finished?.membershipGeneration ?? 0) : 0,
      problems: lanes.flatMap(({ finished, problems }) => (finished?.stateId === stateId ? problems : [])),
      done: this.#done.splice(0),
    };
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all(Object.values(this.#lanes).map((lane) => this.#runLane(lane, signal)));
  }

  async #runLane(state: LaneState, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const assignment = this.#assignment;
      if (assignment) await this.#pass(state, assignment);
      if (assignment === this.#assignment) await this.#assigned.wait(RECHECK_MS, signal);
    }
  }

  async #pass(state: LaneState, assignment: Assignment): Promise<void> {
    const sameState = state.finished?.stateId === assignment.stateId;
    const repair = state.finished === assignment && state.problems.length === 0;
    // Loading new members is routine. Reported as work, it would make every host of the cluster unready for a moment.
    const onlyMembers = sameState && state.finished !== assignment && state === this.#lanes.firewall;
    if (!sameState) state.lane.forgetFailures();

    const problems = await state.lane.pass(goalOf(assignment), {
      starting: () => {
        state.working = !onlyMembers;
        this.news.wake();
      },
      done: (change) => {
        const { area, action, target, detail } = change;
        this.#log.info({ area, action, target, detail }, repair ? "repaired drift" : "changed the host");
        if (!onlyMembers) this.#done = [...this.#done, { change, repair }].slice(-MOST_UNSENT_CHANGES);
      },
    });
    if (!isDeepStrictEqual(problems, state.problems))
      for (const problem of problems) this.#log.warn(problem, "cannot converge");
    Object.assign(state, { finished: assignment, working: false, problems });
    this.news.wake();
  }
}
