// Makes the Volume resources of machines, and decides which kept volumes a new machine takes over.
import type { Machine, StorageVolume, StorageVolumeSpec, VolumeStatus } from "../../api/index.js";
import { kinds, VOLUME_FINALIZER, type Whole } from "../../api/kinds.js";
import { CLUSTER_LABEL, GROUP_LABEL, groupOf } from "../../api/labels.js";
import { sha256 } from "../../base/digest.js";
import { compareText, groupBy, sortedByName } from "../../base/order.js";
import { create, updateStatus, type Write } from "../../store/writes.js";
import { canTake, ownVolumesOf } from "./volumes.js";

export type VolumeRecord = Whole<StorageVolume>;

/**
 * Names the line of machines that pass volumes on. The machines of a group succeed each other, and a Machine outside
 * any cluster is succeeded by the next one of its name.
 */
export function lineageOf(machine: Whole<Machine>): string {
  const { name, labels } = machine.metadata;
  return labels[CLUSTER_LABEL] === undefined ? name : `${labels[CLUSTER_LABEL]}/${groupOf(machine)}`;
}

/** Whether a volume has outlived its machine, and waits for another. */
export const isKept = ({ metadata, status }: VolumeRecord): boolean => status.machine === "" && !metadata.deletingSince;

/** Derives a Volume's name from its disk's id, so that one disk cannot get two records with the same stem. */
export function volumeNameOf({ provider, id, name, madeFor }: StorageVolumeSpec): string {
  const stem = madeFor === "" ? "found" : `${madeFor.replace("/", "-")}-${name}`;
  return `${stem.slice(0, 54).replace(/-+$/, "")}-${sha256(`${provider}/${id}`).slice(0, 8)}`;
}

/** Returns the write that records a new disk. `held` are the volumes that the machine has already. */
export function newVolume(
  machine: Whole<Machine>,
  name: string,
  id: string,
  held: readonly VolumeRecord[],
): Write<VolumeRecord> {
  const { metadata, spec, status } = machine;
  const { size = 0, pool = "" } = spec.volumes[name] ?? {};
  const bundle = held[0]?.spec.bundle ?? metadata.uid;
  const volumeSpec = {
    provider: spec.provider,
    id,
    name,
    size,
    pool,
    zone: status.zone,
    madeFor: lineageOf(machine),
    bundle,
  };
  const labels = Object.entries(metadata.labels).filter(([key]) => key === CLUSTER_LABEL || key === GROUP_LABEL);
  return create(kinds.volume, {
    metadata: {
      project: metadata.project,
      name: volumeNameOf(volumeSpec),
      labels: Object.fromEntries(labels),
      finalizers: [VOLUME_FINALIZER],
    },
    spec: volumeSpec,
    status: { machine: metadata.name, used: status.instanceId !== "" },
  });
}

export function keepVolume(volume: VolumeRecord, now: Date): Write<VolumeRecord> {
  const change = { machine: "", lastMachine: volume.status.machine, keptSince: now, used: true };
  return updateStatus(kinds.volume, volume, change);
}

export function giveVolume(volume: VolumeRecord, { metadata }: Whole<Machine>): Write<VolumeRecord> {
  return updateStatus(kinds.volume, volume, { machine: metadata.name, lastMachine: "", keptSince: undefined });
}

/** Returns how volumes that exist already appear in the status of a machine that has yet to start. */
export function attaching(volumes: readonly VolumeRecord[]): Record<string, VolumeStatus> {
  return Object.fromEntries(volumes.map(({ spec }) => [spec.name, { id: spec.id, state: "attaching" }]));
}

/** Whether a machine would take kept volumes, provided that it has none yet. */
export function awaitsVolumes(machine: Whole<Machine>): boolean {
  const { metadata, status } = machine;
  const isNew = status.instanceId === "" && Object.keys(status.volumes).length === 0;
  return isNew && !metadata.deletingSince && !status.releasing && ownVolumesOf(machine).length > 0;
}

const keptAtMs = (bundle: readonly VolumeRecord[]): number =>
  Math.max(...bundle.map(({ status }) => status.keptSince?.getTime() ?? 0));

/**
 * Groups the kept volumes that came from one machine. The newest bundle is first, and within each the oldest volume.
 */
function freeBundles(volumes: readonly VolumeRecord[]): VolumeRecord[][] {
  // If a machine has taken only some of its predecessor's volumes, the rest wait for that machine's successor.
  const inUse = new Set(volumes.filter(({ status }) => status.machine !== "").map(({ spec }) => spec.bundle));
  const kept = volumes.filter((volume) => isKept(volume) && !inUse.has(volume.spec.bundle));

  const bundlesById = [...groupBy(kept, ({ spec }) => spec.bundle)];
  bundlesById.sort(([idA, a], [idB, b]) => keptAtMs(b) - keptAtMs(a) || compareText(idA, idB));
  return bundlesById.map(([, bundle]) => bundle.toSorted((a, b) => keptAtMs([a]) - keptAtMs([b])));
}

/** The newest volume decides the zone, and wins over an older one of the same name. */
function chooseFromBundle(oldestFirst: readonly VolumeRecord[]): VolumeRecord[] {
  const zone = oldestFirst.at(-1)?.spec.zone;
  const inZone = oldestFirst.filter(({ spec }) => spec.zone === zone);
  const byName = new Map(inZone.map((volume) => [volume.spec.name, volume]));
  return [...byName.values()];
}

/**
 * Returns the kept volumes that each new machine takes over, by the machine's name. The most recently kept go first,
 * so that a replacement gets its predecessor's volumes, and not those that an earlier scale-down left.
 */
export function planInheritance(
  machines: readonly Whole<Machine>[],
  volumes: readonly VolumeRecord[],
): Map<string, VolumeRecord[]> {
  const holders = new Set(volumes.map(({ status }) => status.machine));
  const bundles = freeBundles(volumes);

  const inherited = new Map<string, VolumeRecord[]>();
  for (const machine of sortedByName(machines)) {
    if (!awaitsVolumes(machine) || holders.has(machine.metadata.name)) continue;
    const fits = ({ spec }: VolumeRecord): boolean =>
      spec.madeFor === lineageOf(machine) && canTake(machine.spec, spec);
    const bundle = bundles.find((each) => each.some(fits));
    if (bundle === undefined) continue;

    bundles.splice(bundles.indexOf(bundle), 1);
    inherited.set(machine.metadata.name, chooseFromBundle(bundle.filter(fits)));
  }
  return inherited;
}
