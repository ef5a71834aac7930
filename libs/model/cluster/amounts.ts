// Amounts that a manifest gives as a number or as a percentage, such as `maxSurge`.
import type { Strategy } from "../../api/index.js";

export const isAmount = (text: string): boolean => /^(0|[1-9]\d{0,5})%?$/.test(text);

/** Returns the number that an amount stands for. A percentage is of the total, and is rounded with `round`. */
export function resolveAmount(text: string, total: number, round: (amount: number) => number): number {
  return text.endsWith("%") ? round((Number.parseInt(text, 10) * total) / 100) : Number(text);
}

/**
 * How many machines a rolling update may add, and how many it may take out of service. `cappedUnavailable` is at most
 * the group's size.
 */
export type RollingLimits = Readonly<{ surge: number; unavailable: number; cappedUnavailable: number }>;

export function rollingLimits(
  { maxSurge, maxUnavailable }: Pick<Strategy, "maxSurge" | "maxUnavailable">,
  replicas: number,
): RollingLimits {
  const surge = resolveAmount(maxSurge || "1", replicas, Math.ceil);
  const declaredUnavailable = resolveAmount(maxUnavailable || "0", replicas, Math.floor);
  // With no surge and no unavailable machine, nothing could ever be replaced.
  const unavailable = surge === 0 ? Math.max(1, declaredUnavailable) : declaredUnavailable;
  return { surge, unavailable, cappedUnavailable: Math.min(unavailable, replicas) };
}

/** Parses a range such as `[1-2]`. */
export function parseRange(text: string): [min: number, max: number] | undefined {
  const [, min, max] = /^\[(\d{1,5})-(\d{1,5})\]$/.exec(text) ?? [];
  return min !== undefined && Number(min) <= Number(max) ? [Number(min), Number(max)] : undefined;
}
