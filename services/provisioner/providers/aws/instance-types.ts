// Chooses the type of a machine's instance.

import { type InstanceTypeInfo, paginateDescribeInstanceTypes } from "@aws-sdk/client-ec2";
import type { Constraints, InstanceSpec } from "../../../../libs/api/index.js";
import { formatSize, MIB } from "../../../../libs/api/units.js";
import { count } from "../../../../libs/base/text.js";
import { invalid } from "./errors.js";
import type { Session } from "./session.js";
import { filter } from "./tags.js";

const LARGE_SIZES = ["xlarge", "2xlarge", "4xlarge", "8xlarge", "16xlarge"];

/** The smallest have the 2 cores that kubeadm insists on, and 4 GiB. */
const DEFAULT_TYPES = [
  "t3.medium",
  "t3.large",
  ...LARGE_SIZES.map((size) => `m6i.${size}`),
  "t4g.medium",
  "t4g.large",
  ...LARGE_SIZES.map((size) => `m6g.${size}`),
];

export type InstanceType = Readonly<{ name: string; architecture: string; cores: number; memory: number }>;

/** Returns oakum's name for one of AWS's architectures. */
export function architectureOf(awsName: string): string {
  return awsName === "x86_64" ? "amd64" : awsName;
}

function instanceTypeOf({ InstanceType: name, ProcessorInfo, VCpuInfo, MemoryInfo }: InstanceTypeInfo): InstanceType {
  const architecture = ProcessorInfo?.SupportedArchitectures?.find((each) => each !== "i386") ?? "";
  return {
    name: name ?? "",
    architecture: architectureOf(architecture),
    cores: VCpuInfo?.DefaultVCpus ?? 0,
    memory: (MemoryInfo?.SizeInMiB ?? 0) * MIB,
  };
}

/** Resolves to those of the named types that the region has, in the same order. */
export async function findInstanceTypes(aws: Session, names: readonly string[]): Promise<InstanceType[]> {
  const unknown = names.filter((name) => !aws.instanceTypes.has(name));
  if (unknown.length > 0) {
    const request = { Filters: [filter("instance-type", ...unknown)] };
    for await (const page of paginateDescribeInstanceTypes({ client: aws.ec2 }, request, aws.options)) {
      for (const info of page.InstanceTypes ?? []) aws.instanceTypes.set(info.InstanceType ?? "", info);
    }
  }
  return names.flatMap((name) => aws.instanceTypes.get(name) ?? []).map(instanceTypeOf);
}

/** Rejects if the Provider lists a type that its region lacks, which would otherwise be passed over in silence. */
export async function checkInstanceTypes(aws: Session): Promise<void> {
  const { instanceTypes, region } = aws.settings;
  const found = await findInstanceTypes(aws, instanceTypes);
  const missing = instanceTypes.find((name) => !found.some((type) => type.name === name));
  if (missing) throw invalid(`${region} has no instance type ${missing}; correct aws.instanceTypes`);
}

function describeNeeds({ architecture, cores, memory }: Omit<InstanceType, "name">): string {
  return [architecture, cores > 0 && count(cores, "core"), memory > 0 && formatSize(memory)].filter(Boolean).join(", ");
}

function needsOf(constraints: Constraints | undefined): Omit<InstanceType, "name"> {
  const { architecture, cores = 0, memory = 0 } = constraints ?? {};
  return { architecture: architecture || "amd64", cores, memory };
}

/** Resolves to the type that a machine's `placement` names, or else to the first of the Provider's that is enough. */
export async function chooseInstanceType(aws: Session, { placement, constraints }: InstanceSpec): Promise<string> {
  const { instanceTypes, region } = aws.settings;
  const listed = instanceTypes.length > 0 ? instanceTypes : DEFAULT_TYPES;
  const candidates = await findInstanceTypes(aws, placement ? [placement] : listed);
  const needs = needsOf(constraints);
  const fitting = candidates.find(
    ({ architecture, cores, memory }) =>
      architecture === needs.architecture && cores >= needs.cores && memory >= needs.memory,
  );
  if (fitting) return fitting.name;

  const asked = `the machine asks for ${describeNeeds(needs)}`;
  if (placement === "") throw invalid(`${asked}; add such a type to aws.instanceTypes, or name one in its placement`);
  const [named] = candidates;
  if (named === undefined)
    throw invalid(`${region} has no instance type ${placement}; correct the machine's placement`);
  throw invalid(`${placement} has ${describeNeeds(named)}, and ${asked}; change its placement or its constraints`);
}
