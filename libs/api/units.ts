// Parses and formats durations, sizes and port ranges as manifests write them.
import type { Duration, PortRange } from "./index.js";

export const SECOND_MS = 1_000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

export const MIB = 1024 ** 2;
export const GIB = 1024 ** 3;

const DURATION_UNITS: readonly [unit: string, ms: number][] = [
  ["d", DAY_MS],
  ["h", HOUR_MS],
  ["m", MINUTE_MS],
  ["s", SECOND_MS],
  ["ms", 1],
];

/** Parses `90s`, `1h30m`, `1.5h` or `250ms`. A number with no unit is refused as ambiguous, except for 0. */
export function parseDurationMs(text: string): number | undefined {
  if (text === "0") return 0;
  if (text.length > 40 || !/^(\d+(\.\d+)? ?(ms|[dhms]) ?)+$/.test(text)) return undefined;
  let total = 0;
  for (const [, amount, unit] of text.matchAll(/([\d.]+) ?(ms|[dhms])/g)) {
    total += Number(amount) * (DURATION_UNITS.find(([name]) => name === unit)?.[1] ?? 0);
  }
  return total <= Number.MAX_SAFE_INTEGER ? Math.round(total) : undefined;
}

export function formatDuration(totalMs: number): string {
  let rest = totalMs;
  let text = "";
  for (const [unit, ms] of DURATION_UNITS) {
    if (rest >= ms) text += `${Math.floor(rest / ms)}${unit}`;
    rest %= ms;
  }
  return text || "0s";
}

/** Formats how long ago something was, in the largest unit only: `3h` for 3 hours and 20 minutes. */
export function formatAge(since: Date | undefined, nowMs: number): string {
  const seconds = Math.max(0, Math.floor((nowMs - (since?.getTime() ?? nowMs)) / 1000));
  return /^\d+[a-z]+/.exec(formatDuration(seconds * 1000))?.[0] ?? "";
}

export function toDuration(ms: number): Duration {
  return { seconds: Math.floor(ms / 1_000), nanos: (ms % 1_000) * 1_000_000 };
}

export function durationMs(duration: Duration | undefined): number {
  return (duration?.seconds ?? 0) * 1_000 + Math.round((duration?.nanos ?? 0) / 1_000_000);
}

/** Whether a duration is between two bounds, both included. An unset duration counts as zero. */
export function isDurationWithin(duration: Duration | undefined, minMs: number, maxMs: number): boolean {
  const ms = durationMs(duration);
  return ms >= minMs && ms <= maxMs;
}

/** Parses a finite number as JSON writes it. */
export function parseNumber(text: string): number | undefined {
  return /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i.test(text) && Number.isFinite(Number(text)) ? Number(text) : undefined;
}

const SIZE_PREFIXES = ["", "K", "M", "G", "T", "P"];

/** Parses a size in bytes. `2GiB` and `2Gi` count in 1024s, `2GB` and `2G` in 1000s, and a bare number is bytes. */
export function parseSize(text: string): number | undefined {
  const [, amount, prefix = "", binary] = /^(\d{1,16}(?:\.\d{1,9})?) ?(?:([KMGTP])(i)?)?B?$/i.exec(text) ?? [];
  const base = binary ? 1024 : 1000;
  const power = SIZE_PREFIXES.indexOf(prefix.toUpperCase());
  const bytes = Math.round(Number(amount) * base ** power);
  return Number.isSafeInteger(bytes) ? bytes : undefined;
}

/** Formats a size in the largest unit that divides it exactly, so that it parses back as the same number. */
export function formatSize(bytes: number): string {
  for (let power = SIZE_PREFIXES.length - 1; power > 0 && bytes > 0; power--) {
    if (bytes % 1024 ** power === 0) return `${bytes / 1024 ** power}${SIZE_PREFIXES[power]}iB`;
    if (bytes % 1000 ** power === 0) return `${bytes / 1000 ** power}${SIZE_PREFIXES[power]}B`;
  }
  return `${bytes}B`;
}

/** Parses `80`, `80-90` or `80:90`. Admission checks the bounds. */
export function parsePortRange(text: string): PortRange | undefined {
  const [, first, last = first] = /^(0|[1-9]\d{0,8})(?: ?[-:] ?([1-9]\d{0,8}))?$/.exec(text) ?? [];
  return first === undefined ? undefined : { first: Number(first), last: Number(last) };
}

export function formatPortRange({ first, last }: PortRange): string {
  return last === first ? String(first) : `${first}-${last}`;
}
