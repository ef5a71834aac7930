import { Harvest, type Instance, type Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { durationMs } from "../../../libs/api/units.js";

const DEFAULT_GRACE_MS = 600_000;

export type HarvestPlan = Readonly<{
  unknown: Instance[];
  /** Those of them that are to be destroyed now. */
  doomed: Instance[];
  /** When each was first found unknown, by its machine's uid. */
  since: Map<string, number>;
  nextInMs: number;
}>;

/** A start in flight has its Machine already, so `isClaimed` covers it. */
export function planHarvest(
  { spec, status }: Whole<Provider>,
  listed: readonly Instance[],
  isClaimed: (machineUid: string) => boolean,
  earlier: ReadonlyMap<string, number>,
  nowMs: number,
): HarvestPlan {
  const kept = new Set(status.keptInstances.map(({ machineUid }) => machineUid));
  const spared = new Set(status.sparedInstances);
  const unknown = listed.filter(({ machineUid }) => !isClaimed(machineUid) && !kept.has(machineUid));
  const since = new Map(unknown.map(({ machineUid }) => [machineUid, earlier.get(machineUid) ?? nowMs]));
  const ripe =
    spec.harvest === Harvest.UNKNOWN || spec.harvest === Harvest.ALL
      ? unknown.filter(({ machineUid }) => machineUid && !spared.has(machineUid))
      : [];
  const leftMs = ({ machineUid }: Instance): number =>
    (since.get(machineUid) ?? nowMs) + (durationMs(spec.harvestAfter) || DEFAULT_GRACE_MS) - nowMs;
  const nextInMs = ripe
    .map(leftMs)
    .reduce((least, ms) => (ms > 0 ? Math.min(least, ms) : least), Number.POSITIVE_INFINITY);
  return { unknown, since, nextInMs, doomed: ripe.filter((instance) => leftMs(instance) <= 0) };
}
