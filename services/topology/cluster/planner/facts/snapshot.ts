import type {
  Cluster,
  ClusterClassSpec,
  ClusterInfrastructure,
  ClusterMembership,
  DisruptionBudget,
  Host,
  Machine,
  MachineSet,
  Operation,
} from "../../../../../libs/api/index.js";
import type { Entry, Group, Kind, Whole } from "../../../../../libs/api/kinds.js";
import type { HookQuestion, HookReply } from "./hook-replies.js";

/**
 * One cluster and all its parts at one moment. The functions look up what would be too costly to copy for every plan,
 * such as the hosts of the whole project. They only read.
 */
export type ClusterSnapshot = Readonly<{
  cluster: Whole<Cluster>;
  classRevision: number;
  classSpec: ClusterClassSpec;
  infrastructure: Whole<ClusterInfrastructure> | undefined;
  /** It is empty until the hub has stored one. */
  membership: Whole<ClusterMembership>;
  budget: Whole<DisruptionBudget> | undefined;
  groups: readonly Entry<Group>[];
  sets: readonly Whole<MachineSet>[];
  machines: readonly Whole<Machine>[];
  hosts: readonly Whole<Host>[];
  operations: readonly Whole<Operation>[];
  /** Why another service has refused what the last plan asked of it, if it has. */
  serviceFailure: string | undefined;

  /** Returns undefined until the hook has been called and has answered. */
  hookReplyTo(question: HookQuestion): HookReply | undefined;
  /** Whether any resource of this kind in the project has the name. */
  isNameTaken(kind: Kind, name: string): boolean;
  usesExistingHosts(name: string): boolean;
  /** Returns zero for a Secret that is missing. */
  secretGeneration(name: string): number;
  /** Returns the output of an operation that has ended. */
  outputOf(operation: Whole<Operation>): string;
  /** The project's hosts that belong to no machine. */
  unusedHosts(): readonly Whole<Host>[];
}>;
