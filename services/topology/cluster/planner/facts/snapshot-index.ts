import type {
  ClusterView,
  Host,
  InfrastructureSpec,
  Machine,
  MemberNode,
  Newcomer,
  NodeStatus,
  Operation,
} from "../../../../../libs/api/index.js";
import type { Whole } from "../../../../../libs/api/kinds.js";
import { groupOf } from "../../../../../libs/api/labels.js";
import { groupBy, sortedByName } from "../../../../../libs/base/order.js";
import { effectiveSpec } from "../../../../../libs/model/kubernetes/endpoint.js";
import { latestView, viewFrom } from "../../../../../libs/model/kubernetes/view.js";
import { machineUidOf } from "../../../../../libs/model/machine/records.js";
import type { ClusterSnapshot } from "./snapshot.js";

/** A snapshot with its lists as maps, so that observing a machine costs the same in a cluster of any size. */
export type SnapshotIndex = Readonly<{
  snapshot: ClusterSnapshot;
  nowMs: number;
  isKubernetes: boolean;
  view: ClusterView | undefined;
  infrastructure: InfrastructureSpec | undefined;
  /** The names of the machines that the ingresses send connections to. */
  serving: ReadonlySet<string>;
  machinesByGroup: ReadonlyMap<string, readonly Whole<Machine>[]>;
  nodeByName: ReadonlyMap<string, NodeStatus>;
  /** One map for each agent of the control plane that can see the cluster. */
  reportedNodesByName: readonly ReadonlyMap<string, NodeStatus>[];
  operationsByNode: ReadonlyMap<string, readonly Whole<Operation>[]>;
  hostByMachineUid: ReadonlyMap<string | undefined, Whole<Host>>;
  memberNodeByMachineUid: ReadonlyMap<string, MemberNode>;
  newcomerByMachineUid: ReadonlyMap<string, Newcomer>;
}>;

function nodesByName(view: ClusterView | undefined): Map<string, NodeStatus> {
  return new Map(view?.nodes.map((node) => [node.name, node]));
}

export function indexSnapshot(snapshot: ClusterSnapshot, nowMs: number): SnapshotIndex {
  const { hosts, machines, membership, operations, infrastructure } = snapshot;
  const view = latestView(hosts);
  const memberNodes = membership.spec.members.flatMap(({ node }) => node ?? []);
  return {
    snapshot,
    nowMs,
    isKubernetes: snapshot.classSpec.controlPlane !== undefined,
    view,
    infrastructure: effectiveSpec(infrastructure),
    serving: new Set(infrastructure?.status.serving),
    machinesByGroup: groupBy(sortedByName(machines), groupOf),
    nodeByName: nodesByName(view),
    reportedNodesByName: hosts.flatMap((host) => viewFrom(host) ?? []).map(nodesByName),
    operationsByNode: groupBy(operations, ({ spec }) => spec.node?.node ?? ""),
    hostByMachineUid: new Map(hosts.map((host) => [machineUidOf(host), host])),
    memberNodeByMachineUid: new Map(memberNodes.map((node) => [node.machineUid, node])),
    newcomerByMachineUid: new Map(membership.status.newcomers.map((newcomer) => [newcomer.machineUid, newcomer])),
  };
}
