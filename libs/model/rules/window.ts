import { type MaintenanceWindow, Weekday } from "../../api/index.js";
import { durationMs } from "../../api/units.js";
import { quote, suggest } from "../../base/text.js";
import type { Field } from "../manifest/field.js";
import { clockOf } from "../profile/window.js";

const MIN_WINDOW_MS = 60_000;
const MAX_WINDOW_MS = 86_400_000;

function isTimeZone(name: string): boolean {
  // Intl accepts abbreviations such as EST, but they ignore summer time or stand for several zones.
  if (!/^(UTC|[A-Za-z_]+\/[\w+/-]+)$/i.test(name)) return false;
  try {
    clockOf(name);
    return true;
  } catch {
    return false;
  }
}

function checkZone(timeZone: string, field: Field): void {
  if (timeZone === "") {
    field.report("is required; such as Europe/Zurich or UTC");
  } else if (!isTimeZone(timeZone)) {
    field.report(`${quote(timeZone)} is not a time zone; ${suggest(timeZone, Intl.supportedValuesOf("timeZone"))}`);
  }
}

export function admitWindow(window: MaintenanceWindow, field: Field): void {
  const days = window.days.map((day, position) => field.at("days", position).enumValue(day, Weekday));
  window.days = [...new Set(days)].sort();

  if (/^([01]?\d|2[0-3]):[0-5]\d$/.test(window.start)) window.start = window.start.padStart(5, "0");
  else field.at("start").report(`${quote(window.start)} is not a time of day, such as 02:00`);

  const lengthMs = durationMs(window.duration);
  if (lengthMs < MIN_WINDOW_MS || lengthMs > MAX_WINDOW_MS) field.at("duration").report("must be between 1m and 24h");
  checkZone(window.timeZone, field.at("timeZone"));
}
