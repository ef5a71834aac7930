import type { HealthCheck } from "./checks.js";

/** A probe that had passed is reported only after this many failures in a row, as one or two may be a hiccup. */
const FAILURES_TO_REPORT = 3;

type ProbeHistory = Readonly<{ last: HealthCheck; hasPassed: boolean; failures: number; firstSeenAtMs: number }>;

export type FailingProbe = Readonly<{
  check: HealthCheck;
  message: string;
  /** This is true while a probe that has never passed is still within the startup timeout. */
  isStarting: boolean;
}>;

function isStarting({ hasPassed, firstSeenAtMs }: ProbeHistory, startupTimeoutMs: number, nowMs: number): boolean {
  return !hasPassed && nowMs - firstSeenAtMs < startupTimeoutMs;
}

function mayBeHiccup({ hasPassed, failures }: ProbeHistory): boolean {
  return hasPassed && failures > 0 && failures < FAILURES_TO_REPORT;
}

/** The recent results of a host's probes, which also run between changes. */
export class ProbeResults {
  #histories = new Map<string, ProbeHistory>();

  /** Records one round. A probe that is not in it is forgotten. */
  record(checks: readonly HealthCheck[], nowMs: number): void {
    this.#histories = new Map(checks.map((check) => [check.id, this.#historyAfter(check, nowMs)]));
  }

  has(id: string): boolean {
    return this.#histories.has(id);
  }

  /** Whether the next round could change a verdict, and so should come soon. */
  isUndecided(startupTimeoutMs: number, nowMs: number): boolean {
    const histories = [...this.#histories.values()];
    return histories.some((history) => mayBeHiccup(history) || isStarting(history, startupTimeoutMs, nowMs));
  }

  failing(startupTimeoutMs: number, nowMs: number): FailingProbe[] {
    return [...this.#histories.values()].flatMap((history) => {
      const { last } = history;
      if (last.failure === undefined || mayBeHiccup(history)) return [];
      return { check: last, message: last.failure, isStarting: isStarting(history, startupTimeoutMs, nowMs) };
    });
  }

  #historyAfter(check: HealthCheck, nowMs: number): ProbeHistory {
    const before = this.#histories.get(check.id) ?? { hasPassed: false, failures: 0, firstSeenAtMs: nowMs };
    if (check.failure === undefined) return { ...before, last: check, hasPassed: true, failures: 0 };
    return { ...before, last: check, failures: before.failures + 1 };
  }
}
