import type { Machine } from "../../../libs/api/index.js";
import { keyOf, kinds, type Whole } from "../../../libs/api/kinds.js";
import type { Cache } from "../../../libs/controller/cache.js";
import {
  awaitsVolumes,
  lineageOf,
  planInheritance,
  type VolumeRecord,
} from "../../../libs/model/machine/volume-records.js";
import { providerKeyOf } from "../edits/edit.js";

/** Machines of one lineage succeed each other, and so take over each other's volumes. */
function lineageKeyOf(machine: Whole<Machine>): string {
  return `${machine.metadata.project}/${lineageOf(machine)}`;
}

function lineageKeyOfVolume({ metadata, spec }: VolumeRecord): string {
  return `${metadata.project}/${spec.madeFor}`;
}

function diskKey(providerKey: string, diskId: string): string {
  return `${providerKey}/${diskId}`;
}

function diskKeyOf(volume: VolumeRecord): string {
  return diskKey(providerKeyOf(volume), volume.spec.id);
}

function existingDiskKeysOf(machine: Whole<Machine>): string[] {
  const existing = Object.values(machine.spec.volumes).filter((volume) => volume.existing !== "");
  return existing.map((volume) => diskKey(providerKeyOf(machine), volume.existing));
}

/** Looks up Volumes in the provisioner's cache. It must be made before the cache is loaded. */
export class VolumeIndex {
  readonly #heldBy: (machineKey: string) => VolumeRecord[];
  readonly #madeFor: (lineageKey: string) => VolumeRecord[];
  readonly #at: (providerKey: string) => VolumeRecord[];
  readonly #withId: (diskKey: string) => VolumeRecord[];
  readonly #waitingIn: (lineageKey: string) => Whole<Machine>[];
  readonly #borrowing: (diskKey: string) => Whole<Machine>[];

  constructor(cache: Cache) {
    this.#heldBy = cache.index(kinds.volume, ({ metadata, status }) => [keyOf({ ...metadata, name: status.machine })]);
    this.#madeFor = cache.index(kinds.volume, (volume) => [lineageKeyOfVolume(volume)]);
    this.#at = cache.index(kinds.volume, (volume) => [providerKeyOf(volume)]);
    this.#withId = cache.index(kinds.volume, (volume) => [diskKeyOf(volume)]);
    this.#borrowing = cache.index(kinds.machine, existingDiskKeysOf);
    this.#waitingIn = cache.index(kinds.machine, (machine) => (awaitsVolumes(machine) ? [lineageKeyOf(machine)] : []));
  }

  heldBy({ metadata }: Whole<Machine>): VolumeRecord[] {
    return this.#heldBy(keyOf(metadata));
  }

  at(providerKey: string): VolumeRecord[] {
    return this.#at(providerKey);
  }

  /** Whether a disk of the Provider has a Volume. */
  isKnown(providerKey: string, id: string): boolean {
    return this.#withId(diskKey(providerKey, id)).length > 0;
  }

  /**
   * Returns the kept volumes that a new machine is to take over. Its whole lineage is planned, so that no two pick the
   * same.
   */
  inheritanceOf(machine: Whole<Machine>): VolumeRecord[] {
    if (!awaitsVolumes(machine)) return [];
    const key = lineageKeyOf(machine);
    // A kept volume that some machine has attached as an existing one is not free.
    const volumes = this.#madeFor(key).filter((volume) => this.#borrowing(diskKeyOf(volume)).length === 0);
    if (volumes.every(({ status }) => status.machine !== "")) return [];
    return planInheritance(this.#waitingIn(key), volumes).get(machine.metadata.name) ?? [];
  }

  /** Returns the new machines whose inheritance a change of this volume can alter. */
  heirsTo(volume: VolumeRecord): Whole<Machine>[] {
    return this.#waitingIn(lineageKeyOfVolume(volume));
  }

  /** Returns the zone that a machine is tied to because its data is there, if any. */
  zoneOf(machine: Whole<Machine>): string | undefined {
    return this.heldBy(machine).find(({ status }) => status.used)?.spec.zone || undefined;
  }
}
