import {
  type AwsBalancer,
  AwsSettings,
  type InfrastructureSpec,
  type Ingress,
  type MachineClass,
  type Provider,
  type ProviderSpec,
  type SubnetSpec,
} from "../../../api/index.js";
import type { Whole } from "../../../api/kind.js";
import { HOUR_MS, isDurationWithin, SECOND_MS } from "../../../api/units.js";
import { isLoopback } from "../../../base/address.js";
import { normalNetwork } from "../../../base/networks.js";
import { quote } from "../../../base/text.js";
import { isHeldByHosts } from "../../kubernetes/endpoint.js";
import { podNetworkOf, ROUTED } from "../../kubernetes/pod-network.js";
import { VIA_PROVIDER } from "../../machine/ingresses.js";
import type { Field } from "../../manifest/field.js";
import { admitSecretKey } from "../../rules/files.js";
import type { ProviderRules } from "../provider-rules.js";
import { VIRTUAL_MACHINE_OPTIONS } from "../provider-rules.js";
import { findTagProblem } from "./aws-limits.js";

/** An interface may have five groups, and one is oakum's own. */
const MAX_SECURITY_GROUPS = 4;
/** This leaves room, among the 50 that AWS allows, for a machine's labels and for oakum's own tags. */
const MAX_PROVIDER_TAGS = 25;
/** The other types of volume need a figure for their IOPS. */
const VOLUME_TYPES = ["gp3", "gp2", "st1", "sc1"];
const ROOT_DISK_TYPES = ["gp3", "gp2"];

const NO_ADDRESS = "AWS gives a load balancer a DNS name; remove this";

const REGION = /^[a-z]{2,4}(-[a-z]+)+-\d+$/;
const INSTANCE_TYPE = /^[a-z][a-z0-9-]*\.[a-z0-9-]+$/;
const BALANCER_NAME = /^[a-z0-9-]+\/[a-z0-9.-]+$/;
/** Load balancers allow fewer characters in tags than instances do. */
const BALANCER_TAG_TEXT = /^[\p{L}\p{Z}\p{N}_.:/=+@-]*$/u;

function isId(prefix: string, text: string): boolean {
  return new RegExp(`^${prefix}-[0-9a-f]{8,17}$`).test(text);
}

function checkId(prefix: string, text: string, field: Field): void {
  if (!isId(prefix, text)) field.report(`${quote(text)} is not an id such as ${prefix}-0123456789abcdef0`);
}

function checkIds(prefix: string, ids: readonly string[], field: Field): void {
  field.requireDistinct(ids);
  for (const [index, id] of ids.entries()) checkId(prefix, id, field.at(index));
}

function checkEndpoint(endpoint: string, field: Field): void {
  const url = URL.canParse(endpoint) ? new URL(endpoint) : undefined;
  const isLocal = url?.protocol === "http:" && isLoopback(`${url.hostname}:`);
  if (url?.protocol !== "https:" && !isLocal) {
    field.report("must be an https URL, or an http URL on loopback, because join tokens are sent to it");
  } else if (url.username || url.password) {
    field.report("must not hold a user or a password; use accessKey");
  }
}

function checkAccess({ region, endpoint, accessKey }: AwsSettings, field: Field): void {
  if (region === "") field.at("region").report("is required, such as eu-central-1");
  else if (!REGION.test(region)) field.at("region").report(`${quote(region)} is not a region, such as eu-central-1`);
  if (endpoint !== "") checkEndpoint(endpoint, field.at("endpoint"));
  if (accessKey === undefined) return;
  for (const part of ["id", "secret"] as const) {
    const entry = accessKey[part];
    if (entry) admitSecretKey(entry, field.at("accessKey", part));
    else field.at("accessKey", part).report("is required, with the name and key of a Secret's entry");
  }
}

function checkInstanceSettings({ securityGroups, instanceTypes, instanceProfile }: AwsSettings, field: Field): void {
  checkIds("sg", securityGroups, field.at("securityGroups"));
  if (securityGroups.length > MAX_SECURITY_GROUPS) {
    field.at("securityGroups").report(`are limited to ${MAX_SECURITY_GROUPS}, because oakum adds one of its own`);
  }
  field.at("instanceTypes").requireDistinct(instanceTypes);
  for (const [index, type] of instanceTypes.entries()) {
    const item = field.at("instanceTypes", index);
    if (!INSTANCE_TYPE.test(type)) item.report(`${quote(type)} is not an instance type, such as m6i.large`);
  }
  if (!/^[\w+=,.@-]{0,128}$/.test(instanceProfile)) {
    field.at("instanceProfile").report(`${quote(instanceProfile)} is not a profile's name; give the name, not the ARN`);
  }
}

function checkTags({ tags }: AwsSettings, field: Field): void {
  if (Object.keys(tags).length > MAX_PROVIDER_TAGS) field.report(`are limited to ${MAX_PROVIDER_TAGS}`);
  for (const [key, value] of Object.entries(tags)) {
    const problem = findTagProblem(key, value);
    if (problem) field.at(key).report(problem);
    else if (key.startsWith("oakum/")) field.at(key).report("starts with oakum/, which oakum keeps for itself");
    else if (!BALANCER_TAG_TEXT.test(key + value))
      field.at(key).report("may hold only letters, digits, spaces and _ . : / = + @ -");
  }
}

function admitBalancer(name: string, balancer: AwsBalancer, field: Field): void {
  if (!BALANCER_NAME.test(name)) field.report("must be named CLUSTER/INGRESS, such as shop/web");
  checkIds("subnet", balancer.subnets, field.at("subnets"));
  balancer.from = balancer.from.map((source, index) => {
    // AWS lists a network in its normal form, and a rule that is written in another would never be found again.
    const network = source.includes(":") ? undefined : normalNetwork(source.includes("/") ? source : `${source}/32`);
    if (network === undefined) field.at("from", index).report(`${quote(source)} is not an IPv4 address or network`);
    return network ?? source;
  });
}

function admitSettings(spec: ProviderSpec, field: Field): void {
  spec.aws ??= AwsSettings.create();
  const settings = spec.aws;
  checkAccess(settings, field);
  checkIds("subnet", settings.subnets, field.at("subnets"));
  checkInstanceSettings(settings, field);
  checkTags(settings, field.at("tags"));
  for (const [name, balancer] of Object.entries(settings.balancers)) {
    admitBalancer(name, balancer, field.at("balancers", name));
  }
  if (settings.readDelay && !isDurationWithin(settings.readDelay, SECOND_MS, HOUR_MS)) {
    field.at("readDelay").report("must be between 1s and 1h");
  }
}

function checkChange({ aws }: ProviderSpec, { spec, status }: Whole<Provider>, field: Field): void {
  // A Provider that has never answered has made nothing, so a mistyped region can still be corrected.
  const hasBeenReady = status.resourceKinds.length > 0;
  if (hasBeenReady && aws?.region !== spec.aws?.region) {
    field.at("region").report(`cannot be changed from ${spec.aws?.region}; declare another Provider and move to it`);
  }
  for (const { name } of status.resources.filter(({ kind }) => kind === "balancer")) {
    const isPublic = (settings: AwsSettings | undefined): boolean => settings?.balancers[name]?.internetFacing === true;
    if (isPublic(aws) === isPublic(spec.aws)) continue;
    const remedy = "add an ingress of another name, or remove this one first";
    field.at("balancers", name, "internetFacing").report(`cannot be changed while the balancer exists; ${remedy}`);
  }
}

function findMachineProblems({ placement, constraints }: MachineClass): string[] {
  const problems: string[] = [];
  if (placement !== "" && !INSTANCE_TYPE.test(placement)) {
    problems.push(`placement ${quote(placement)} is not an instance type, such as m6i.large`);
  }
  const pool = constraints?.rootDiskPool;
  if (pool && !ROOT_DISK_TYPES.includes(pool)) {
    problems.push(`rootDiskPool ${quote(pool)} is not one of ${ROOT_DISK_TYPES.join(", ")}`);
  }
  return problems;
}

function findVolumeProblem(
  name: string,
  { pool, path, existing }: MachineClass["volumes"][string],
): string | undefined {
  const volume = `the volume ${name}`;
  if (path !== "") return `${volume} is a bare disk on AWS; remove its path, and mount it through a HostProfile`;
  if (pool !== "" && !VOLUME_TYPES.includes(pool))
    return `the pool of ${volume} is not one of ${VOLUME_TYPES.join(", ")}`;
  if (existing === "" || isId("vol", existing) || existing.startsWith("oakum-volume-")) return undefined;
  return `${volume} must name an id such as vol-0123456789abcdef0, or the spec.id of a Volume`;
}

function checkSubnet({ providerId, zones }: SubnetSpec, field: Field): void {
  if (providerId === "") field.at("providerId").report("is required, because oakum makes no subnets on AWS");
  else checkId("subnet", providerId, field.at("providerId"));
  if (zones.length !== 1) field.at("zones").report("must name the one zone that the subnet is in on AWS");
}

function checkIngress({ via, address }: Ingress, field: Field): void {
  if (via !== VIA_PROVIDER) field.at("via").report("hosts cannot share an address on AWS; use via: provider");
  else if (address !== "") field.at("address").report(NO_ADDRESS);
}

function checkKubernetesNetwork({ endpoint, network }: InfrastructureSpec, field: Field): void {
  if (isHeldByHosts(endpoint)) {
    const remedy = "remove the address to get a load balancer, or set via to nodes or external";
    field.at("endpoint").report(`hosts cannot share an address on AWS; ${remedy}`);
  } else if (endpoint?.via === VIA_PROVIDER && endpoint.address !== "") {
    field.at("endpoint", "address").report(NO_ADDRESS);
  }
  if (podNetworkOf(network) === ROUTED) {
    field.at("network", "podNetwork").report("AWS does not route the addresses of pods; set this to vxlan, or to own");
  }
}

/** EC2 instances in one VPC of an AWS account. */
export const awsRules: ProviderRules = {
  capabilities: {
    usesExistingHosts: false,
    isSimulated: false,
    discoversZones: true,
    hasNetworks: true,
    hasLoadBalancers: true,
    findsHub: false,
    needsHubMirrors: false,
  },
  images: "required",
  machineOptions: [...VIRTUAL_MACHINE_OPTIONS, "rootDiskPool", "placement"],
  admitSettings,
  checkChange,
  checkImageSource: (source, field) => checkId("ami", source, field),
  findMachineProblems,
  findVolumeProblem,
  checkSubnet,
  checkIngress,
  checkKubernetesNetwork,
};
