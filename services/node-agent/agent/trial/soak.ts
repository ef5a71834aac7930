import type { TrialTimes } from "../../../../libs/model/profile/trial-times.js";
import { type FailedCheck, type HealthCheck, isFailing } from "./checks.js";

/** Something that stops working this often will not settle, even if it is never down for long. */
const MAX_LAPSES = 3;

export type SoakVerdict =
  | Readonly<{ kind: "passed" }>
  | Readonly<{ kind: "waiting"; failing: FailedCheck | undefined }>
  | Readonly<{ kind: "failed"; failed: FailedCheck[] }>;

/** A lapse is a check that passed and then failed, or a service that was restarted between two checks. */
type CheckHistory = Readonly<{ last: HealthCheck; lapses: number; failingSinceMs: number | undefined }>;

function hasLapsed(before: CheckHistory | undefined, check: HealthCheck): boolean {
  if (before === undefined || isFailing(before.last)) return false;
  // systemd may restart a service between two checks, which only the id of its run shows.
  return isFailing(check) || check.run !== before.last.run;
}

function extendHistory(before: CheckHistory | undefined, check: HealthCheck, nowMs: number): CheckHistory {
  const lapses = before?.lapses ?? 0;
  return {
    last: check,
    lapses: hasLapsed(before, check) ? lapses + 1 : lapses,
    failingSinceMs: isFailing(check) ? (before?.failingSinceMs ?? nowMs) : undefined,
  };
}

/** Returns the check as failed, if it has been failing for too long or has lapsed too often. */
function finalFailureOf(history: CheckHistory, times: TrialTimes, nowMs: number): FailedCheck | undefined {
  const { last, lapses, failingSinceMs = nowMs } = history;
  if (lapses >= MAX_LAPSES) return { ...last, failure: last.failure ?? `it has stopped working ${lapses} times` };
  return isFailing(last) && nowMs - failingSinceMs >= times.startupTimeoutMs ? last : undefined;
}

/**
 * Decides from a series of checks whether a host has worked for long enough. It reads neither the clock nor the host.
 */
export class Soak {
  #histories = new Map<string, CheckHistory>();
  #passingSinceMs: number | undefined;

  /** Starts the time for which the host has to work anew. */
  restartTimer(): void {
    this.#passingSinceMs = undefined;
  }

  /** Records one round of checks, and returns the verdict so far. */
  judge(checks: readonly HealthCheck[], times: TrialTimes, nowMs: number): SoakVerdict {
    const earlier = this.#histories;
    if (checks.some((check) => hasLapsed(earlier.get(check.id), check))) this.restartTimer();
    this.#histories = new Map(checks.map((check) => [check.id, extendHistory(earlier.get(check.id), check, nowMs)]));

    const failing = checks.find(isFailing);
    if (failing) {
      this.restartTimer();
    } else {
      this.#passingSinceMs ??= nowMs;
      if (nowMs - this.#passingSinceMs >= times.minReadyMs) return { kind: "passed" };
    }

    const failed = [...this.#histories.values()].flatMap((history) => finalFailureOf(history, times, nowMs) ?? []);
    return failed.length > 0 ? { kind: "failed", failed } : { kind: "waiting", failing };
  }
}
