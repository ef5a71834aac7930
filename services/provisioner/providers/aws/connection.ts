// The SDK's clients for one account and region.
import { EC2, type InstanceTypeInfo } from "@aws-sdk/client-ec2";
import { ElasticLoadBalancingV2 } from "@aws-sdk/client-elastic-load-balancing-v2";
import type { AwsSettings } from "../../../../libs/api/index.js";
import { digestOf } from "../../../../libs/base/digest.js";
import { awsErrorOf } from "./errors.js";

export type AccessKey = Readonly<{ accessKeyId: string; secretAccessKey: string }>;

/** Each client rejects only with an AwsError. */
export type Connection = Readonly<{
  ec2: EC2;
  /** This client never repeats a request, so that its caller can tell a refusal from a lost reply. */
  ec2Once: EC2;
  elb: ElasticLoadBalancingV2;
  /** The instance types that have been looked up, by name. They never change. */
  instanceTypes: Map<string, InstanceTypeInfo>;
}>;

const MAX_ATTEMPTS = 6;
const TIMEOUTS = { connectionTimeout: 10_000, requestTimeout: 60_000, throwOnRequestTimeout: true };

/** A connection is kept, because its clients hold open sockets and the temporary credentials that they have fetched. */
const connections = new Map<string, Readonly<{ digest: string; connection: Connection }>>();

function classifyErrors<Input, Output>(
  next: (input: Input) => Promise<Output>,
  { commandName = "" }: Readonly<{ commandName?: string }>,
): (input: Input) => Promise<Output> {
  const action = commandName.replace(/Command$/, "");
  return (input) => next(input).catch((error) => Promise.reject(awsErrorOf(action, error)));
}

function connect({ region, endpoint }: AwsSettings, accessKey: AccessKey | undefined): Connection {
  // The SDK would otherwise print several lines about its own later releases into the log.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const config = { region, ...(endpoint && { endpoint }), maxAttempts: MAX_ATTEMPTS, requestHandler: TIMEOUTS };
  const ec2 = new EC2({ ...config, ...(accessKey && { credentials: { ...accessKey } }) });
  const { credentials } = ec2.config;
  const ec2Once = new EC2({ ...config, credentials, maxAttempts: 1 });
  const elb = new ElasticLoadBalancingV2({ ...config, credentials });

  const outermost = { step: "initialize", priority: "high" } as const;
  ec2.middlewareStack.add(classifyErrors, outermost);
  ec2Once.middlewareStack.add(classifyErrors, outermost);
  elb.middlewareStack.add(classifyErrors, outermost);
  return { ec2, ec2Once, elb, instanceTypes: new Map() };
}

/** Returns an owner's connection. Without an access key, the SDK looks for credentials where it usually does. */
export function connectionFor(owner: string, settings: AwsSettings, accessKey: AccessKey | undefined): Connection {
  const digest = digestOf([settings.region, settings.endpoint, accessKey]);
  const kept = connections.get(owner);
  if (kept?.digest === digest) return kept.connection;
  const connection = connect(settings, accessKey);
  connections.set(owner, { digest, connection });
  return connection;
}

export function forgetConnection(owner: string): void {
  connections.delete(owner);
}
