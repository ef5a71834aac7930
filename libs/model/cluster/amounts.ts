import type { Strategy } from "../../api/index.js";

export const isAmount = (text: string): boolean => /^(0|[1-9]\d{0,5})%?$/.test(text);

/** A number, or a percentage of the total. */
export function resolveAmount(text: string, total: number, round: (amount: number) => number): number {
  return text.endsWith("%") ? round((Number.parseInt(text, 10) * total) / 100) : Number(text);
}

export type RollingLimits = Readonly<{ surge: number; unavailable: number; cappedUnavailable: number }>;

export function rollingLimits(
  { maxSurge, maxUnavailable }: Pick<Strategy, "maxSurge" | "maxUnavailable">,
  replicas: number,
): RollingLimits {
  const surge = resolveAmount(maxSurge || "1", replicas, Math.ceil);
  // With neither, nothing could ever move.
  const unavailable = resolveAmount(maxUnavailable || "0", replicas, Math.floor) || Number(surge === 0);
  return { surge, unavailable, cappedUnavailable: Math.min(unavailable, replicas) };
}

export function parseRange(text: string): [least: number, most: number] | undefined {
  const [, least, most] = /^\[(\d{1,5})-(\d{1,5})\]$/.exec(text) ?? [];
  return least !== undefined && Number(least) <= Number(most) ? [Number(least), Number(most)] : undefined;
}
