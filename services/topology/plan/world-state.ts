import { CONNECTED, conditionOf, READY } from "../../../libs/api/conditions.js";
import { ConditionStatus, type Host, type Machine, type Operation } from "../../../libs/api/index.js";
import { type AnyResource, type Entry, type Kind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../libs/api/labels.js";
import { type ClusterContents, emptyCluster, SimulatedCluster } from "../../../libs/simulator/simulated-cluster.js";

/** Builds the contents of a simulated cluster from the newest view that the real cluster's agents have reported. */
function contentsFrom(
  hosts: readonly Whole<Host>[],
  machines: readonly Whole<Machine>[],
  operations: readonly Whole<Operation>[],
): ClusterContents {
  const [view] = hosts
    .flatMap(({ status }) => status.kubernetes?.cluster ?? [])
    .sort((a, b) => Number(b.since) - Number(a.since));
  if (view === undefined) return emptyCluster();
  const nodes = view.nodes.map(({ name, version: kubelet, runtime, conditions }) => {
    const isServer = view.members.some((member) => member.name === name);
    const apiServer = isServer
      ? machines.find(({ metadata }) => metadata.name === name)?.status.version || kubelet
      : undefined;
    const ready = conditions.find(({ type }) => type === READY);
    return [
      name,
      {
        kubelet,
        apiServer,
        runtime,
        cordoned: false,
        up: ready?.status === ConditionStatus.TRUE,
        sinceMs: Number(ready?.since ?? 0),
      },
    ];
  });
  const members = view.members.map(({ name, peerUrl, learner }) => ({ name, peerUrl, learner }));
  return {
    version: view.version,
    members,
    nodes: Object.fromEntries(nodes),
    invited: operations.flatMap(({ spec }) => spec.node?.node ?? []),
  };
}

/** The resources of one project in memory, with a clock and a simulated Kubernetes for each cluster. */
export class WorldState {
  nowMs: number;
  /** The machines that are switched off. */
  readonly dead = new Set<string>();
  /** What the simulated Kubernetes has refused. */
  readonly refusals: string[] = [];
  readonly #tables = new Map<string, Map<string, AnyResource>>();
  readonly #clusters = new Map<string, SimulatedCluster>();

  constructor(entries: Iterable<Entry>, nowMs: number) {
    this.nowMs = nowMs;
    for (const { kind, resource } of entries) this.put(kind, resource);
    for (const host of this.all(kinds.host))
      if (conditionOf(host, CONNECTED)?.status === ConditionStatus.FALSE) this.dead.add(host.metadata.name);
  }

  /** Returns the resources of one kind, by name. Changes to the map change the World. */
  table<T extends AnyResource>(kind: Kind<T>): Map<string, T> {
    const table = this.#tables.get(kind.name) ?? new Map<string, AnyResource>();
    this.#tables.set(kind.name, table);
    return table as Map<string, T>;
  }

  put(kind: Kind, resource: AnyResource): void {
    this.table(kind).set(resource.metadata.name, resource);
  }

  all<T extends AnyResource>(kind: Kind<T>, cluster?: string): T[] {
    const all = [...this.table(kind).values()];
    return cluster === undefined ? all : all.filter(({ metadata }) => metadata.labels[CLUSTER_LABEL] === cluster);
  }

  /** Returns a cluster's simulated Kubernetes, which is built on first use. */
  kubernetes(name: string): SimulatedCluster {
    const known = this.#clusters.get(name);
    if (known) return known;

    // The hosts of a cluster that is being adopted have no label yet, and are known by the hash of their CA.
    const adopt = this.table(kinds.cluster).get(name)?.spec.adopt;
    const isNode = ({ metadata, status }: Whole<Host>): boolean =>
      metadata.labels[CLUSTER_LABEL] === name || (Boolean(adopt) && status.kubernetes?.caHash === adopt);
    const hosts = this.all(kinds.host).filter(isNode);
    const contents = contentsFrom(hosts, this.all(kinds.machine, name), this.all(kinds.operation, name));
    const cluster = new SimulatedCluster(contents);
    this.#clusters.set(name, cluster);
    return cluster;
  }
}
