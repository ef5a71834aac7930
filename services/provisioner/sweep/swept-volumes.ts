// What a sweep's list of a provider's volumes means for their records.
import { type Provider, StorageVolumeSpec } from "../../../libs/api/index.js";
import { kinds, referenceTo, VOLUME_FINALIZER, type Whole } from "../../../libs/api/kinds.js";
import { type VolumeRecord, volumeNameOf } from "../../../libs/model/machine/volume-records.js";
import { create, liftFinalizer } from "../../../libs/store/writes.js";
import type { VolumeChanges } from "../volumes/plan-volumes.js";

/** Removes records whose disks are gone, or can no longer be reached. */
export function forgetVolumes(volumes: readonly VolumeRecord[], message: string): VolumeChanges {
  return {
    writes: volumes.map((volume) => liftFinalizer(kinds.volume, volume, VOLUME_FINALIZER)),
    events: volumes.map((volume) => ({ subject: referenceTo(kinds.volume, volume), reason: "Deleted", message })),
  };
}

/**
 * Gives a record to each disk of oakum's that the store does not know. Such a disk may hold data, so a user must decide
 * what becomes of it.
 */
export function recordFoundVolumes({ metadata }: Whole<Provider>, ids: readonly string[]): VolumeChanges {
  const writes = ids.map((id) => {
    const spec = StorageVolumeSpec.fromPartial({ provider: metadata.name, id });
    return create(kinds.volume, {
      metadata: { project: metadata.project, name: volumeNameOf(spec), finalizers: [VOLUME_FINALIZER] },
      spec,
      status: { used: true, keptSince: new Date() },
    });
  });
  const events = writes.map(({ resource }) => ({
    subject: referenceTo(kinds.volume, resource),
    reason: "Found",
    message: `Provider ${metadata.name} has the volume ${resource.spec.id}, of which oakum had no record; it is kept`,
    warning: true,
  }));
  return { writes, events };
}
