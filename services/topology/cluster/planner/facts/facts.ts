// What the planner knows of a cluster. `observe` works it out from a snapshot, and nothing changes it afterwards.
import type {
  Claim,
  Cluster,
  ClusterInfrastructure,
  ClusterView,
  EtcdMember,
  Host,
  Machine,
  MachineSet,
  Newcomer,
  NodeAction,
  NodeStatus,
  Operation,
  Reference,
} from "../../../../../libs/api/index.js";
import type { Group, Kind, Whole } from "../../../../../libs/api/kinds.js";
import type { Blueprint, GroupSettings, WantedGroup } from "../../../../../libs/model/cluster/blueprint.js";
import type { ClaimPurpose } from "../../../../../libs/model/disruption/claims.js";
import type { ClusterSnapshot } from "./snapshot.js";

/**
 * The order in which machines leave a shrinking group. An `unsure` machine is unavailable, with nothing known to be
 * wrong.
 */
export const DELETION_RANKS = ["deleting", "marked", "unhealthy", "unsure", "fine", "held"] as const;
export type DeletionRank = (typeof DELETION_RANKS)[number];

/** One machine of the cluster, with its host, its Node and its member of etcd. */
export type Member = Readonly<{
  name: string;
  uid: string;
  reference: Reference;
  group: string;
  zone: string;
  createdAt: Date | undefined;

  machine: Whole<Machine>;
  host: Whole<Host> | undefined;
  node: NodeStatus | undefined;
  /** Its Node as each agent of the control plane last saw it. `node` is from the latest of those reports. */
  nodeReports: readonly (NodeStatus | undefined)[];
  etcd: EtcdMember | undefined;
  /** Before it joins, this says whether the other hosts have let it in yet. */
  newcomer: Newcomer | undefined;
  /** The operations that are about it and have not ended. */
  runningActions: readonly NodeAction[];
  /** The operations that are about it and have ended, whether or not they succeeded. */
  endedActions: readonly NodeAction[];

  /** The stored claim that has taken it out of service. */
  claim: Claim | undefined;
  /** It is set whenever `claim` is. */
  claimedFor: ClaimPurpose | undefined;

  /** The addresses of its Node, one for each family. */
  addresses: readonly string[];
  /** The first of those, or empty while it has none. */
  address: string;
  /** The address of its member of etcd. It is empty for a worker. */
  peerUrl: string;
  /** The version that it runs, or before it has joined, the one that it will run. */
  version: string;

  standing: DeletionRank;
  /** Its agent has a connection to the hub. */
  isConnected: boolean;
  isHeld: boolean;
  /** Its host may take disruptive steps now. */
  hasPermit: boolean;
  /** kubeadm has finished on it, even if its Node has not been seen yet. */
  hasJoined: boolean;
  /** Its Node has been seen at some time. */
  hasBeenNode: boolean;
  isNodeReady: boolean;
  /** It has been Ready at some time. */
  hasServed: boolean;
  /** It has been deleted, or is claimed for removal. */
  isLeaving: boolean;
  /** It serves, and can stand in for another machine. */
  isAvailable: boolean;
  /** It has served and does not now, so it counts against the disruption budget. */
  isDisrupted: boolean;
}>;

/** The control plane, a deployment or a pool. */
export type GroupFacts = Readonly<{
  name: string;
  kind: Kind<Group>;
  isControlPlane: boolean;
  /** Whether it borrows hosts that users have. */
  usesExistingHosts: boolean;
  /** This is undefined for a group that has been taken out of the cluster's spec. */
  wanted: WantedGroup | undefined;
  settings: GroupSettings;
  replicas: number;
  /** The stored ControlPlane, MachineDeployment or MachinePool. A new group has none yet. */
  record: Group | undefined;
  reference: Reference | undefined;
  /** The set whose template is the record's. */
  currentSet: Whole<MachineSet> | undefined;
  sets: readonly Whole<MachineSet>[];
  /** Sorted by name. */
  members: readonly Member[];
  /** The machines that must be replaced to get the record's template and version. */
  outdated: ReadonlySet<Member>;
  /** Whether a machine that goes has volumes that its successor takes over. */
  handsOverVolumes: boolean;
}>;

export type Facts = Readonly<{
  snapshot: ClusterSnapshot;
  nowMs: number;
  cluster: Whole<Cluster>;
  reference: Reference;
  blueprint: Blueprint;
  infrastructure: Whole<ClusterInfrastructure> | undefined;

  isKubernetes: boolean;
  /** What Kubernetes reports about itself. It is undefined while no agent of the control plane can see the cluster. */
  view: ClusterView | undefined;
  initializedAt: Date | undefined;
  /**
   * The version of kubeadm that last set up the control plane, or is about to. It is undefined while that is not known.
   */
  kubeadmVersion: string | undefined;

  /** The control plane comes first. A plain cluster has none. */
  groups: readonly GroupFacts[];
  controlPlane: GroupFacts | undefined;
  members: readonly Member[];
  memberNamed: ReadonlyMap<string, Member>;
  operationNamed: ReadonlyMap<string, Whole<Operation>>;
}>;

export function isRunningAny({ runningActions }: Member, actions: readonly NodeAction[]): boolean {
  return runningActions.some((action) => actions.includes(action));
}

export function isBeingRemoved({ claimedFor }: Member): boolean {
  return claimedFor?.kind === "remove";
}

export function isBeingUpgraded({ claimedFor }: Member): boolean {
  return claimedFor?.kind === "upgrade";
}

/** Returns the version that a machine will run after its claim, or undefined if it has no claim or is being removed. */
export function claimedVersionOf({ claimedFor }: Member): string | undefined {
  return claimedFor?.kind === "remove" ? undefined : claimedFor?.version;
}

export function namesOf(members: readonly Member[]): string[] {
  return members.map(({ name }) => name);
}

export function referencesTo(members: readonly Member[]): Reference[] {
  return members.map(({ reference }) => reference);
}
