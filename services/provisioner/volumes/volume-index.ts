import type { Machine } from "../../../libs/api/index.js";
import { keyOf, kinds, type Whole } from "../../../libs/api/kinds.js";
import type { Cache } from "../../../libs/controller/cache.js";
import {
  awaitsVolumes,
  lineageOf,
  planInheritance,
  type VolumeRecord,
} from "../../../libs/model/machine/volume-records.js";

const lineageKeyOf = (machine: Whole<Machine>): string => `${machine.metadata.project}/${lineageOf(machine)}`;

/** Looks up Volumes in the provisioner's cache. It must be made before the cache is loaded. */
export class VolumeIndex {
  readonly #heldBy: (machineKey: string) => VolumeRecord[];
  readonly #madeFor: (lineageKey: string) => VolumeRecord[];
  readonly #at: (providerKey: string) => VolumeRecord[];
  readonly #withId: (idKey: string) => VolumeRecord[];
  readonly #waitingIn: (lineageKey: string) => Whole<Machine>[];
  readonly #borrowing: (idKey: string) => Whole<Machine>[];

  constructor(cache: Cache) {
    this.#heldBy = cache.index(kinds.volume, ({ metadata, status }) => [keyOf({ ...metadata, name: status.machine })]);
    this.#madeFor = cache.index(kinds.volume, ({ metadata, spec }) => [`${metadata.project}/${spec.madeFor}`]);
    this.#at = cache.index(kinds.volume, ({ metadata, spec }) => [keyOf({ ...metadata, name: spec.provider })]);
    this.#withId = cache.index(kinds.volume, ({ metadata, spec }) => [
      `${metadata.project}/${spec.provider}/${spec.id}`,
    ]);
    this.#borrowing = cache.index(kinds.machine, ({ metadata, spec }) =>
      Object.values(spec.volumes).flatMap(({ existing }) =>
        existing ? `${metadata.project}/${spec.provider}/${existing}` : [],
      ),
    );
    this.#waitingIn = cache.index(kinds.machine, (machine) => (awaitsVolumes(machine) ? [lineageKeyOf(machine)] : []));
  }

  heldBy({ metadata }: Whole<Machine>): VolumeRecord[] {
    return this.#heldBy(keyOf(metadata));
  }

  at(providerKey: string): VolumeRecord[] {
    return this.#at(providerKey);
  }

  isKnown(providerKey: string, id: string): boolean {
    return this.#withId(`${providerKey}/${id}`).length > 0;
  }

  /** The kept volumes that a new machine is to take over. Its whole group is planned, so that no two pick the same. */
  inheritanceOf(machine: Whole<Machine>): VolumeRecord[] {
    if (!awaitsVolumes(machine)) return [];
    const key = lineageKeyOf(machine);
    // A kept volume that some machine has attached as an existing one is not free.
    const volumes = this.#madeFor(key).filter(
      ({ metadata, spec }) => this.#borrowing(`${metadata.project}/${spec.provider}/${spec.id}`).length === 0,
    );
    if (volumes.every(({ status }) => status.machine !== "")) return [];
    return planInheritance(this.#waitingIn(key), volumes).get(machine.metadata.name) ?? [];
  }

  /** The new machines whose inheritance a change of this volume can alter. */
  heirsTo({ metadata, spec }: VolumeRecord): Whole<Machine>[] {
    return this.#waitingIn(`${metadata.project}/${spec.madeFor}`);
  }

  /** The zone that a machine is tied to, because its data is there. */
  zoneOf(machine: Whole<Machine>): string | undefined {
    return this.heldBy(machine).find(({ status }) => status.used)?.spec.zone || undefined;
  }
}
