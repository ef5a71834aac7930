import { deepEqual } from "fast-equals";
import type { Assignment } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { Wakeup } from "../../../../libs/base/waiting.js";
import { trialTimesOf } from "../../../../libs/model/profile/trial-times.js";
import { goalOf } from "../drivers/driver.js";
import { activeProbes } from "../drivers/probes/probes.js";
import type { AgentLog } from "../log.js";
import type { HostSystem } from "../system/host-system.js";
import { checkProbes, type HealthCheck, idOfProbe } from "./checks.js";
import { type FailingProbe, ProbeResults } from "./probe-results.js";
import type { ChangeProgress, Trial, TrialOutcome } from "./trial.js";

/** The time between checks while a verdict is outstanding. */
export const FAST_CHECK_INTERVAL_MS = 1_000;
const PROBE_INTERVAL_MS = 10_000;
const RETRY_MS = 5_000;

export type WatchedHost = Readonly<{
  system: HostSystem;
  trial: Trial;
  log: AgentLog;
  assignment(): Assignment | undefined;
  isReadOnly(assignment: Assignment): boolean;
  /** Returns undefined while a step is left to take or to wait for. */
  progressUnder(assignment: Assignment): ChangeProgress | undefined;
  /** Called after a round of checks that has something to report, with the trial's outcome if it was judged. */
  onChecked(outcome: TrialOutcome | undefined): void;
}>;

/** Runs a host's probes, and during a trial all of its checks, beside the pipelines. */
export class HealthWatch {
  readonly #host: WatchedHost;
  readonly #probes = new ProbeResults();
  readonly #checkRequested = new Wakeup();
  #isDue = false;
  #failing: FailingProbe[] = [];

  constructor(host: WatchedHost) {
    this.#host = host;
  }

  get failingProbes(): readonly FailingProbe[] {
    return this.#failing;
  }

  /** Whether each probe in force has been tried. Until then, nothing can be said of the host. */
  hasProbed(assignment: Assignment): boolean {
    const { system, trial } = this.#host;
    const probes = activeProbes(system.notes, goalOf(trial.inForce(assignment)).state);
    return probes.every(([name, probe]) => this.#probes.has(idOfProbe("probe", name, probe)));
  }

  requestCheck(): void {
    this.#isDue = true;
    this.#checkRequested.wake();
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      this.#isDue = false;
      const pauseMs = await this.#check().catch((error: unknown) => {
        this.#host.log.warn({ error: messageOf(error) }, "cannot check the host");
        return RETRY_MS;
      });
      if (!this.#isDue) await this.#checkRequested.wait(pauseMs, signal);
    }
  }

  /** Runs one round of checks, and resolves to how long the next one can wait. */
  async #check(): Promise<number> {
    const host = this.#host;
    const { system, trial } = host;
    const assignment = host.assignment();
    if (assignment === undefined) return Number.POSITIVE_INFINITY;

    const isReadOnly = host.isReadOnly(assignment);
    if (isReadOnly) trial.pause();
    const isOnTrial = trial.isOpen && !trial.hasFailed(assignment) && !isReadOnly;
    const isJudged = isOnTrial && host.progressUnder(assignment) !== undefined;
    const checks = await (isJudged ? trial.check(assignment) : checkProbes(system, goalOf(trial.inForce(assignment))));

    const probes = checks.filter(({ area }) => area === "probe");
    const { startupTimeoutMs } = trialTimesOf(assignment);
    const haveProbesChanged = this.#recordProbes(probes, startupTimeoutMs);

    // The checks took time, in which a step may have begun or the assignment may have changed.
    const progress = isJudged && host.assignment() === assignment ? host.progressUnder(assignment) : undefined;
    const outcome = progress ? await trial.judge(assignment, checks, progress) : undefined;
    if (outcome || haveProbesChanged) host.onChecked(outcome);

    if (isJudged || this.#probes.isUndecided(startupTimeoutMs, performance.now())) return FAST_CHECK_INTERVAL_MS;
    return probes.length > 0 ? PROBE_INTERVAL_MS : Number.POSITIVE_INFINITY;
  }

  /** Returns whether the results change the host's report. */
  #recordProbes(probes: readonly HealthCheck[], startupTimeoutMs: number): boolean {
    const hasNewProbe = probes.some(({ id }) => !this.#probes.has(id));
    const failingBefore = this.#failing;
    this.#probes.record(probes, performance.now());
    this.#failing = this.#probes.failing(startupTimeoutMs, performance.now());
    return hasNewProbe || !deepEqual(failingBefore, this.#failing);
  }
}
