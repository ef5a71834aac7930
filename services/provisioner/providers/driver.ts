import type { Failure, Machine, Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";

/** Of these, only the first two cannot be mended by trying again, unless the provider knows better. */
const REASONS = [
  "InvalidConfiguration",
  "UnsupportedChange",
  "InsufficientResources",
  "CreateError",
  "UpdateError",
  "DeleteError",
] as const;

/** Any other error of a provider is a transient CreateError or DeleteError. */
export class ProviderError extends Error implements Failure {
  readonly reason: string;
  readonly terminal: boolean;

  constructor(reason: (typeof REASONS)[number], message: string, terminal = REASONS.indexOf(reason) < 2) {
    super(message);
    this.reason = reason;
    this.terminal = terminal;
  }
}

export type Instance = Readonly<{ id: string; addresses: string[] }>;
export type StartRequest = Readonly<{ machine: Whole<Machine>; provider: Whole<Provider>; joinToken: string }>;

/**
 * One type of provider. It tags each instance with the installation's id and the machine's uid,
 * finds it again by that tag alone, and touches nothing that lacks the tag.
 */
export interface ProviderDriver {
  readonly simulated: boolean;
  /** Does the slow work that all instances share, or says why none can be started. */
  prepare(signal: AbortSignal): Promise<void>;
  /** Called with each Provider of its type, at the start and after each change. */
  follow?(provider: Whole<Provider>): Promise<void>;
  /** An address for a cluster's API, where the provider has them to give. */
  supplyAddress?(infrastructureUid: string): string;
  /** Starts the machine's instance, or returns the one that an earlier call started. */
  ensureInstance(request: StartRequest, signal: AbortSignal): Promise<Instance>;
  /** Resolves once the machine has no instance, also if it never had one. */
  destroyInstance(machineUid: string, signal: AbortSignal): Promise<void>;
  /** Looks after existing instances until the signal aborts. They outlive it. */
  run(signal: AbortSignal): Promise<void>;
}

export function instanceIdFor(prefix: string, machineUid: string): string {
  return `${prefix}-${machineUid.replaceAll("-", "").slice(0, 16)}`;
}
