// Keeps a machine's Volume resources in step with the machine. The machine controller stores this before any other
// step.
import type { Machine } from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import {
  attaching,
  giveVolume,
  keepVolume,
  newVolume,
  type VolumeRecord,
} from "../../../libs/model/machine/volume-records.js";
import { canTake } from "../../../libs/model/machine/volumes.js";
import {
  changesAnything,
  type NewEvent,
  requestDeletion,
  update,
  updateStatus,
  type Write,
} from "../../../libs/store/writes.js";
import { alongside, editStatus, type MachineEdit, noChange } from "../edits/edit.js";
import { volumeNodes } from "../graph/plan-resources.js";

export type VolumeFacts = Readonly<{
  /** The tag on everything that is made for the machine's Provider. */
  owner: string;
  /** Whether the machine's zone is settled. A new volume's id follows from it. */
  isPlaced: boolean;
  /** The Volumes that belong to the machine now. */
  held: readonly VolumeRecord[];
  /** The kept Volumes that it is to take over. */
  inheritance: readonly VolumeRecord[];
  /** Whether the disk with this id has a Volume. */
  hasRecord(id: string): boolean;
}>;

export type VolumeChanges = Readonly<{ writes: readonly Write[]; events: readonly NewEvent[] }>;

function eventOn(volume: VolumeRecord, reason: string, message: string): NewEvent {
  return { subject: referenceTo(kinds.volume, volume), reason, message };
}

function isAttachedTo({ status }: Whole<Machine>, { spec }: VolumeRecord): boolean {
  return status.instanceId !== "" && Object.values(status.volumes).some(({ id }) => id === spec.id);
}

/** Gives kept volumes to a new machine, which ties it to their zone. */
function inherit(machine: Whole<Machine>, volumes: readonly VolumeRecord[]): MachineEdit {
  const change = { volumes: attaching(volumes), zone: volumes[0]?.spec.zone ?? "" };
  const volumeWrites = volumes.map((volume) => giveVolume(volume, machine));
  const events = volumes.map((volume) =>
    eventOn(volume, "PassedOn", `from ${volume.status.lastMachine} to ${machine.metadata.name}`),
  );
  return { ...editStatus(machine, change, undefined, volumeWrites), events };
}

/**
 * Writes the volumes that hold data, and their zone, back into the status of a machine that has yet to start, because
 * a retry clears that status. An edit of a failed machine can leave it with no use for a volume, which is then kept.
 */
function restoreHeldVolumes(machine: Whole<Machine>, held: readonly VolumeRecord[], now: Date): MachineEdit {
  const withData = held.filter(({ status }) => status.used);
  if (withData.length === 0) return noChange(machine);

  const fitting = withData.filter(({ spec }) => canTake(machine.spec, spec));
  const keepWrites = withData.filter((volume) => !fitting.includes(volume)).map((volume) => keepVolume(volume, now));
  const [first] = fitting;
  const zone = first ? first.spec.zone || machine.status.zone : "";
  return editStatus(machine, { volumes: attaching(fitting), zone }, undefined, keepWrites);
}

/** A Volume is stored before its disk is made, so that no disk is ever without a record. */
function missingRecords(machine: Whole<Machine>, { owner, isPlaced, held, hasRecord }: VolumeFacts): Write[] {
  const isAboutToStart = isPlaced && !machine.metadata.deletingSince;
  if (machine.status.instanceId === "" && !isAboutToStart) return [];
  const unrecorded = [...volumeNodes(owner, machine)].filter(([, { id }]) => !hasRecord(id));
  return unrecorded.map(([name, { id }]) => newVolume(machine, name, id, held));
}

/** Once a start has succeeded, its volumes count as used. Those of starts that failed in other zones are deleted. */
function settleUnusedRecords(machine: Whole<Machine>, held: readonly VolumeRecord[]): Write[] {
  if (machine.status.instanceId === "") return [];
  const unused = held.filter(({ status }) => !status.used);
  return unused.map((volume) =>
    isAttachedTo(machine, volume)
      ? updateStatus(kinds.volume, volume, { used: true })
      : requestDeletion(kinds.volume, volume),
  );
}

/** Returns the next edit that a machine's volumes need, or undefined once there is nothing to store. */
export function planVolumes(machine: Whole<Machine>, facts: VolumeFacts, now: Date): MachineEdit | undefined {
  if (facts.inheritance.length > 0) return inherit(machine, facts.inheritance);

  const isYetToStart = machine.status.instanceId === "" && !machine.status.releasing && !machine.metadata.deletingSince;
  if (isYetToStart) {
    const restored = restoreHeldVolumes(machine, facts.held, now);
    if (restored.writes.some(changesAnything)) return restored;
  }

  const writes = [...missingRecords(machine, facts), ...settleUnusedRecords(machine, facts.held)];
  return writes.some(changesAnything) ? alongside(machine, writes) : undefined;
}

/**
 * Decides what becomes of a machine's volumes when its record is removed. This is stored in the same transaction, so
 * that a successor finds them free.
 */
export function releaseVolumes(
  machine: Whole<Machine>,
  held: readonly VolumeRecord[],
  keepsInstance: boolean,
  now: Date,
): VolumeChanges {
  const writes: Write[] = [];
  const events: NewEvent[] = [];
  for (const volume of held) {
    const { metadata } = volume;
    const isAttached = isAttachedTo(machine, volume);
    const mayHoldData = volume.status.used || isAttached;
    if (keepsInstance && isAttached) {
      // The disk stays with its instance, which is no longer oakum's.
      writes.push(update(kinds.volume, volume, { metadata: { ...metadata, finalizers: [], deletingSince: now } }));
    } else if (metadata.deletingSince || !mayHoldData) {
      writes.push(requestDeletion(kinds.volume, volume, { status: { ...volume.status, machine: "" } }));
    } else {
      writes.push(keepVolume(volume, now));
      const message = `${machine.metadata.name} is gone; \`oakum delete volume ${metadata.name}\` deletes it`;
      events.push(eventOn(volume, "Kept", message));
    }
  }
  return { writes, events };
}

/** Requests the deletion of a machine's volumes. They go once the machine is gone, and pass to no successor. */
export function discardVolumes(held: readonly VolumeRecord[]): VolumeChanges {
  const living = held.filter(({ metadata }) => !metadata.deletingSince);
  return {
    writes: living.map((volume) => requestDeletion(kinds.volume, volume)),
    events: living.map((volume) => eventOn(volume, "DeletionRequested", `it goes with ${volume.status.machine}`)),
  };
}

export function withVolumeChanges({ writes, events }: MachineEdit, more: VolumeChanges): MachineEdit {
  return { writes: [...writes, ...more.writes], events: [...events, ...more.events] };
}
