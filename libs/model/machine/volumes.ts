// Which volumes can pass from a machine to its successor.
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

/** The volumes that oakum makes for a machine. */
export function ownVolumesOf({ spec, status }: Whole<Machine>): VolumePlace[] {
  return sortedEntries(spec.volumes)
    .filter(([, { existing }]) => existing === "")
    .map(([name, { pool }]) => ({ provider: spec.provider, name, pool, zone: status.zone }));
}

/** A machine must stop before its successor can have its volumes. A control plane of one would take the cluster with it. */
export function canStopFirst(isControlPlane: boolean, replicas: number): boolean {
  return !isControlPlane || replicas >= 3;
}
