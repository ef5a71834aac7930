import { deepEqual } from "fast-equals";
import type { Assignment } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { Wakeup } from "../../../../libs/base/waiting.js";
import { trialTimesOf } from "../../../../libs/model/profile/trial-times.js";
import { goalOf } from "../drivers/driver.js";
import { activeProbes } from "../drivers/probes/probes.js";
import type { AgentLog } from "../log.js";
import type { HostSystem } from "../system/host-system.js";
import { checkProbes, idOfProbe } from "./checks.js";
import { type FailingProbe, ProbeResults } from "./probe-results.js";
import type { Rest, Trial, TrialOutcome } from "./trial.js";

export const LOOK_CLOSELY_MS = 1_000;
const PROBE_EVERY_MS = 10_000;

export type WatchedHost = Readonly<{
  system: HostSystem;
  trial: Trial;
  log: AgentLog;
  assignment(): Assignment | undefined;
  isShut(assignment: Assignment): boolean;
  /** Undefined while a step is left to take or to wait for. */
  restUnder(assignment: Assignment): Rest | undefined;
  /** Called after each look, with the trial's outcome if it was judged. */
  looked(outcome: TrialOutcome | undefined): void;
}>;

/** Runs a host's probes, and during a trial all of its checks, beside the lanes. */
export class HealthWatch {
  readonly #host: WatchedHost;
  readonly #probes = new ProbeResults();
  readonly #nudged = new Wakeup();
  #isDue = false;
  #failing: FailingProbe[] = [];

  constructor(host: WatchedHost) {
    this.#host = host;
  }

  get failingProbes(): readonly FailingProbe[] {
    return this.#failing;
  }

  /** False until each probe in force has been tried, as nothing can be said of the host before that. */
  hasProbed(assignment: Assignment): boolean {
    const { system, trial } = this.#host;
    const probes = activeProbes(system.notes, goalOf(trial.inForce(assignment)).state);
    return probes.every(([name, probe]) => this.#probes.has(idOfProbe("probe", name, probe)));
  }

  nudge(): void {
    this.#isDue = true;
    this.#nudged.wake();
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      this.#isDue = false;
      const pauseMs = await this.#look().catch((error: unknown) => {
        this.#host.log.warn({ error: messageOf(error) }, "cannot check the host");
        return 5_000;
      });
      if (!this.#isDue) await this.#nudged.wait(pauseMs, signal);
    }
  }

  /** Resolves to how long the next look can wait. */
  async #look(): Promise<number> {
    const host = this.#host;
    const { system, trial } = host;
    const assignment = host.assignment();
    if (assignment === undefined) return Number.POSITIVE_INFINITY;
    const isShut = host.isShut(assignment);
    if (isShut) trial.pause();
    const isOnTrial = trial.isOpen && !trial.hasFailed(assignment) && !isShut;
    const isJudged = isOnTrial && host.restUnder(assignment) !== undefined;
    const checks = await (isJudged ? trial.check(assignment) : checkProbes(system, goalOf(trial.inForce(assignment))));

    const probes = checks.filter(({ area }) => area === "probe");
    const isFirstTry = probes.some(({ id }) => !this.#probes.has(id));
    const { startupTimeoutMs } = trialTimesOf(assignment);
    const failingBefore = this.#failing;
    this.#probes.record(probes, performance.now());
    this.#failing = this.#probes.failing(startupTimeoutMs, performance.now());

    // The checks took time, in which a step may have begun or the assignment changed.
    const rest = isJudged && host.assignment() === assignment ? host.restUnder(assignment) : undefined;
    const outcome = rest && (await trial.judge(assignment, checks, rest));
    if (outcome || isFirstTry || !deepEqual(failingBefore, this.#failing)) host.looked(outcome);
    if (isJudged || this.#probes.isUnsure(startupTimeoutMs, performance.now())) return LOOK_CLOSELY_MS;
    return probes.length > 0 ? PROBE_EVERY_MS : Number.POSITIVE_INFINITY;
  }
}
