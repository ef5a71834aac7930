import type { Assignment, Duration, HostProfileSpec } from "../../api/index.js";
import { durationMs, parseDurationMs, toDuration } from "../../api/units.js";
import { UsageError } from "../../base/errors.js";
import { quote } from "../../base/text.js";

/** For how long a host has to work after a change, and how long it may take to start working. */
export type TrialTimes = Readonly<{ minReadyMs: number; startupTimeoutMs: number }>;

const DEFAULTS: TrialTimes = { minReadyMs: 10_000, startupTimeoutMs: 30_000 };

/** Nothing on a simulated host is slow to start, or fails later. */
export const SIMULATED_TIMES: TrialTimes = { minReadyMs: 0, startupTimeoutMs: 3_000 };

/** Returns the times that apply where neither a profile nor a group declares any. */
export function defaultTrialTimes(): TrialTimes {
  const given = process.env.OAKUM_MIN_READY;
  const minReadyMs = given ? parseDurationMs(given) : DEFAULTS.minReadyMs;
  if (minReadyMs === undefined) {
    throw new UsageError(`OAKUM_MIN_READY is ${quote(given ?? "")}; write a duration, such as 30s`);
  }
  return { ...DEFAULTS, minReadyMs };
}

type DeclaredTimes = Partial<Pick<HostProfileSpec, "minReady" | "startupTimeout">>;

/** Returns the longest times that are declared, so that no profile can cut short the trial that another asks for. */
export function longestTrialTimes(
  declared: readonly DeclaredTimes[],
  defaults: TrialTimes,
): Pick<Assignment, "minReady" | "startupTimeout"> {
  function longest(name: keyof DeclaredTimes, defaultMs: number): Duration {
    const given = declared.flatMap((times) => times[name] ?? []).map(durationMs);
    return toDuration(given.length > 0 ? Math.max(...given) : defaultMs);
  }
  return {
    minReady: longest("minReady", defaults.minReadyMs),
    startupTimeout: longest("startupTimeout", defaults.startupTimeoutMs),
  };
}

/** Reads the times of an assignment. One that an earlier release stored has none, and gets the defaults. */
export function trialTimesOf({ minReady, startupTimeout }: DeclaredTimes): TrialTimes {
  return {
    minReadyMs: minReady ? durationMs(minReady) : DEFAULTS.minReadyMs,
    startupTimeoutMs: startupTimeout ? durationMs(startupTimeout) : DEFAULTS.startupTimeoutMs,
  };
}
