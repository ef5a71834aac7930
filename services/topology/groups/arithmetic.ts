import type { RollingLimits } from "../../../libs/blueprint/amounts.js";

/** `existing` includes the machines that are on their way out, and `wanted` does not. */
export type SetSize = Readonly<{ wanted: number; existing: number; available: number }>;

/** Old sets come oldest first. */
export type Rollout = Readonly<{
  replicas: number;
  limits: RollingLimits;
  newSet: SetSize;
  oldSets: readonly SetSize[];
}>;

const sum = (sets: readonly SetSize[], part: (set: SetSize) => number): number =>
  sets.reduce((total, set) => total + part(set), 0);

/** The new set's next size. */
export function grow({ replicas, limits, newSet, oldSets }: Rollout): number {
  const room =
    replicas + limits.surge - sum([newSet, ...oldSets], ({ wanted, existing }) => Math.max(wanted, existing));
  return Math.min(replicas, newSet.wanted + Math.max(0, room));
}

/** The old sets' next sizes. Machines that are unavailable go first, as that costs nothing. */
export function shrink({ replicas, limits, newSet, oldSets }: Rollout): number[] {
  const all = [newSet, ...oldSets];
  const floor = replicas - limits.cappedUnavailable;
  const budget = sum(all, ({ wanted }) => wanted) - floor - (newSet.wanted - newSet.available);
  const sizes = oldSets.map(({ wanted }) => wanted);
  function drop(amount: number, most: (size: number, at: number) => number): void {
    let left = amount;
    for (const [at, size] of sizes.entries()) {
      const dropped = Math.max(0, Math.min(left, most(size, at)));
      sizes[at] = size - dropped;
      left -= dropped;
    }
  }
  if (budget <= 0) return sizes;
  drop(budget, (size, at) => size - (oldSets[at]?.available ?? 0));
  drop(sum(all, ({ available }) => available) - floor, (size) => size);
  return sizes;
}
