// The target group of a balancer, which holds its members and checks their health.
import type {
  ModifyTargetGroupInput,
  TargetDescription,
  TargetGroup,
  TargetHealthDescription,
} from "@aws-sdk/client-elastic-load-balancing-v2";
import type { BalancerDescription } from "../../../../libs/api/index.js";
import { notOurs } from "../../../../libs/backends/backend.js";
import { findAndDelete, findOrCreate } from "./create-once.js";
import type { Subject } from "./creation-log.js";
import { ignoring } from "./errors.js";
import { despiteLag, type Session, waitFor } from "./session.js";
import { OWNER_TAG, type Tag, tagOf, uniqueName } from "./tags.js";

export const TARGET_GROUP_NOT_FOUND = "TargetGroupNotFound";
export const BALANCER_NOT_FOUND = "LoadBalancerNotFound";

const ATTRIBUTES = {
  // With the client's own address kept, a member could not reach itself through the balancer, as a control plane must.
  "preserve_client_ip.enabled": "false",
  "deregistration_delay.timeout_seconds": "30",
  // A connection would otherwise outlast the delay, and be cut only when its machine goes.
  "deregistration_delay.connection_termination.enabled": "true",
};

type Attribute = Readonly<{ Key?: string | undefined; Value?: string | undefined }>;

/** Returns those of the wanted attributes that have another value now. */
export function changedAttributes(wanted: Record<string, string>, present: readonly Attribute[] = []): Tag[] {
  const attributes = Object.entries(wanted).map(([Key, Value]) => ({ Key, Value }));
  return attributes.filter(({ Key, Value }) => !present.some((each) => each.Key === Key && each.Value === Value));
}

/** Resolves to false if the balancer or target group has gone, and rejects if it is someone else's. */
export async function confirmOwner(aws: Session, arn: string): Promise<boolean> {
  const reply = await ignoring(
    [TARGET_GROUP_NOT_FOUND, BALANCER_NOT_FOUND],
    aws.elb.describeTags({ ResourceArns: [arn] }, aws.options),
  );
  const [tagged] = reply?.TagDescriptions ?? [];
  if (tagged && tagOf(tagged, OWNER_TAG) !== aws.owner) throw notOurs(arn);
  return tagged !== undefined;
}

function subjectOf(id: string): Subject {
  return { kind: "target-group", id };
}

async function findTargetGroup(aws: Session, id: string): Promise<TargetGroup | undefined> {
  const request = { Names: [uniqueName(aws, id)] };
  const reply = await ignoring([TARGET_GROUP_NOT_FOUND], aws.elb.describeTargetGroups(request, aws.options));
  const [group] = reply?.TargetGroups ?? [];
  return group && (await confirmOwner(aws, group.TargetGroupArn ?? "")) ? group : undefined;
}

type HealthCheck = Omit<ModifyTargetGroupInput, "TargetGroupArn">;

function healthCheckOf({ healthCheckPath, healthCheckTls }: BalancerDescription): HealthCheck {
  const pace = {
    HealthCheckIntervalSeconds: 10,
    HealthCheckTimeoutSeconds: 5,
    HealthyThresholdCount: 2,
    UnhealthyThresholdCount: 2,
  };
  if (healthCheckPath === "") return { ...pace, HealthCheckProtocol: "TCP" };
  return {
    ...pace,
    HealthCheckProtocol: healthCheckTls ? "HTTPS" : "HTTP",
    HealthCheckPath: healthCheckPath,
    Matcher: { HttpCode: "200-399" },
  };
}

async function repairSettings(aws: Session, group: TargetGroup, healthCheck: HealthCheck): Promise<void> {
  const { TargetGroupArn } = group;
  const { HealthCheckProtocol, HealthCheckPath } = healthCheck;
  const hasOtherPath = HealthCheckPath !== undefined && HealthCheckPath !== group.HealthCheckPath;
  if (HealthCheckProtocol !== group.HealthCheckProtocol || hasOtherPath) {
    await aws.elb.modifyTargetGroup({ TargetGroupArn, ...healthCheck }, aws.options);
  }
  const present = await aws.elb.describeTargetGroupAttributes({ TargetGroupArn }, aws.options);
  const Attributes = changedAttributes(ATTRIBUTES, present.Attributes);
  if (Attributes.length > 0) await aws.elb.modifyTargetGroupAttributes({ TargetGroupArn, Attributes }, aws.options);
}

/** Makes or repairs a balancer's target group, apart from its members. Resolves to its ARN. */
export async function ensureTargetGroup(
  aws: Session,
  id: string,
  vpcId: string,
  tags: Tag[],
  balancer: BalancerDescription,
): Promise<string> {
  const healthCheck = healthCheckOf(balancer);
  const request = {
    Name: uniqueName(aws, id),
    VpcId: vpcId,
    TargetType: "ip" as const,
    Protocol: "TCP" as const,
    // This port cannot be changed, and is only a default. Each member is registered with a port of its own.
    Port: balancer.port,
    Tags: tags,
    ...healthCheck,
  };
  const group = await findOrCreate(
    aws,
    subjectOf(id),
    () => findTargetGroup(aws, id),
    () => aws.elb.createTargetGroup(request, aws.options),
  );
  await despiteLag(aws, [TARGET_GROUP_NOT_FOUND], () => repairSettings(aws, group, healthCheck));
  return group.TargetGroupArn ?? "";
}

async function describeTargets(aws: Session, arn: string): Promise<TargetHealthDescription[]> {
  const { TargetHealthDescriptions = [] } = await aws.elb.describeTargetHealth({ TargetGroupArn: arn }, aws.options);
  return TargetHealthDescriptions;
}

/** Resolves to the ports on which a balancer has members now, including those that are being drained. */
export async function findTargetPorts(aws: Session, id: string): Promise<number[]> {
  const group = await findTargetGroup(aws, id);
  const targets = group ? await describeTargets(aws, group.TargetGroupArn ?? "") : [];
  return targets.flatMap(({ Target }) => Target?.Port ?? []);
}

function isDraining({ TargetHealth }: TargetHealthDescription): boolean {
  return TargetHealth?.State === "draining";
}

function isSame(one: TargetDescription | undefined, other: TargetDescription | undefined): boolean {
  return one?.Id === other?.Id && one?.Port === other?.Port;
}

/** Gives a target group these members. Resolves only once no other has a connection left. */
export async function setMembers(
  aws: Session,
  arn: string,
  { members, targetPort }: BalancerDescription,
): Promise<void> {
  const wanted = members.map((address) => ({ Id: address, Port: targetPort }));
  await waitFor(aws, "the balancer's old members to be drained", async () => {
    const targets = await describeTargets(aws, arn);
    const serving = targets.filter((target) => !isDraining(target));
    const missing = wanted.filter((member) => !serving.some(({ Target }) => isSame(Target, member)));
    if (missing.length > 0) await aws.elb.registerTargets({ TargetGroupArn: arn, Targets: missing }, aws.options);

    const unwanted = targets.filter(({ Target }) => !wanted.some((member) => isSame(Target, member)));
    const toDrain = unwanted.filter((target) => !isDraining(target)).flatMap(({ Target }) => Target ?? []);
    if (toDrain.length > 0) {
      await ignoring(
        ["InvalidTarget"],
        aws.elb.deregisterTargets({ TargetGroupArn: arn, Targets: toDrain }, aws.options),
      );
    }
    return unwanted.length === 0;
  });
}

export function deleteTargetGroup(aws: Session, id: string): Promise<void> {
  // The group stays in use for a moment after its balancer has gone.
  const remove = ({ TargetGroupArn }: TargetGroup): Promise<unknown> =>
    despiteLag(aws, ["ResourceInUse"], () =>
      ignoring([TARGET_GROUP_NOT_FOUND], aws.elb.deleteTargetGroup({ TargetGroupArn }, aws.options)),
    );
  return findAndDelete(aws, subjectOf(id), () => findTargetGroup(aws, id), remove);
}
