import type { Machine, Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";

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
