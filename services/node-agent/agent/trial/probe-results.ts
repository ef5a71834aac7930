import type { Check } from "./checks.js";

/** One or two failures of a probe that had passed may be a hiccup. */
const FAILURES_IN_A_ROW = 3;

type History = Readonly<{ last: Check; hasPassed: boolean; failures: number; firstSeenAtMs: number }>;

/** `isStarting` while a probe that has never passed is still within the time that it may take. */
export type FailingProbe = Readonly<{ check: Check; message: string; isStarting: boolean }>;

/** What a host's probes have shown lately. They also run between changes. */
export class ProbeResults {
  #histories = new Map<string, History>();

  record(checks: readonly Check[], nowMs: number): void {
    const follow = (check: Check): History => {
      const before = this.#histories.get(check.id) ?? { hasPassed: false, failures: 0, firstSeenAtMs: nowMs };
      if (check.failure === undefined) return { ...before, last: check, hasPassed: true, failures: 0 };
      return { ...before, last: check, failures: before.failures + 1 };
    };
    this.#histories = new Map(checks.map((check) => [check.id, follow(check)]));
  }

  has(id: string): boolean {
    return this.#histories.has(id);
  }

  /** Whether the next try could change a verdict, and so should come soon. */
  isUnsure(startupTimeoutMs: number, nowMs: number): boolean {
    return [...this.#histories.values()].some(({ hasPassed, failures, firstSeenAtMs }) =>
      hasPassed ? failures > 0 && failures < FAILURES_IN_A_ROW : nowMs - firstSeenAtMs < startupTimeoutMs,
    );
  }

  failing(startupTimeoutMs: number, nowMs: number): FailingProbe[] {
    return [...this.#histories.values()].flatMap(({ last, hasPassed, failures, firstSeenAtMs }) => {
      if (last.failure === undefined || (hasPassed && failures < FAILURES_IN_A_ROW)) return [];
      return { check: last, message: last.failure, isStarting: !hasPassed && nowMs - firstSeenAtMs < startupTimeoutMs };
    });
  }
}
