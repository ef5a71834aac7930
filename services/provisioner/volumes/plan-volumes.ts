// Keeps a machine's Volume resources in step with the machine. The worker stores this before any other step.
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
import { type Edit, editStatus } from "../edits/edit.js";
import { volumeNodes } from "../graph/plan-resources.js";

export type VolumeFacts = Readonly<{
  /** The provider's account. */
  owner: string;
  /** Whether the machine's zone is settled. A new volume's id follows from it. */
  isPlaced: boolean;
  held: readonly VolumeRecord[];
  inheritance: readonly VolumeRecord[];
  hasRecord(id: string): boolean;
}>;

export type VolumeChanges = Readonly<{ writes: readonly Write[]; events: readonly NewEvent[] }>;

const eventOn = (volume: VolumeRecord, reason: string, message: string): NewEvent => ({
  subject: referenceTo(kinds.volume, volume),
  reason,
  message,
});

const isAttachedTo = ({ status }: Whole<Machine>, { spec }: VolumeRecord): boolean =>
  status.instanceId !== "" && Object.values(status.volumes).some(({ id }) => id === spec.id);

function inherit(machine: Whole<Machine>, volumes: readonly VolumeRecord[]): Edit {
  const change = { volumes: attaching(volumes), zone: volumes[0]?.spec.zone ?? "" };
  const edit = editStatus(
    machine,
    change,
    undefined,
    volumes.map((volume) => giveVolume(volume, machine)),
  );
  const events = volumes.map((volume) =>
    eventOn(volume, "PassedOn", `from ${volume.status.lastMachine} to ${machine.metadata.name}`),
  );
  return { ...edit, events };
}

/** A retry clears a machine's status, and an edit of one that has failed can leave a volume without a use. */
function restoreTies(machine: Whole<Machine>, held: readonly VolumeRecord[], now: Date): Edit {
  const used = held.filter(({ status }) => status.used);
  if (used.length === 0) return editStatus(machine, {});
  const fitting = used.filter(({ spec }) => canTake(machine.spec, spec));
  const unfit = used.filter((volume) => !fitting.includes(volume));
  const zone = fitting[0]?.spec.zone || (fitting.length > 0 ? machine.status.zone : "");
  return editStatus(
    machine,
    { volumes: attaching(fitting), zone },
    undefined,
    unfit.map((volume) => keepVolume(volume, now)),
  );
}

/** A record is stored before its disk is made. Those of starts that failed in other zones go once one has succeeded. */
function recordVolumes(machine: Whole<Machine>, { owner, isPlaced, held, hasRecord }: VolumeFacts): Edit {
  const hasInstance = machine.status.instanceId !== "";
  const isAboutToStart = isPlaced && !machine.metadata.deletingSince;
  const writes: Write[] = [];
  for (const [name, { id }] of hasInstance || isAboutToStart ? volumeNodes(owner, machine) : [])
    if (!hasRecord(id)) writes.push(newVolume(machine, name, id, held));
  for (const volume of hasInstance ? held.filter(({ status }) => !status.used) : []) {
    const isAttached = isAttachedTo(machine, volume);
    writes.push(
      isAttached ? updateStatus(kinds.volume, volume, { used: true }) : requestDeletion(kinds.volume, volume),
    );
  }
  return editStatus(machine, {}, undefined, writes);
}

/** Undefined once there is nothing to store. */
export function planVolumes(machine: Whole<Machine>, facts: VolumeFacts, now: Date): Edit | undefined {
  if (facts.inheritance.length > 0) return inherit(machine, facts.inheritance);
  const isWaiting = machine.status.instanceId === "" && !machine.status.releasing && !machine.metadata.deletingSince;
  const edits = [...(isWaiting ? [restoreTies(machine, facts.held, now)] : []), recordVolumes(machine, facts)];
  return edits.find(({ writes }) => writes.some(changesAnything));
}

/** What becomes of a machine's volumes when its record goes. It is one transaction, so a successor finds them free. */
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
    if (keepsInstance && isAttachedTo(machine, volume)) {
      // The disk stays with its instance, which is no longer oakum's.
      writes.push(update(kinds.volume, volume, { metadata: { ...metadata, finalizers: [], deletingSince: now } }));
    } else if (metadata.deletingSince || !(volume.status.used || isAttachedTo(machine, volume))) {
      writes.push(requestDeletion(kinds.volume, volume, { status: { ...volume.status, machine: "" } }));
    } else {
      writes.push(keepVolume(volume, now));
      events.push(
        eventOn(
          volume,
          "Kept",
          `${machine.metadata.name} is gone; \`oakum delete volume ${metadata.name}\` deletes it`,
        ),
      );
    }
  }
  return { writes, events };
}

/** They are deleted once the machine is gone, and pass to no successor. */
export function discardVolumes(held: readonly VolumeRecord[]): VolumeChanges {
  const living = held.filter(({ metadata }) => !metadata.deletingSince);
  return {
    writes: living.map((volume) => requestDeletion(kinds.volume, volume)),
    events: living.map((volume) => eventOn(volume, "DeletionRequested", `it goes with ${volume.status.machine}`)),
  };
}

export function withVolumeChanges({ writes, events }: Edit, more: VolumeChanges): Edit {
  return { writes: [...writes, ...more.writes], events: [...events, ...more.events] };
}
