import type { HostProfileSpec, HubServiceService, NodeOperation } from "../../../../libs/api/index.js";
import type { Stub } from "../../../../libs/rpc/client.js";
import type { StateFolder } from "../state-folder.js";
import type { HostSystem } from "../system/host-system.js";
import type { NodePlaces } from "./clients/places.js";

/** Everything that a step works with. */
export type StepContext = Readonly<{
  places: NodePlaces;
  system: HostSystem;
  folder: StateFolder;
  /** What the host's profiles declare. */
  state: HostProfileSpec;
  operation: NodeOperation;
  /** The output of the operation that this one follows. */
  input: string;
  /** The proxy variables of the host's assignment. */
  proxyEnvironment: Readonly<Record<string, string>>;
  /** How long a drain waits for volumes to detach. */
  volumesWithinMs: number;
  signal: AbortSignal;
  withHub: WithHub;
}>;

/** Carries out one NodeAction, and resolves to its output, if any. A step may be interrupted anywhere and run again. */
export type NodeStep = (context: StepContext) => Promise<unknown>;

/** Runs `work` with a client of the hub. */
export type WithHub = <T>(work: (hub: Stub<typeof HubServiceService>) => Promise<T>) => Promise<T>;
