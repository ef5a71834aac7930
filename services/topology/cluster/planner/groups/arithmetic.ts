// The sizes of a group's sets during a rolling update.
import type { RollingLimits } from "../../../../../libs/model/cluster/amounts.js";

/** `existing` includes the machines that are on their way out, and `wanted` does not. */
export type SetSize = Readonly<{ wanted: number; existing: number; available: number }>;

export type RollingUpdate = Readonly<{
  replicas: number;
  limits: RollingLimits;
  newSet: SetSize;
  /** The oldest set comes first. */
  oldSets: readonly SetSize[];
}>;

function sum(sets: readonly SetSize[], part: (set: SetSize) => number): number {
  return sets.reduce((total, set) => total + part(set), 0);
}

/** Returns the new set's next size. */
export function grow({ replicas, limits, newSet, oldSets }: RollingUpdate): number {
  const present = sum([newSet, ...oldSets], ({ wanted, existing }) => Math.max(wanted, existing));
  const room = Math.max(0, replicas + limits.surge - present);
  return Math.min(replicas, newSet.wanted + room);
}

/** Takes up to `amount` machines from the sets, the first set first. Each keeps at least as many as `floors` says. */
function takeFrom(sizes: readonly number[], amount: number, floors: readonly number[]): number[] {
  let left = amount;
  return sizes.map((size, position) => {
    const taken = Math.max(0, Math.min(left, size - (floors[position] ?? 0)));
    left -= taken;
    return size - taken;
  });
}

/** Returns the old sets' next sizes. Unavailable machines go first, as that costs nothing. */
export function shrink({ replicas, limits, newSet, oldSets }: RollingUpdate): number[] {
  const all = [newSet, ...oldSets];
  const minAvailable = replicas - limits.cappedUnavailable;
  const sizes = oldSets.map(({ wanted }) => wanted);
  const newButUnavailable = newSet.wanted - newSet.available;
  const surplus = sum(all, ({ wanted }) => wanted) - minAvailable - newButUnavailable;
  if (surplus <= 0) return sizes;

  const availableInEach = oldSets.map(({ available }) => available);
  const withoutUnavailable = takeFrom(sizes, surplus, availableInEach);
  const availableSurplus = sum(all, ({ available }) => available) - minAvailable;
  return takeFrom(withoutUnavailable, availableSurplus, []);
}
