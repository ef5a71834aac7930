// Decides which volumes can pass from a machine to its successor.
import type { Machine, MachineSpec } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { entryOf } from "../../api/labels.js";
import { sortedEntries } from "../../base/order.js";

/** Where a volume is, and what machines call it. */
export type VolumePlace = Readonly<{ provider: string; name: string; pool: string; zone: string }>;

/** No provider moves a volume, so a machine can take one only where it is. */
export function canTake(spec: MachineSpec, { provider, name, pool, zone }: VolumePlace): boolean {
  const wanted = entryOf(spec.volumes, name);
  if (wanted === undefined || wanted.existing !== "") return false;
  return spec.provider === provider && wanted.pool === pool && (spec.zones.length === 0 || spec.zones.includes(zone));
}

/** Lists the volumes that oakum makes for a machine, as opposed to existing ones that it only attaches. */
export function ownVolumesOf({ spec, status }: Whole<Machine>): VolumePlace[] {
  return sortedEntries(spec.volumes)
    .filter(([, { existing }]) => existing === "")
    .map(([name, { pool }]) => ({ provider: spec.provider, name, pool, zone: status.zone }));
}

/**
 * Whether a machine can stop before its successor starts, which it must do to pass its volumes on. A control plane of
 * fewer than three would take the cluster down with it.
 */
export function canStopFirst(isControlPlane: boolean, replicas: number): boolean {
  return !isControlPlane || replicas >= 3;
}
