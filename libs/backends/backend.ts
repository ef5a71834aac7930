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

/** Trying again cannot help with these failures. */
const TERMINAL_REASONS = [
  "InvalidConfiguration",
  "UnsupportedChange",
  "StartInterrupted",
] as const satisfies readonly Reason[];

type ProviderReason =
  | (typeof TERMINAL_REASONS)[number]
  | Extract<
      Reason,
      "InsufficientResources" | "Unreachable" | "EarlierCallRunning" | "CreateError" | "UpdateError" | "DeleteError"
    >;

/**
 * A backend's failure, with what the provisioner needs in order to decide on a retry. Any other error that a backend
 * throws counts as a CreateError or a DeleteError that may be the zone's fault.
 */
export class ProviderError extends Error implements Failure {
  readonly reason: string;
  readonly terminal: boolean;
  /** Whether another zone might do better. */
  readonly zonal: boolean;

  constructor(reason: ProviderReason, message: string, zonal = reason === "InsufficientResources") {
    super(message);
    this.reason = reason;
    this.terminal = TERMINAL_REASONS.some((terminal) => terminal === reason);
    this.zonal = zonal;
  }
}

export const RESOURCE_KINDS = ["network", "profile", "volume", "balancer"] as const;

/**
 * One owner's view of something that runs instances. Its contract is that of
 * `oakum.provider.v1.ProviderService`, and the provisioner's conformance suite tests it.
 */
export interface Backend {
  /**
   * Says what the backend offers, and rejects if it can start no instance. It also does any slow work that all
   * instances share.
   */
  describe(signal: AbortSignal): Promise<DescribeResponse>;
  /**
   * Starts a machine's instance, or returns the one that an earlier call started. `interfaces` are a container's, on
   * its host's bridges.
   */
  start(spec: InstanceSpec, signal: AbortSignal, interfaces?: readonly NetworkInterface[]): Promise<Instance>;
  /** Resolves to the owner's instances, running or not. */
  list(signal: AbortSignal): Promise<Instance[]>;
  /** Destroys a machine's instance. It succeeds if there is none. */
  stop(machineUid: string, signal: AbortSignal): Promise<void>;
  /**
   * Is called instead of `stop` if the instance is to be left as it is. Only a backend of existing hosts has to do
   * anything for that.
   */
  keep?(machineUid: string): Promise<void>;
  /**
   * Resolves to what a machine's instance has last written to its console, or to an empty string. It tells why an
   * instance does not enrol.
   */
  readConsole?(machineUid: string, signal: AbortSignal): Promise<string>;
  /** The backend's other resources. It is asked only about the kinds that `describe` names. */
  readonly resources?: Resources;
}

/** One owner's networks, profiles, volumes and balancers at a provider. */
export interface Resources {
  /**
   * Makes or repairs a resource. Resolves to a balancer's address, or to the provider's own name for any other kind.
   */
  ensure(resource: ProviderResource, dependencies: readonly string[], signal: AbortSignal): Promise<string>;
  list(kind: string, signal: AbortSignal): Promise<string[]>;
  delete(kind: string, id: string, signal: AbortSignal): Promise<void>;
}

/** Returns an id that follows from the machine's uid, so that a repeated start finds the same instance. */
export function instanceIdFor(prefix: string, machineUid: string): string {
  return `${prefix}-${machineUid.replaceAll("-", "").slice(0, 16)}`;
}

/** Returns, for each of the instance's spaces, the first subnet that exists in its zone. */
export function subnetsIn({ subnets, zone }: InstanceSpec): InstanceSubnet[] {
  const inZone = subnets.filter(({ zones }) => zones.length === 0 || zones.includes(zone));
  return [...groupBy(inZone, ({ space }) => space).values()].flatMap(([first]) => first ?? []);
}

/** Returns the error for something that has the name that oakum would use, but not the owner's tag. */
export function notOurs(what: string): ProviderError {
  return new ProviderError(
    "InvalidConfiguration",
    `${what} exists, and was not made for this Provider; remove or rename it`,
  );
}
