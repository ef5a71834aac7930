import type { Provider, ProviderSpec, SecretKey } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kind.js";
import type { Backend } from "../../../libs/backends/backend.js";
import type { Endpoint } from "../../../libs/rpc/endpoint.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import type { SimulatedSurroundings } from "../../../libs/simulator/shared-cluster.js";
import type { Logger } from "../../../libs/telemetry/log.js";

/** What a driver needs in order to work for one Provider. */
export type ProviderAccess = Readonly<{
  provider: Whole<Provider>;
  /** The tag on everything that is made for the Provider. A backend touches nothing that lacks this tag. */
  owner: string;
  /** Reads an entry of a Secret in the Provider's project. */
  readSecret(key: SecretKey): Promise<string>;
}>;

/** The provisioner's side of one type of provider. A single driver serves all Providers of its type. */
export interface ProviderDriver {
  /** This is true if its instances download the agent's package from the hub at their first boot. */
  readonly downloadsAgent: boolean;
  /** How long the backend's `describe` may take, where the default of 30 s is too short. */
  readonly describeTimeoutMs?: number;
  /** Returns the backend of one Provider. It is called for each piece of work, so it must be cheap. */
  open(access: ProviderAccess): Promise<Backend>;
  /** Whether the Provider's hosts are on other machines, from which a hub on a loopback address cannot be reached. */
  hasRemoteHosts(spec: ProviderSpec): boolean;
  /** Is called with each Provider of this type when the provisioner starts, and after each change. */
  applySettings?(provider: Whole<Provider>): Promise<void>;
  /** Returns an address for a cluster's API, if this type of provider has addresses to give out. */
  supplyAddress?(infrastructureUid: string): string | Promise<string>;
  /**
   * Frees the addresses of all infrastructures but the listed ones. The driver asks for the list only when it is ready
   * to free them, so that the list is not out of date.
   */
  keepOnlyAddresses?(infrastructureUids: () => string[]): Promise<void>;
  /**
   * Removes what the backend has made for all of a Provider's machines. It is the last step in the deletion of that
   * Provider.
   */
  cleanUp?(access: ProviderAccess, signal: AbortSignal): Promise<void>;
  /** Looks after existing instances until the signal aborts. The instances outlive this call. */
  run?(signal: AbortSignal): Promise<void>;
}

/** What a driver is made from. */
export type DriverContext = ServiceContext &
  Readonly<{ findHub(): Promise<Endpoint>; runSimulatedAgent: RunSimulatedAgent }>;

export type SimulatedAgent = Readonly<{
  stateDir: string;
  hostname: string;
  joinToken: string;
  findHub: () => Promise<Endpoint>;
  surroundings: SimulatedSurroundings;
  log: Logger;
}>;

/** Runs the agent of a simulated instance inside this process, until the signal aborts. */
export type RunSimulatedAgent = (agent: SimulatedAgent, signal: AbortSignal) => Promise<void>;

/**
 * Returns the owner tag of a Provider, or of a Project for its containers. The tag holds the uid, so that neither a
 * similar name nor a later resource of the same name can claim anything.
 */
export function ownerOf(installationId: string, { metadata }: Readonly<{ metadata: { uid: string } }>): string {
  return `${installationId}/${metadata.uid}`;
}
