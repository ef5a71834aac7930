import type { Failure, ProviderSpec, StartAttempts } from "../../../libs/api/index.js";
import { durationMs } from "../../../libs/api/units.js";

const DEFAULT_RETRY_DELAY_MS = 10_000;
const DEFAULT_RETRY_ROUNDS = 10;

/** A start that has just failed. */
export type RetryFacts = Readonly<{
  failure: Failure;
  /** Whether another zone might do better. */
  zonal: boolean;
  /** The zone in which it failed. */
  zone: string;
  eligibleZones: readonly string[];
  /** The attempts before this one. */
  attempts: StartAttempts;
}>;

export type NextTry = Readonly<{
  /** If these have no `nextAt`, oakum has given up. */
  attempts: StartAttempts;
  /** The zone of the next try. It is empty if the placement controller is to choose one anew. */
  zone: string;
}>;

/** Decides when and where a failed start is tried again. A round ends when every zone that might help has failed. */
export function planRetry(
  { failure, zonal, zone, eligibleZones, attempts }: RetryFacts,
  { retryDelay, retryRounds = DEFAULT_RETRY_ROUNDS }: ProviderSpec,
  nowMs: number,
): NextTry {
  const delayMs = retryDelay ? durationMs(retryDelay) : DEFAULT_RETRY_DELAY_MS;
  const nextAt = new Date(nowMs + delayMs);
  // Neither a host that does not answer nor an earlier call that is still running is a failure, so there is no limit.
  if (["Unreachable", "EarlierCallRunning"].includes(failure.reason))
    return { zone, attempts: { ...attempts, nextAt } };
  if (failure.terminal || attempts.rounds >= retryRounds) {
    return { zone: "", attempts: { ...attempts, failedZones: [], nextAt: undefined } };
  }

  const failedZones = [...attempts.failedZones, zone];
  const hasUntriedZone = eligibleZones.some((other) => !failedZones.includes(other));
  if (zonal && hasUntriedZone) return { zone: "", attempts: { ...attempts, failedZones, nextAt } };

  const nextRound = { ...attempts, failedZones: [], rounds: attempts.rounds + 1, nextAt };
  return { zone: zonal ? "" : zone, attempts: nextRound };
}
