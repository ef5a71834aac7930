import { isReady } from "../../../libs/api/conditions.js";
import type { Machine } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { chooseLeaving } from "./delete-order.js";

export type GroupState = Readonly<{
  replicas: number;
  /** Machines made from the wanted template, and all others. Both include those being deleted. */
  current: readonly Whole<Machine>[];
  outdated: readonly Whole<Machine>[];
}>;
export type GroupSteps = Readonly<{ add: number; remove: Whole<Machine>[] }>;

const MAX_SURGE = 1;

export const isAlive = (machine: Whole<Machine>): boolean => machine.metadata.deletingSince === undefined;

/** Scales at once. Replaces outdated machines one at a time, each only after its successor is ready. */
export function planGroup({ replicas, current, outdated }: GroupState): GroupSteps {
  const [fresh, old] = [current.filter(isAlive), outdated.filter(isAlive)];
  const alive = [...fresh, ...old];
  const missing = Math.max(0, replicas - fresh.length);
  const add =
    outdated.length === 0 ? missing : Math.min(missing, replicas + MAX_SURGE - current.length - outdated.length);

  const surplus = chooseLeaving(fresh, alive, fresh.length - replicas);
  const staying = alive.filter((machine) => !surplus.includes(machine));
  // A new machine that is not ready yet stands in for nobody. Those not ready go first, so as many ready ones stay.
  const standIns = fresh.filter((machine) => isReady(machine) && !surplus.includes(machine)).length;
  const retiring = chooseLeaving(old, staying, old.length + standIns - replicas);
  return { add: Math.max(0, add), remove: [...surplus, ...retiring] };
}
