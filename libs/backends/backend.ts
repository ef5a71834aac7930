import type {
  DescribeResponse,
  Failure,
  Instance,
  InstanceSpec,
  InstanceSubnet,
  NetworkInterface,
  ProviderResource,
} from "../api/index.js";
import type { Reason } from "../api/reasons.js";
import { groupBy } from "../base/order.js";

/** Of these, only the first two cannot be mended by trying again. */
const REASONS = [
  "InvalidConfiguration",
  "UnsupportedChange",
  "InsufficientResources",
  "Unreachable",
  "CreateError",
  "UpdateError",
  "DeleteError",
] as const satisfies readonly Reason[];

/** Any other error of a backend is a CreateError or a DeleteError that may be the zone's fault. */
export class ProviderError extends Error implements Failure {
  readonly reason: string;
  readonly terminal: boolean;
  /** Whether another zone might do better. */
  readonly zonal: boolean;

  constructor(reason: (typeof REASONS)[number], message: string, zonal = reason === "InsufficientResources") {
    super(message);
    this.reason = reason;
    this.terminal = REASONS.indexOf(reason) < 2;
    this.zonal = zonal;
  }
}

export const RESOURCE_KINDS = ["network", "profile", "volume", "balancer"] as const;

/**
 * One owner's view of something that runs instances. Its contract is that of
 * `oakum.provider.v1.ProviderService`, and the provisioner's conformance suite tests it.
 */
export interface Backend {
  /** Also does the slow work that all instances share, or says why none can be started. */
  describe(signal: AbortSignal): Promise<DescribeResponse>;
  /** `interfaces` are a container's, on its host's bridges. */
  start(spec: InstanceSpec, signal: AbortSignal, interfaces?: readonly NetworkInterface[]): Promise<Instance>;
  list(signal: AbortSignal): Promise<Instance[]>;
  stop(machineUid: string, signal: AbortSignal): Promise<void>;
  /** In place of `stop`, where leaving an instance as it is takes a step. */
  keep?(machineUid: string): Promise<void>;
  /** Only for the kinds that `describe` names. */
  readonly resources?: Resources;
}

export interface Resources {
  ensure(resource: ProviderResource, dependencies: readonly string[], signal: AbortSignal): Promise<string>;
  list(kind: string, signal: AbortSignal): Promise<string[]>;
  delete(kind: string, id: string, signal: AbortSignal): Promise<void>;
}

export function instanceIdFor(prefix: string, machineUid: string): string {
  return `${prefix}-${machineUid.replaceAll("-", "").slice(0, 16)}`;
}

/** The first subnet of each space that exists in the instance's zone. */
export function subnetsIn({ subnets, zone }: InstanceSpec): InstanceSubnet[] {
  const there = subnets.filter(({ zones }) => zones.length === 0 || zones.includes(zone));
  return [...groupBy(there, ({ space }) => space).values()].flatMap(([first]) => first ?? []);
}

export function notOurs(what: string): ProviderError {
  return new ProviderError(
    "InvalidConfiguration",
    `${what} exists, and was not made for this Provider; remove or rename it`,
  );
}
