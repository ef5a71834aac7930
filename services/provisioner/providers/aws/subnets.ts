// The user's own VPC and subnets. Oakum makes none.
import type { InstanceSpec } from "../../../../libs/api/index.js";
import { ProviderError, subnetsIn } from "../../../../libs/backends/backend.js";
import { groupBy } from "../../../../libs/base/order.js";
import { invalid } from "./errors.js";
import type { Session } from "./session.js";
import { filter } from "./tags.js";

export type Subnet = Readonly<{ id: string; zone: string; vpcId: string }>;

/** A VPC, with one subnet in each of some zones. */
export type Network = Readonly<{ vpcId: string; subnets: readonly Subnet[] }>;

/** Resolves to these subnets, or to the default VPC's if none is named. `setting` says where their ids come from. */
async function findSubnets(aws: Session, ids: readonly string[], setting: string): Promise<Subnet[]> {
  const { region } = aws.settings;
  const wanted = ids.length > 0 ? filter("subnet-id", ...ids) : filter("default-for-az", "true");
  const { Subnets = [] } = await aws.ec2.describeSubnets({ Filters: [wanted] }, aws.options);
  const subnets = Subnets.map(({ SubnetId = "", AvailabilityZone = "", VpcId = "" }) => ({
    id: SubnetId,
    zone: AvailabilityZone,
    vpcId: VpcId,
  }));

  const missing = ids.find((id) => !subnets.some((subnet) => subnet.id === id));
  if (missing) throw invalid(`the account has no subnet ${missing} in ${region}; correct ${setting}`);
  if (subnets.length === 0) throw invalid(`the account has no default VPC in ${region}; set ${setting}`);
  return subnets;
}

function requireVpc(subnets: readonly Subnet[], vpcId: string, setting: string): void {
  const stray = subnets.find((subnet) => subnet.vpcId !== vpcId);
  if (stray) throw invalid(`${stray.id} is in ${stray.vpcId}, and the other subnets in ${vpcId}; correct ${setting}`);
}

function requireOnePerZone(subnets: readonly Subnet[], setting: string): void {
  for (const [zone, inZone] of groupBy(subnets, (subnet) => subnet.zone)) {
    const ids = inZone.map(({ id }) => id).join(" and ");
    if (inZone.length > 1) throw invalid(`${ids} are in the same zone, ${zone}; keep one of them in ${setting}`);
  }
}

/** Resolves to the Provider's VPC, and to the subnets of the machines that name no space. */
export async function findNetwork(aws: Session): Promise<Network> {
  const setting = "aws.subnets";
  const subnets = await findSubnets(aws, aws.settings.subnets, setting);
  const vpcId = subnets[0]?.vpcId ?? "";
  requireVpc(subnets, vpcId, setting);
  requireOnePerZone(subnets, setting);
  return { vpcId, subnets };
}

/** Resolves to the zones that have a subnet of the Provider's, and can take instances now. */
export async function findZones(aws: Session, { subnets }: Network): Promise<string[]> {
  const { AvailabilityZones = [] } = await aws.ec2.describeAvailabilityZones({}, aws.options);
  const available = AvailabilityZones.filter(({ State }) => State === "available").map(({ ZoneName }) => ZoneName);
  const zones = subnets.map(({ zone }) => zone).filter((zone) => available.includes(zone));
  if (zones.length > 0) return zones.sort();
  throw new ProviderError("Unreachable", "none of the zones of its subnets is available");
}

/** Resolves to the ids of the subnets in which an instance gets an interface, the first of which is its primary one. */
export async function subnetsOfInstance(aws: Session, network: Network, spec: InstanceSpec): Promise<string[]> {
  if (spec.subnets.length === 0) {
    const subnet = network.subnets.find(({ zone }) => zone === spec.zone);
    if (subnet) return [subnet.id];
    throw new ProviderError("InsufficientResources", "the zone has no subnet any more; add one to aws.subnets");
  }

  const ids = subnetsIn(spec).map(({ id }) => id);
  if (ids.length === 0) throw new ProviderError("InsufficientResources", "none of its Subnets is in the zone");
  const setting = "the Subnet's providerId";
  const subnets = await findSubnets(aws, ids, setting);
  requireVpc(subnets, network.vpcId, setting);
  const stray = subnets.find(({ zone }) => zone !== spec.zone);
  if (stray) throw invalid(`${stray.id} is in ${stray.zone}; correct the zones of its Subnet`);
  return ids;
}

/** Resolves to a balancer's subnets. It sends nothing to a member in a zone in which it has no subnet. */
export async function subnetsOfBalancer(aws: Session, network: Network, name: string): Promise<readonly Subnet[]> {
  const ids = aws.settings.balancers[name]?.subnets ?? [];
  if (ids.length === 0) return network.subnets;

  const setting = `the subnets of ${name} in aws.balancers`;
  const subnets = await findSubnets(aws, ids, setting);
  requireVpc(subnets, network.vpcId, setting);
  requireOnePerZone(subnets, setting);
  const zones = aws.zones.length > 0 ? aws.zones : network.subnets.map(({ zone }) => zone);
  const uncovered = zones.find((zone) => !subnets.some((subnet) => subnet.zone === zone));
  if (uncovered) throw invalid(`it could not reach machines in ${uncovered}; add a subnet there to ${setting}`);
  return subnets;
}

/** Resolves to the IPv4 networks of a VPC. */
export async function networksOfVpc(aws: Session, vpcId: string): Promise<string[]> {
  const { Vpcs = [] } = await aws.ec2.describeVpcs({ VpcIds: [vpcId] }, aws.options);
  return Vpcs.flatMap(({ CidrBlockAssociationSet = [] }) => CidrBlockAssociationSet)
    .filter(({ CidrBlockState }) => CidrBlockState?.State === "associated")
    .flatMap(({ CidrBlock }) => CidrBlock ?? []);
}
