// Harvesting is destroying instances that carry a Provider's tag and belong to no machine.
import { Harvest, type Instance, type Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { durationMs } from "../../../libs/api/units.js";
import { findUnknownInstances } from "../providers/unknown-instances.js";

const DEFAULT_GRACE_MS = 600_000;

export type HarvestPlan = Readonly<{
  /** The instances that belong to no machine, and were not kept on purpose. */
  unknown: Instance[];
  /** The unknown instances that are to be destroyed now. */
  toDestroy: Instance[];
  /** When each unknown instance was first found, by its machine's uid. The next plan is given this. */
  unknownSince: Map<string, number>;
  /** How long it is until the next instance is due. It is infinite if none will be. */
  nextInMs: number;
}>;

/** Decides which instances to destroy. An instance whose start is in flight is safe, as its Machine exists already. */
export function planHarvest(
  provider: Whole<Provider>,
  listed: readonly Instance[],
  hasMachine: (machineUid: string) => boolean,
  earlierUnknownSince: ReadonlyMap<string, number>,
  nowMs: number,
): HarvestPlan {
  const { spec, status } = provider;
  const unknown = findUnknownInstances(provider, listed, hasMachine);
  const unknownSince = new Map(
    unknown.map(({ machineUid }) => [machineUid, earlierUnknownSince.get(machineUid) ?? nowMs]),
  );

  const harvestsUnknown = spec.harvest === Harvest.UNKNOWN || spec.harvest === Harvest.ALL;
  const spared = new Set(status.sparedInstances);
  const graceMs = durationMs(spec.harvestAfter) || DEFAULT_GRACE_MS;
  const toDestroy: Instance[] = [];
  let nextInMs = Number.POSITIVE_INFINITY;
  for (const instance of unknown) {
    const { machineUid } = instance;
    if (!harvestsUnknown || machineUid === "" || spared.has(machineUid)) continue;
    const dueInMs = (unknownSince.get(machineUid) ?? nowMs) + graceMs - nowMs;
    if (dueInMs <= 0) toDestroy.push(instance);
    else nextInMs = Math.min(nextInMs, dueInMs);
  }
  return { unknown, toDestroy, unknownSince, nextInMs };
}
