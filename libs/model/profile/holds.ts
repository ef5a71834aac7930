import { randomUUID } from "node:crypto";
import type { Hold } from "../../api/index.js";
import { formatTime } from "../../base/text.js";

/** Starts the id of a hold that was placed on the host itself. */
export const LOCAL_HOLD_PREFIX = "local-";

/** Who holds a node whose cluster has been released. No identity has such a name. */
export const RELEASER = "oakum release";

export function inForce(hold: Hold | undefined, nowMs: number): Hold | undefined {
  return hold?.until === undefined || hold.until.getTime() > nowMs ? hold : undefined;
}

/** What is wrong with a hold that someone asks for, by field. */
export function holdProblem(
  reason: string,
  durationMs: number | undefined,
): [field: string, problem: string] | undefined {
  if (reason.trim() === "" || reason.length > 500) return ["reason", "is required, and at most 500 characters long"];
  const fits = durationMs === undefined || (durationMs >= 1_000 && durationMs <= 365 * 86_400_000);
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
  return `held by ${by}${until ? ` until ${formatTime(until)}` : ""}: ${reason}`;
}
