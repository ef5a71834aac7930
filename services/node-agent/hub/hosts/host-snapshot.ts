// All that the hub knows of one host at one moment.

import type {
  AgentBuild,
  Cluster,
  ClusterInfrastructure,
  ClusterMembership,
  DisruptionBudget,
  DoneChange,
  Host,
  HostLoan,
  HostProfile,
  Machine,
  ProjectSpec,
  Report,
  Secret,
} from "../../../../libs/api/index.js";
import { kinds, type Whole } from "../../../../libs/api/kinds.js";
import type { PublishedFleet } from "../assignment/peers.js";

/** The state of the connection to the host's agent. */
export type AgentLink = Readonly<{
  isConnected: boolean;
  /** The last report on this connection. */
  report: Report | undefined;
  /**
   * How much longer the agent may be absent before it is reported silent. It is zero or less once that time is over.
   */
  graceLeftMs: number;
  /** The changes that the agent has reported, and that are not in the events yet. */
  unrecordedChanges: readonly DoneChange[];
  /** A warning, while another machine is trying to use this host's identity. */
  refusedCopy: string | undefined;
}>;

/** The functions look up what would be too costly to copy for every host. They only read. */
export type HostSnapshot = Readonly<{
  stored: Whole<Host>;
  /** The stored host with the labels and profiles of its machine, if it has one. */
  host: Whole<Host>;
  machine: Whole<Machine> | undefined;
  /** The record that the host, which existed before, is lent to its machine. */
  loan: Whole<HostLoan> | undefined;
  /** The machines that run as containers on the host. */
  containers: readonly Whole<Machine>[];
  /** The profiles that apply to the host. */
  profiles: readonly Whole<HostProfile>[];
  profilesOfProject: readonly Whole<HostProfile>[];
  project: ProjectSpec | undefined;
  cluster: Whole<Cluster> | undefined;
  infrastructure: Whole<ClusterInfrastructure> | undefined;
  membership: Whole<ClusterMembership> | undefined;
  /** The budget that permits its changes, and the one that permits the upgrade of its agent. */
  budget: Whole<DisruptionBudget> | undefined;
  agentBudget: Whole<DisruptionBudget> | undefined;
  /** The build of the agent that the project asks for. Undefined if it asks for none, or the hub does not have it. */
  agentBuild: AgentBuild | undefined;
  link: AgentLink;

  secretNamed(name: string): Whole<Secret> | undefined;
  hostsOfProject(): readonly Whole<Host>[];
  /** Returns the machine behind any host of the project. */
  machineOf(host: Whole<Host>): Whole<Machine> | undefined;
  /** The fleet from which peers are chosen. It can be some seconds old. Undefined stands for the present one. */
  publishedFleet: PublishedFleet | undefined;
  /** The hosts that have one of the keys that `hardwareIdKeys` gives. */
  hostsWithId(key: string): Whole<Host>[];
}>;

/** The generation of each Secret that the profiles use, by its name. */
export function secretGenerations(
  profiles: readonly Whole<HostProfile>[],
  secretNamed: HostSnapshot["secretNamed"],
): Record<string, number> {
  const names = profiles.flatMap((profile) => kinds.hostProfile.uses(profile).map(({ name }) => name));
  const secrets = names.flatMap((name) => secretNamed(name) ?? []);
  return Object.fromEntries(secrets.map(({ metadata }) => [metadata.name, metadata.generation]));
}
