import type {
  ClusterMember,
  ClusterMembershipSpec,
  Host,
  InfrastructureSpec,
  Machine,
} from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import type { Reason } from "../../../../libs/api/reasons.js";

export type MembershipFacts = Readonly<{
  machines: readonly Whole<Machine>[];
  hostOf(machine: Whole<Machine>): Whole<Host> | undefined;
  infrastructure: InfrastructureSpec | undefined;
  /** The uid of the machine that may run `kubeadm init`. */
  firstMachine: string;
  /** The list as it is stored now. */
  before: ClusterMembershipSpec | undefined;
}>;

/** A machine of the cluster, with its entry in the new list of members. */
export type PlannedMember = Readonly<{
  entry: ClusterMember;
  machine: Whole<Machine>;
  host: Whole<Host> | undefined;
  connected: boolean;
  joined: boolean;
  leaving: boolean;
}>;

/** Why a machine may not join yet. */
export type JoinObstacle = Readonly<{ reason: Reason; message: string }>;
