// EBS volumes. Oakum knows its own by an id that is in a tag, and a user's by the id that AWS gave them.

import { type Filter, paginateDescribeVolumes, type Volume, type VolumeType } from "@aws-sdk/client-ec2";
import type { AttachedVolume, VolumeDescription } from "../../../../libs/api/index.js";
import { GIB } from "../../../../libs/api/units.js";
import { ProviderError } from "../../../../libs/backends/backend.js";
import { findAndDelete, findEvenIfNew, findOrCreate, recentIds } from "./create-once.js";
import type { Subject } from "./creation-log.js";
import { ignoring, invalid } from "./errors.js";
import { despiteLag, type Session, waitFor } from "./session.js";
import { filter, ownedBy, tagOf, tagsFor, VOLUME_TAG } from "./tags.js";

export const DEFAULT_VOLUME_TYPE = "gp3";

/** AWS recommends device names from /dev/sdf on. There is a letter for each of a machine's up to 20 volumes. */
const DEVICE_LETTERS = "fghijklmnopqrstuvwxy";

function subjectOf(id: string): Subject {
  return { kind: "volume", id };
}

async function describeVolumes(aws: Session, filters: Filter[]): Promise<Volume[]> {
  const volumes: Volume[] = [];
  for await (const page of paginateDescribeVolumes({ client: aws.ec2 }, { Filters: filters }, aws.options)) {
    volumes.push(...(page.Volumes ?? []));
  }
  return volumes.filter(({ State }) => State !== "deleting" && State !== "deleted");
}

export async function findByAwsId(aws: Session, volumeId: string): Promise<Volume | undefined> {
  const [volume] = await describeVolumes(aws, [filter("volume-id", volumeId)]);
  return volume;
}

async function findOwn(aws: Session, id: string): Promise<Volume | undefined> {
  const volumes = await describeVolumes(aws, [ownedBy(aws), filter(`tag:${VOLUME_TAG}`, id)]);
  if (volumes.length <= 1) return volumes[0];
  // A volume that is restored from a backup can bring its tags along, and only the user knows which has the right data.
  const ids = volumes.map(({ VolumeId }) => VolumeId).join(" and ");
  throw invalid(`${ids} have the same tag ${VOLUME_TAG}; take it off all but the one that is to be used`);
}

/** Resolves to the id that AWS has given the volume. */
export async function ensureVolume(aws: Session, id: string, name: string, volume: VolumeDescription): Promise<string> {
  const request = {
    AvailabilityZone: volume.zone,
    Size: Math.ceil(volume.size / GIB),
    VolumeType: (volume.pool || DEFAULT_VOLUME_TYPE) as VolumeType,
    Encrypted: true,
    TagSpecifications: [{ ResourceType: "volume" as const, Tags: tagsFor(aws, name, { [VOLUME_TAG]: id }) }],
  };
  const { VolumeId = "" } = await findOrCreate(
    aws,
    subjectOf(id),
    () => findOwn(aws, id),
    (token) => aws.ec2Once.createVolume({ ...request, ClientToken: token }, aws.options),
  );
  return VolumeId;
}

export async function listVolumeIds(aws: Session): Promise<string[]> {
  const recent = await recentIds(aws, "volume");
  const volumes = await describeVolumes(aws, [ownedBy(aws), filter("tag-key", VOLUME_TAG)]);
  return [...new Set([...recent, ...volumes.flatMap((volume) => tagOf(volume, VOLUME_TAG) ?? [])])];
}

export function deleteVolume(aws: Session, id: string): Promise<void> {
  const remove = ({ VolumeId }: Volume): Promise<unknown> =>
    despiteLag(aws, ["IncorrectState"], () =>
      ignoring(["InvalidVolume.NotFound"], aws.ec2.deleteVolume({ VolumeId }, aws.options)),
    );
  return findAndDelete(aws, subjectOf(id), () => findOwn(aws, id), remove);
}

async function requireVolume(aws: Session, { name, id }: AttachedVolume): Promise<Volume> {
  const volume = id.startsWith("vol-")
    ? await findByAwsId(aws, id)
    : await findEvenIfNew(aws, subjectOf(id), () => findOwn(aws, id));
  if (volume === undefined) throw invalid(`the volume ${name}, ${id}, does not exist in ${aws.settings.region}`);
  if (volume.State === "error") throw invalid(`the volume ${name}, ${volume.VolumeId}, has failed at AWS; delete it`);
  return volume;
}

function holderOf({ Attachments = [] }: Volume): string | undefined {
  return Attachments.find(({ State }) => State !== "detached")?.InstanceId;
}

function stillAttached(name: string, volume: Volume): ProviderError {
  const message = `the volume ${name}, ${volume.VolumeId}, is still attached to ${holderOf(volume)}`;
  return new ProviderError("Unreachable", `${message}; if this lasts, detach it`);
}

/** Rejects unless an instance in the zone could have all these volumes, so that none is launched in vain. */
export async function requireAttachable(aws: Session, volumes: readonly AttachedVolume[], zone: string): Promise<void> {
  for (const wanted of volumes) {
    const volume = await requireVolume(aws, wanted);
    if (volume.AvailabilityZone !== zone) {
      const message = `the volume ${wanted.name} is in ${volume.AvailabilityZone}; put that into the machine's zones`;
      throw new ProviderError("InsufficientResources", message);
    }
    if (holderOf(volume)) throw stillAttached(wanted.name, volume);
  }
}

async function attachVolume(aws: Session, instanceId: string, wanted: AttachedVolume, device: string): Promise<void> {
  const volume = await requireVolume(aws, wanted);
  if (holderOf(volume) === undefined) {
    const request = { InstanceId: instanceId, VolumeId: volume.VolumeId, Device: device };
    // VolumeInUse may be the doing of an earlier request whose reply was lost. The wait below finds out.
    await despiteLag(aws, ["IncorrectState", "InvalidInstanceID.NotFound", "InvalidVolume.NotFound"], () =>
      ignoring(["VolumeInUse"], aws.ec2.attachVolume(request, aws.options)),
    );
  }
  await waitFor(aws, `the volume ${wanted.name} to be attached`, async () => {
    const latest = await requireVolume(aws, wanted);
    const holder = holderOf(latest);
    if (holder !== undefined && holder !== instanceId) throw stillAttached(wanted.name, latest);
    return latest.Attachments?.some(({ State }) => State === "attached");
  });
}

/** EC2 cannot launch an instance with existing volumes. Those that are attached later outlive the instance. */
export async function attachVolumes(
  aws: Session,
  instanceId: string,
  volumes: readonly AttachedVolume[],
): Promise<void> {
  for (const [index, volume] of volumes.entries()) {
    await attachVolume(aws, instanceId, volume, `/dev/sd${DEVICE_LETTERS[index]}`);
  }
}
