// A `balancer` resource is a network load balancer with one listener, a target group and a security group.
import type { CreateLoadBalancerInput, LoadBalancer } from "@aws-sdk/client-elastic-load-balancing-v2";
import { AwsBalancer, type BalancerDescription } from "../../../../libs/api/index.js";
import { ProviderError } from "../../../../libs/backends/backend.js";
import { findAndDelete, findOrCreate } from "./create-once.js";
import type { Subject } from "./creation-log.js";
import { ignoring, invalid } from "./errors.js";
import { deleteBalancerGroup, ensureBalancerGroup } from "./security-groups.js";
import { despiteLag, type Session, waitFor } from "./session.js";
import { findNetwork, networksOfVpc, type Subnet, subnetsOfBalancer } from "./subnets.js";
import { BALANCER_TAG, tagsFor, uniqueName } from "./tags.js";
import {
  BALANCER_NOT_FOUND,
  changedAttributes,
  confirmOwner,
  deleteTargetGroup,
  ensureTargetGroup,
  findTargetPorts,
  setMembers,
  TARGET_GROUP_NOT_FOUND,
} from "./target-groups.js";

/** Without this, a client that reaches the balancer in a zone that has no healthy member gets no answer. */
const ATTRIBUTES = { "load_balancing.cross_zone.enabled": "true" };
const EVERYONE = "0.0.0.0/0";

function subjectOf(id: string): Subject {
  return { kind: "load-balancer", id };
}

async function findLoadBalancer(aws: Session, id: string): Promise<LoadBalancer | undefined> {
  const request = { Names: [uniqueName(aws, id)] };
  const reply = await ignoring([BALANCER_NOT_FOUND], aws.elb.describeLoadBalancers(request, aws.options));
  const [balancer] = reply?.LoadBalancers ?? [];
  return balancer && (await confirmOwner(aws, balancer.LoadBalancerArn ?? "")) ? balancer : undefined;
}

async function sourcesOf(aws: Session, { from, internetFacing }: AwsBalancer, vpcId: string): Promise<string[]> {
  if (from.length > 0) return from;
  return internetFacing ? [EVERYONE] : networksOfVpc(aws, vpcId);
}

/** Resolves to the balancer once it works, which takes some minutes. Its name does not resolve before that. */
async function ensureLoadBalancer(aws: Session, id: string, request: CreateLoadBalancerInput): Promise<LoadBalancer> {
  const find = (): Promise<LoadBalancer | undefined> => findLoadBalancer(aws, id);
  const made = await despiteLag(aws, ["InvalidSecurityGroup"], () =>
    findOrCreate(aws, subjectOf(id), find, () => aws.elb.createLoadBalancer(request, aws.options)),
  );
  const provisioned = (found: LoadBalancer | undefined): LoadBalancer | undefined =>
    found?.State?.Code === "provisioning" ? undefined : found;
  const balancer =
    provisioned(made) ?? (await waitFor(aws, "the load balancer to be set up", async () => provisioned(await find())));

  const remedy = `delete ${request.Name} at AWS, and oakum makes it again under another DNS name`;
  if (balancer.State?.Code === "failed") {
    throw new ProviderError("CreateError", `AWS could not set it up: ${balancer.State.Reason}; ${remedy}`);
  }
  if (balancer.Scheme !== request.Scheme) {
    const message = `it is ${balancer.Scheme}, and that cannot be changed; put internetFacing back, or ${remedy}`;
    throw new ProviderError("UnsupportedChange", message);
  }
  return balancer;
}

/** Extends a balancer to the zones that the Provider has gained. None is taken away, as that would cut connections. */
async function addZones(aws: Session, balancer: LoadBalancer, wanted: readonly Subnet[]): Promise<void> {
  const { LoadBalancerArn, AvailabilityZones: present = [] } = balancer;
  const added = wanted.filter(({ zone }) => !present.some(({ ZoneName }) => ZoneName === zone));
  if (added.length === 0) return;
  const Subnets = [...present.flatMap(({ SubnetId }) => SubnetId ?? []), ...added.map(({ id }) => id)];
  await aws.elb.setSubnets({ LoadBalancerArn, Subnets }, aws.options);
}

async function repairAttributes(aws: Session, { LoadBalancerArn }: LoadBalancer): Promise<void> {
  const present = await aws.elb.describeLoadBalancerAttributes({ LoadBalancerArn }, aws.options);
  const Attributes = changedAttributes(ATTRIBUTES, present.Attributes);
  if (Attributes.length > 0) await aws.elb.modifyLoadBalancerAttributes({ LoadBalancerArn, Attributes }, aws.options);
}

/** A listener goes with its balancer, so it needs neither a tag nor a record. */
async function ensureListener(
  aws: Session,
  { LoadBalancerArn }: LoadBalancer,
  port: number,
  targetGroupArn: string,
): Promise<void> {
  const { Listeners = [] } = await aws.elb.describeListeners({ LoadBalancerArn }, aws.options);
  if (Listeners.some(({ Port }) => Port === port)) return;
  const request = {
    LoadBalancerArn,
    Port: port,
    Protocol: "TCP" as const,
    DefaultActions: [{ Type: "forward" as const, TargetGroupArn: targetGroupArn }],
  };
  await ignoring(["DuplicateListener"], aws.elb.createListener(request, aws.options));
}

/** Makes or repairs a balancer. Resolves to its DNS name, once only its members have connections. */
export async function ensureBalancer(
  aws: Session,
  id: string,
  name: string,
  description: BalancerDescription,
): Promise<string> {
  const { address, port, targetPort } = description;
  if (address !== "")
    throw invalid(`AWS chooses a load balancer's addresses, and gives it a DNS name; remove ${address}`);
  const settings = aws.settings.balancers[name] ?? AwsBalancer.create();
  const tags = tagsFor(aws, name, { [BALANCER_TAG]: id });
  const network = await findNetwork(aws);
  const { vpcId } = network;
  const subnets = await subnetsOfBalancer(aws, network, name);
  const sources = await sourcesOf(aws, settings, vpcId);
  const openPorts = (targetPorts: number[]): Promise<string> =>
    ensureBalancerGroup(aws, id, vpcId, tags, { sources, port, targetPorts });

  // After a change of the target port, the old one stays open until its connections have been drained.
  const targetPorts = [...new Set([targetPort, ...(await findTargetPorts(aws, id))])];
  const groupId = await openPorts(targetPorts);
  const targetGroupArn = await ensureTargetGroup(aws, id, vpcId, tags, description);
  const balancer = await ensureLoadBalancer(aws, id, {
    Name: uniqueName(aws, id),
    Type: "network",
    Scheme: settings.internetFacing ? "internet-facing" : "internal",
    Subnets: subnets.map((subnet) => subnet.id),
    SecurityGroups: [groupId],
    Tags: tags,
  });
  await despiteLag(aws, [BALANCER_NOT_FOUND, TARGET_GROUP_NOT_FOUND], async () => {
    await addZones(aws, balancer, subnets);
    await repairAttributes(aws, balancer);
    await ensureListener(aws, balancer, port, targetGroupArn);
    await setMembers(aws, targetGroupArn, description);
  });
  if (targetPorts.length > 1) await openPorts([targetPort]);
  return balancer.DNSName ?? "";
}

export async function deleteBalancer(aws: Session, id: string): Promise<void> {
  await findAndDelete(
    aws,
    subjectOf(id),
    () => findLoadBalancer(aws, id),
    ({ LoadBalancerArn }) => aws.elb.deleteLoadBalancer({ LoadBalancerArn }, aws.options),
  );
  await deleteTargetGroup(aws, id);
  await deleteBalancerGroup(aws, id);
}
