import { randomUUID } from "node:crypto";
import type { Hold } from "../../api/index.js";
import { formatTime } from "../../base/text.js";

const MAX_REASON_LENGTH = 500;
const MIN_DURATION_MS = 1_000;
const MAX_DURATION_MS = 365 * 86_400_000;

/** Starts the id of a hold that was placed on the host itself. */
export const LOCAL_HOLD_PREFIX = "local-";

/** The holder of a node whose cluster has been released. No identity has such a name. */
export const RELEASER = "oakum release";

/** Returns the hold, unless it has expired. */
export function inForce(hold: Hold | undefined, nowMs: number): Hold | undefined {
  return hold?.until === undefined || hold.until.getTime() > nowMs ? hold : undefined;
}

/** Validates a request for a hold, and returns the first problem with the field that it is in. */
export function holdProblem(
  reason: string,
  durationMs: number | undefined,
): [field: string, problem: string] | undefined {
  if (reason.trim() === "" || reason.length > MAX_REASON_LENGTH) {
    return ["reason", `is required, and at most ${MAX_REASON_LENGTH} characters long`];
  }
  const fits = durationMs === undefined || (durationMs >= MIN_DURATION_MS && durationMs <= MAX_DURATION_MS);
  return fits ? undefined : ["duration", "must be between 1s and 365d; leave it out to hold until further notice"];
}

export function newHold(reason: string, by: string, durationMs: number | undefined, drain = false): Hold {
  const since = new Date();
  return {
    id: randomUUID(),
    reason,
    by,
    since,
    drain,
    until: durationMs ? new Date(since.getTime() + durationMs) : undefined,
  };
}

export function describeHold({ reason, by, until }: Hold): string {
  const end = until ? ` until ${formatTime(until)}` : "";
  return `held by ${by}${end}: ${reason}`;
}
