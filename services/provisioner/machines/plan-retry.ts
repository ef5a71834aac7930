import type { Failure, ProviderSpec, StartAttempts } from "../../../libs/api/index.js";
import { durationMs } from "../../../libs/api/units.js";

export type RetryFacts = Readonly<{
  failure: Failure;
  /** Whether another zone might do better. */
  zonal: boolean;
  zone: string;
  eligibleZones: readonly string[];
  attempts: StartAttempts;
}>;

/** `zone` is empty if it is to be chosen anew. Without `attempts.nextAt`, oakum has given up. */
export type NextTry = Readonly<{ attempts: StartAttempts; zone: string }>;

export function planRetry(
  { failure, zonal, zone, eligibleZones, attempts }: RetryFacts,
  { retryDelay, retryRounds = 10 }: ProviderSpec,
  nowMs: number,
): NextTry {
  const nextAt = new Date(nowMs + (retryDelay ? durationMs(retryDelay) : 10_000));
  // A host that does not answer has not failed, so it is waited for without end.
  if (failure.reason === "Unreachable") return { zone, attempts: { ...attempts, nextAt } };
  if (failure.terminal || attempts.rounds >= retryRounds)
    return { zone: "", attempts: { ...attempts, failedZones: [], nextAt: undefined } };
  const failedZones = [...attempts.failedZones, zone];
  if (zonal && eligibleZones.some((other) => !failedZones.includes(other)))
    return { zone: "", attempts: { ...attempts, failedZones, nextAt } };
  return { zone: zonal ? "" : zone, attempts: { ...attempts, failedZones: [], rounds: attempts.rounds + 1, nextAt } };
}
