// Does in a World what the provisioner would do with volumes.
import type { Machine } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import {
  attaching,
  giveVolume,
  keepVolume,
  newVolume,
  planInheritance,
} from "../../../libs/model/machine/volume-records.js";
import { ownVolumesOf } from "../../../libs/model/machine/volumes.js";
import type { WorldState } from "./world-state.js";

/** Gives kept volumes to new machines. A machine that inherits a volume goes into that volume's zone. */
export function supposeInherited(world: WorldState, machines: readonly Whole<Machine>[]): void {
  const shares = planInheritance(machines, world.all(kinds.volume));
  for (const machine of machines) {
    const volumes = shares.get(machine.metadata.name) ?? [];
    if (volumes.length === 0) continue;
    machine.status.volumes = attaching(volumes);
    machine.status.zone = volumes[0]?.spec.zone ?? "";
    for (const volume of volumes) world.put(kinds.volume, giveVolume(volume, machine).resource);
  }
}

/** Keeps the volumes of a machine that is removed. A volume that was made in this World gets its record here. */
export function supposeKept(world: WorldState, machine: Whole<Machine>): void {
  const own = ownVolumesOf(machine);
  if (own.length === 0) return;
  const held = world.all(kinds.volume).filter(({ status }) => status.machine === machine.metadata.name);
  const unrecorded = own
    .filter(({ name }) => !held.some(({ spec }) => spec.name === name))
    .map(({ name }) => newVolume(machine, name, `${machine.metadata.uid}/${name}`, held).resource);
  for (const volume of [...held, ...unrecorded])
    world.put(kinds.volume, keepVolume(volume, new Date(++world.nowMs)).resource);
}
