// Oakum makes one security group for all of a Provider's machines, and one for each balancer.
import type { Filter, IpPermission, SecurityGroup } from "@aws-sdk/client-ec2";
import { deepEqual } from "fast-equals";
import { findAndDelete, findOrCreate, recentIds } from "./create-once.js";
import type { Subject } from "./creation-log.js";
import { ignoring, invalid } from "./errors.js";
import { despiteLag, type Session } from "./session.js";
import { BALANCER_TAG, filter, ownedBy, type Tag, tagOf, tagsFor, uniqueName } from "./tags.js";

/** The id of the machines' group. That of a balancer's group is the balancer's own. */
const MACHINES = "machines";

export const GROUP_NOT_FOUND = "InvalidGroup.NotFound";
const ANY_PROTOCOL = "-1";

/** An inbound rule with one source, which is an IPv4 network or the id of a group. */
type Rule = Readonly<{
  protocol: string;
  fromPort: number | undefined;
  toPort: number | undefined;
  source: string;
}>;

type Group = Readonly<{ id: string; vpcId: string; rules: readonly Rule[] }>;

function subjectOf(id: string): Subject {
  return { kind: "security-group", id };
}

function tcpRule(port: number, source: string): Rule {
  return { protocol: "tcp", fromPort: port, toPort: port, source };
}

function rulesOf(permission: IpPermission): Rule[] {
  const { IpProtocol: protocol = "", IpRanges = [], UserIdGroupPairs = [] } = permission;
  const hasPorts = protocol !== ANY_PROTOCOL;
  const fromPort = hasPorts ? permission.FromPort : undefined;
  const toPort = hasPorts ? permission.ToPort : undefined;
  const sources = [...IpRanges.map(({ CidrIp }) => CidrIp), ...UserIdGroupPairs.map(({ GroupId }) => GroupId)];
  return sources.map((source = "") => ({ protocol, fromPort, toPort, source }));
}

function permissionOf({ protocol, fromPort, toPort, source }: Rule): IpPermission {
  const from = source.startsWith("sg-")
    ? { UserIdGroupPairs: [{ GroupId: source }] }
    : { IpRanges: [{ CidrIp: source }] };
  return { IpProtocol: protocol, FromPort: fromPort, ToPort: toPort, ...from };
}

async function describeGroups(aws: Session, filters: Filter[]): Promise<SecurityGroup[]> {
  const { SecurityGroups = [] } = await aws.ec2.describeSecurityGroups({ Filters: filters }, aws.options);
  return SecurityGroups;
}

async function findGroup(aws: Session, id: string): Promise<Group | undefined> {
  const [group] = await describeGroups(aws, [ownedBy(aws), filter("group-name", uniqueName(aws, id))]);
  if (group === undefined) return undefined;
  const { GroupId = "", VpcId = "", IpPermissions = [] } = group;
  return { id: GroupId, vpcId: VpcId, rules: IpPermissions.flatMap(rulesOf) };
}

function ensureGroup(aws: Session, id: string, vpcId: string, description: string, tags: Tag[]): Promise<Group> {
  const request = {
    GroupName: uniqueName(aws, id),
    Description: description,
    VpcId: vpcId,
    TagSpecifications: [{ ResourceType: "security-group" as const, Tags: tags }],
  };
  return findOrCreate(
    aws,
    subjectOf(id),
    () => findGroup(aws, id),
    () => aws.ec2.createSecurityGroup(request, aws.options),
  );
}

/**
 * Gives a group the `wanted` rules, and then takes away the others that `isOurs` selects. Each call changes one rule,
 * because AWS refuses a whole call if one of its rules has been changed already.
 */
async function setRules(
  aws: Session,
  { id, rules }: Group,
  wanted: readonly Rule[],
  isOurs: (rule: Rule) => boolean,
): Promise<void> {
  const without = (some: readonly Rule[], others: readonly Rule[]): Rule[] =>
    some.filter((rule) => !others.some((other) => deepEqual(rule, other)));
  for (const rule of without(wanted, rules)) {
    const request = { GroupId: id, IpPermissions: [permissionOf(rule)] };
    await despiteLag(aws, [GROUP_NOT_FOUND], () =>
      ignoring(["InvalidPermission.Duplicate"], aws.ec2.authorizeSecurityGroupIngress(request, aws.options)),
    );
  }
  for (const rule of without(rules.filter(isOurs), wanted)) {
    const request = { GroupId: id, IpPermissions: [permissionOf(rule)] };
    await ignoring(["InvalidPermission.NotFound"], aws.ec2.revokeSecurityGroupIngress(request, aws.options));
  }
}

/** Resolves to the group in which the Provider's machines reach each other. Rules that others have added stay. */
export async function ensureMachinesGroup(aws: Session, vpcId: string): Promise<Group> {
  const tags = tagsFor(aws, "oakum machines", {});
  const group = await ensureGroup(aws, MACHINES, vpcId, "The machines of an oakum Provider", tags);
  const amongThemselves = { protocol: ANY_PROTOCOL, fromPort: undefined, toPort: undefined, source: group.id };
  await setRules(aws, group, [amongThemselves], () => false);
  return group;
}

/** Rejects if the Provider's subnets or the user's groups do not fit the VPC in which oakum has made its own group. */
export async function checkGroups(aws: Session, vpcId: string): Promise<void> {
  const own = await findGroup(aws, MACHINES);
  if (own && own.vpcId !== vpcId) {
    const remedy = `put aws.subnets back, and declare another Provider for ${vpcId}`;
    throw invalid(`it has been used in ${own.vpcId}, and cannot move to another VPC; ${remedy}`);
  }

  const { securityGroups } = aws.settings;
  if (securityGroups.length === 0) return;
  const found = await describeGroups(aws, [filter("vpc-id", vpcId), filter("group-id", ...securityGroups)]);
  const missing = securityGroups.find((id) => !found.some(({ GroupId }) => GroupId === id));
  if (missing) throw invalid(`${vpcId} has no security group ${missing}; correct aws.securityGroups`);
}

/** The traffic that passes through one balancer. */
export type BalancerTraffic = Readonly<{
  /** The IPv4 networks that may connect. */
  sources: readonly string[];
  port: number;
  /** The ports on which the balancer may connect to machines. */
  targetPorts: readonly number[];
}>;

/** Opens the way to a balancer, and from it to the machines. Resolves to the id of the balancer's group. */
export async function ensureBalancerGroup(
  aws: Session,
  id: string,
  vpcId: string,
  tags: Tag[],
  { sources, port, targetPorts }: BalancerTraffic,
): Promise<string> {
  const group = await ensureGroup(aws, id, vpcId, "A load balancer of an oakum Provider", tags);
  const machines = await ensureMachinesGroup(aws, vpcId);
  const inbound = [...sources, machines.id].map((source) => tcpRule(port, source));
  await setRules(aws, group, inbound, () => true);
  const toMembers = targetPorts.map((targetPort) => tcpRule(targetPort, group.id));
  await setRules(aws, machines, toMembers, ({ source }) => source === group.id);
  return group.id;
}

/** A balancer's group is made first and deleted last, so it stands for whatever exists of that balancer. */
export async function listBalancerIds(aws: Session): Promise<string[]> {
  const recent = (await recentIds(aws, "security-group")).filter((id) => id !== MACHINES);
  const groups = await describeGroups(aws, [ownedBy(aws)]);
  return [...new Set([...recent, ...groups.flatMap((group) => tagOf(group, BALANCER_TAG) ?? [])])];
}

/** `release` is called before each try. A group stays in use for a while after its instance or balancer has gone. */
function deleteGroup(aws: Session, id: string, release?: (group: Group) => Promise<void>): Promise<void> {
  async function tryToDelete(group: Group): Promise<void> {
    await release?.(group);
    await ignoring([GROUP_NOT_FOUND], aws.ec2.deleteSecurityGroup({ GroupId: group.id }, aws.options));
  }
  return findAndDelete(
    aws,
    subjectOf(id),
    () => findGroup(aws, id),
    (group) => despiteLag(aws, ["DependencyViolation"], () => tryToDelete(group)),
  );
}

export function deleteBalancerGroup(aws: Session, id: string): Promise<void> {
  return deleteGroup(aws, id, async (group) => {
    const machines = await findGroup(aws, MACHINES);
    if (machines) await setRules(aws, machines, [], ({ source }) => source === group.id);
  });
}

export function deleteMachinesGroup(aws: Session): Promise<void> {
  return deleteGroup(aws, MACHINES);
}
