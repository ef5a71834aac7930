// Finds, describes and terminates a Provider's instances.

import { type Instance as Ec2Instance, paginateDescribeInstances } from "@aws-sdk/client-ec2";
import { type Hardware, Instance } from "../../../../libs/api/index.js";
import { GIB } from "../../../../libs/api/units.js";
import { alone, findEvenIfNew, tokenPrefixOf } from "./create-once.js";
import type { Subject } from "./creation-log.js";
import { ignoring } from "./errors.js";
import { findInstanceTypes } from "./instance-types.js";
import { despiteLag, type Session, waitFor } from "./session.js";
import { filter, MACHINE_TAG, ownedBy, tagOf } from "./tags.js";
import { findByAwsId } from "./volumes.js";

export function instanceSubject(machineUid: string): Subject {
  return { kind: "instance", id: machineUid };
}

function isTerminated({ State }: Ec2Instance): boolean {
  return State?.Name === "terminated";
}

export function isAlive(instance: Ec2Instance): boolean {
  return !isTerminated(instance) && instance.State?.Name !== "shutting-down";
}

export function zoneOf({ Placement }: Ec2Instance): string {
  return Placement?.AvailabilityZone ?? "";
}

/** Resolves to the Provider's instances, or to one machine's. Terminated ones stay listed for about an hour. */
export async function describeInstances(aws: Session, machineUid?: string): Promise<Ec2Instance[]> {
  const ofMachine = machineUid === undefined ? [] : [filter(`tag:${MACHINE_TAG}`, machineUid)];
  const request = { Filters: [ownedBy(aws), ...ofMachine] };
  const instances: Ec2Instance[] = [];
  for await (const { Reservations = [] } of paginateDescribeInstances({ client: aws.ec2 }, request, aws.options)) {
    instances.push(...Reservations.flatMap(({ Instances = [] }) => Instances));
  }
  // "Launch more like this" and the restore of a backup copy the tags too, so a user's copy is told apart by its token.
  return instances.filter((instance) => {
    const subject = instanceSubject(tagOf(instance, MACHINE_TAG) ?? "");
    return instance.ClientToken?.startsWith(tokenPrefixOf(aws, subject));
  });
}

/** Resolves to the instance of the machine's last launch, in whatever state, if that is on record and has made one. */
export async function findLastLaunch(aws: Session, machineUid: string): Promise<Ec2Instance | undefined> {
  const subject = instanceSubject(machineUid);
  const creation = await aws.creations.read(subject);
  if (creation === undefined) return undefined;
  return findEvenIfNew(aws, subject, async () => {
    const instances = await describeInstances(aws, machineUid);
    return instances.find(({ ClientToken }) => ClientToken === creation.token);
  });
}

/** The primary address comes first, because balancers and Kubernetes use the first. */
function addressesOf({ PrivateIpAddress, NetworkInterfaces = [] }: Ec2Instance): string[] {
  const ipv4 = NetworkInterfaces.map((each) => each.PrivateIpAddress);
  const ipv6 = NetworkInterfaces.flatMap(({ Ipv6Addresses = [] }) => Ipv6Addresses.map((each) => each.Ipv6Address));
  return [...new Set([PrivateIpAddress, ...ipv4, ...ipv6])].flatMap((address) => address || []);
}

export function instanceOf(instance: Ec2Instance): Instance {
  const { InstanceId: id = "" } = instance;
  const zone = zoneOf(instance);
  return Instance.fromPartial({
    id,
    zone,
    machineUid: tagOf(instance, MACHINE_TAG) ?? "",
    addresses: addressesOf(instance),
    providerId: `aws:///${zone}/${id}`,
  });
}

export async function findHardware(aws: Session, instance: Ec2Instance): Promise<Hardware> {
  const { InstanceType = "", RootDeviceName, BlockDeviceMappings = [] } = instance;
  const [type] = await findInstanceTypes(aws, [InstanceType]);
  const rootId = BlockDeviceMappings.find(({ DeviceName }) => DeviceName === RootDeviceName)?.Ebs?.VolumeId;
  const root = rootId ? await findByAwsId(aws, rootId) : undefined;
  return {
    architecture: type?.architecture ?? "",
    cores: type?.cores ?? 0,
    memory: type?.memory ?? 0,
    rootDisk: (root?.Size ?? 0) * GIB,
    rootDiskPool: root?.VolumeType ?? "",
    cpuPower: 0,
    tags: [InstanceType],
  };
}

/** One that is shutting down is left out. It cannot come back, and nobody needs to be told to destroy it. */
export async function listInstances(aws: Session): Promise<Instance[]> {
  const instances = await describeInstances(aws);
  return instances.filter(isAlive).map(instanceOf);
}

/** Resolves once the machine has no instance left. Only then are its volumes free for its successor. */
export function stopInstance(aws: Session, machineUid: string): Promise<void> {
  const subject = instanceSubject(machineUid);
  return alone(aws, subject, async () => {
    const lastLaunch = await findLastLaunch(aws, machineUid);
    const instances = [...(lastLaunch ? [lastLaunch] : []), ...(await describeInstances(aws, machineUid))];
    const ids = [...new Set(instances.filter(isAlive).flatMap(({ InstanceId }) => InstanceId ?? []))];
    if (ids.length > 0) {
      await despiteLag(aws, ["InvalidInstanceID.NotFound"], () =>
        aws.ec2.terminateInstances({ InstanceIds: ids }, aws.options),
      );
    }
    if (!instances.every(isTerminated)) {
      const areGone = async (): Promise<boolean> => (await describeInstances(aws, machineUid)).every(isTerminated);
      await waitFor(aws, "the instance to shut down", areGone);
    }
    await aws.creations.forget(subject);
  });
}

export async function readConsole(aws: Session, machineUid: string): Promise<string> {
  const instance = (await describeInstances(aws, machineUid)).find(isAlive);
  if (instance === undefined) return "";
  const request = { InstanceId: instance.InstanceId };
  // Only the newer instance types can show the latest output. The others show it some minutes late.
  const latest = await ignoring(
    ["UnsupportedOperation"],
    aws.ec2.getConsoleOutput({ ...request, Latest: true }, aws.options),
  );
  const { Output = "" } = latest ?? (await aws.ec2.getConsoleOutput(request, aws.options));
  return Buffer.from(Output, "base64").toString();
}
