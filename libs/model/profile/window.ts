import type { MaintenanceWindow } from "../../api/index.js";
import { durationMs } from "../../api/units.js";

const DAY_MS = 86_400_000;

/** One span of time in which a maintenance window is open. */
export type Opening = Readonly<{ fromMs: number; untilMs: number }>;

const clocks = new Map<string, Intl.DateTimeFormat>();

/** Returns a cached formatter that prints the zone's offset. It throws a RangeError for an unknown zone. */
export function clockOf(timeZone: string): Intl.DateTimeFormat {
  const clock = clocks.get(timeZone) ?? new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  clocks.set(timeZone, clock);
  return clock;
}

function offsetMs(timeZone: string, atMs: number): number {
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d+):(\d+)/.exec(clockOf(timeZone).format(atMs)) ?? [];
  return (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
}

/**
 * Converts a time on the zone's clocks to an instant. When the clocks go back, a repeated time means its first
 * occurrence. When they go forward, a skipped time moves on by the skipped hour.
 */
function instantOf(timeZone: string, wallMs: number): number {
  const before = wallMs - offsetMs(timeZone, wallMs - DAY_MS);
  const after = wallMs - offsetMs(timeZone, wallMs + DAY_MS);
  return [before, after].find((atMs) => atMs + offsetMs(timeZone, atMs) === wallMs) ?? before;
}

/** Returns the opening that is in progress, or else the next one. */
export function openingOf({ days, start, duration, timeZone }: MaintenanceWindow, nowMs: number): Opening {
  const [hours = 0, minutes = 0] = start.split(":").map(Number);
  const todayMs = Math.floor((nowMs + offsetMs(timeZone, nowMs)) / DAY_MS) * DAY_MS;
  for (let dayMs = todayMs - 2 * DAY_MS; dayMs <= todayMs + 7 * DAY_MS; dayMs += DAY_MS) {
    // The API counts from Monday as 1 to Sunday as 7.
    const weekday = new Date(dayMs).getUTCDay() || 7;
    if (days.length > 0 && !days.some((day) => day === weekday)) continue;
    const fromMs = instantOf(timeZone, dayMs + (hours * 60 + minutes) * 60_000);
    const untilMs = fromMs + durationMs(duration);
    if (untilMs > nowMs) return { fromMs, untilMs };
  }
  throw new Error("the window never opens");
}
