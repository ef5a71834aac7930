// Starts a machine's instance, and never a second one.
import type { Instance as Ec2Instance, Image, RunInstancesRequest } from "@aws-sdk/client-ec2";
import type { Instance, InstanceSpec } from "../../../../libs/api/index.js";
import { ProviderError } from "../../../../libs/backends/backend.js";
import { alone, sendCreation } from "./create-once.js";
import { hasCode, invalid, launchErrorOf } from "./errors.js";
import { chooseInstanceType } from "./instance-types.js";
import {
  describeInstances,
  findHardware,
  findLastLaunch,
  instanceOf,
  instanceSubject,
  isAlive,
  zoneOf,
} from "./instances.js";
import { launchRequest } from "./launch-request.js";
import { ensureMachinesGroup, GROUP_NOT_FOUND } from "./security-groups.js";
import { despiteLag, type Session, waitFor } from "./session.js";
import { findNetwork, subnetsOfInstance } from "./subnets.js";
import { attachVolumes, requireAttachable } from "./volumes.js";

/**
 * Resolves to the instance that an earlier start has left, or to undefined if a launch in the spec's zone is safe.
 *
 * A launch whose reply was lost may have made an instance that is not listed yet. In the same zone, it is enough to
 * repeat that launch with its token. In another zone the token means nothing, so the list has to be waited for.
 */
async function findEarlierInstance(aws: Session, { machineUid, zone }: InstanceSpec): Promise<Ec2Instance | undefined> {
  const listed = await describeInstances(aws, machineUid);
  const alive = listed.find(isAlive);
  if (alive) return alive;

  const subject = instanceSubject(machineUid);
  const creation = await aws.creations.read(subject);
  if (creation === undefined) return undefined;
  const isTokenSpent = listed.some(({ ClientToken }) => ClientToken === creation.token);
  if (creation.zone === zone && !isTokenSpent) return undefined;

  const earlier = await findLastLaunch(aws, machineUid);
  if (earlier && isAlive(earlier)) return earlier;
  await aws.creations.forget(subject);
  return undefined;
}

async function findImage(aws: Session, { images }: InstanceSpec): Promise<Image> {
  const id = images[0]?.source ?? "";
  const { Images: [image] = [] } = await aws.ec2.describeImages({ ImageIds: [id] }, aws.options);
  if (image) return image;
  throw invalid(`the account cannot use ${id} in ${aws.settings.region}; correct the Provider's images`);
}

async function prepareLaunch(aws: Session, spec: InstanceSpec): Promise<RunInstancesRequest> {
  const network = await findNetwork(aws);
  const subnetIds = await subnetsOfInstance(aws, network, spec);
  const image = await findImage(aws, spec);
  const instanceType = await chooseInstanceType(aws, spec);
  await requireAttachable(aws, spec.volumes, spec.zone);
  const group = await ensureMachinesGroup(aws, network.vpcId);
  return launchRequest(aws, spec, { image, instanceType, subnetIds, machinesGroupId: group.id });
}

/** Resolves to the new instance once it is listed, or once it is known to have ended. */
async function launch(aws: Session, spec: InstanceSpec): Promise<Ec2Instance> {
  const { machineUid, name, zone } = spec;
  const subject = instanceSubject(machineUid);
  const request = await prepareLaunch(aws, spec);
  const send = (token: string): Promise<{ Instances?: Ec2Instance[] | undefined }> =>
    aws.ec2Once.runInstances({ ...request, ClientToken: token }, aws.options);
  try {
    const reply = await despiteLag(aws, [GROUP_NOT_FOUND], () => sendCreation(aws, subject, send, zone));
    const [answered] = reply?.Instances ?? [];
    if (answered && !isAlive(answered)) return answered;
  } catch (error) {
    if (hasCode(error, ["IdempotentInstanceTerminated"])) await aws.creations.forget(subject);
    throw error;
  }

  const listed = await findLastLaunch(aws, machineUid);
  if (listed) return listed;
  const remedy = `if this lasts, run \`oakum machine retry ${name}\``;
  throw new ProviderError("Unreachable", `EC2 has launched its instance, and does not list it yet; ${remedy}`);
}

/** EC2 can accept a launch and then end the instance, for lack of capacity or of access to the disk's key. */
async function awaitRunning(aws: Session, machineUid: string, launched: Ec2Instance): Promise<Ec2Instance> {
  const { InstanceId: id = "" } = launched;
  const isPending = ({ State }: Ec2Instance): boolean => State?.Name === "pending";
  const findSettled = async (): Promise<Ec2Instance | undefined> =>
    (await describeInstances(aws, machineUid)).find((each) => each.InstanceId === id && !isPending(each));
  const instance = isPending(launched) ? await waitFor(aws, `the instance ${id} to run`, findSettled) : launched;
  if (isAlive(instance)) return instance;

  await aws.creations.forget(instanceSubject(machineUid));
  const { Code = "", Message = "" } = instance.StateReason ?? {};
  throw launchErrorOf(id, Code, Message);
}

export function startInstance(aws: Session, spec: InstanceSpec): Promise<Instance> {
  const { machineUid, name, zone, volumes } = spec;
  return alone(aws, instanceSubject(machineUid), async () => {
    const launched = (await findEarlierInstance(aws, spec)) ?? (await launch(aws, spec));
    const instance = await awaitRunning(aws, machineUid, launched);
    const { InstanceId: id = "" } = instance;
    if (volumes.length > 0 && zoneOf(instance) !== zone) {
      const cause = `an earlier try has launched ${id} in ${zoneOf(instance)}, away from its volumes`;
      throw invalid(`${cause}; run \`oakum machine retry ${name}\` to replace that instance`);
    }
    await attachVolumes(aws, id, volumes);
    return { ...instanceOf(instance), hardware: await findHardware(aws, instance) };
  });
}
