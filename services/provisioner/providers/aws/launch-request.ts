// The request with which EC2 launches a machine's instance.

import type { _InstanceType, BlockDeviceMapping, Image, RunInstancesRequest, VolumeType } from "@aws-sdk/client-ec2";
import type { InstanceSpec } from "../../../../libs/api/index.js";
import { CLUSTER_LABEL } from "../../../../libs/api/labels.js";
import { GIB } from "../../../../libs/api/units.js";
import { invalid } from "./errors.js";
import { architectureOf } from "./instance-types.js";
import type { Account } from "./session.js";
import { MACHINE_TAG, tagsFor } from "./tags.js";
import { DEFAULT_VOLUME_TYPE } from "./volumes.js";

const MAX_USER_DATA_BYTES = 16_384;
/** The 8 GiB of most images are too little for a node's containers. */
const DEFAULT_ROOT_DISK_GIB = 20;
const CLUSTER_TAG_PREFIX = "kubernetes.io/cluster/";

/** What has been looked up at AWS for one launch. */
export type LaunchFacts = Readonly<{
  image: Image;
  instanceType: string;
  subnetIds: readonly string[];
  machinesGroupId: string;
}>;

function userDataOf({ boot }: InstanceSpec): string {
  const userData = Buffer.from(boot?.userData ?? "");
  if (userData.length <= MAX_USER_DATA_BYTES) return userData.toString("base64");
  const remedy = "shorten the Project's cloudInit or sshKeys, or move them into a HostProfile";
  throw invalid(`its user data has ${userData.length} bytes, and EC2 takes ${MAX_USER_DATA_BYTES}; ${remedy}`);
}

function rootDiskOf({ constraints }: InstanceSpec, image: Image): BlockDeviceMapping {
  const { RootDeviceName, BlockDeviceMappings = [] } = image;
  const imageGib = BlockDeviceMappings.find(({ DeviceName }) => DeviceName === RootDeviceName)?.Ebs?.VolumeSize ?? 0;
  const wantedGib = constraints?.rootDisk ? Math.ceil(constraints.rootDisk / GIB) : DEFAULT_ROOT_DISK_GIB;
  return {
    DeviceName: RootDeviceName,
    Ebs: {
      VolumeSize: Math.max(imageGib, wantedGib),
      VolumeType: (constraints?.rootDiskPool || DEFAULT_VOLUME_TYPE) as VolumeType,
      Encrypted: true,
      DeleteOnTermination: true,
    },
  };
}

function checkImage({ constraints }: InstanceSpec, { ImageId, Architecture, RootDeviceType }: Image): void {
  const architecture = architectureOf(Architecture ?? "");
  if (architecture !== (constraints?.architecture || "amd64")) {
    throw invalid(`${ImageId} is for ${architecture}; correct its architecture in the Provider's images`);
  }
  if (RootDeviceType === "instance-store") throw invalid(`${ImageId} has no root disk on EBS; choose another image`);
}

/** AWS's cloud controller learns its cluster from this tag, and fails if an instance has two. */
function clusterTagOf({ project, jobs, tags }: InstanceSpec, providerTags: object): Record<string, string> {
  const cluster = tags[CLUSTER_LABEL];
  const hasOwn = Object.keys({ ...providerTags, ...tags }).some((key) => key.startsWith(CLUSTER_TAG_PREFIX));
  if (cluster === undefined || jobs.includes("host") || hasOwn) return {};
  return { [`${CLUSTER_TAG_PREFIX}${project}.${cluster}`]: "owned" };
}

/** Returns the request without its client token. Equal arguments give an equal request, which a repeat depends on. */
export function launchRequest(
  account: Pick<Account, "owner" | "settings">,
  spec: InstanceSpec,
  { image, instanceType, subnetIds, machinesGroupId }: LaunchFacts,
): RunInstancesRequest {
  checkImage(spec, image);
  const { securityGroups, instanceProfile } = account.settings;
  const userTags = { ...spec.tags, ...clusterTagOf(spec, account.settings.tags) };
  const tags = tagsFor(account, spec.name, { [MACHINE_TAG]: spec.machineUid }, userTags);
  return {
    MinCount: 1,
    MaxCount: 1,
    ImageId: image.ImageId,
    InstanceType: instanceType as _InstanceType,
    UserData: userDataOf(spec),
    BlockDeviceMappings: [rootDiskOf(spec, image)],
    NetworkInterfaces: subnetIds.map((SubnetId, DeviceIndex) => ({
      SubnetId,
      DeviceIndex,
      Groups: [machinesGroupId, ...securityGroups],
      DeleteOnTermination: true,
    })),
    IamInstanceProfile: instanceProfile ? { Name: instanceProfile } : undefined,
    MetadataOptions: {
      HttpEndpoint: "enabled",
      // The user data holds a join token. With these two, a pod outside the host's own network cannot read it.
      HttpTokens: "required",
      HttpPutResponseHopLimit: 1,
      // An account can turn this on by default, and EC2 then refuses tags with a slash.
      InstanceMetadataTags: "disabled",
    },
    // Tags that were added by a second call could be missing after a crash, and nobody would find the instance.
    TagSpecifications: [
      { ResourceType: "instance", Tags: tags },
      { ResourceType: "volume", Tags: tags },
    ],
  };
}
