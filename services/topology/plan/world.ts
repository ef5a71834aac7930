import { randomUUID } from "node:crypto";
import { CONNECTED, conditionOf, READY, withConditions } from "../../../libs/api/conditions.js";
import { ConditionStatus, type Host, type Machine, type Operation } from "../../../libs/api/index.js";
import {
  type AnyResource,
  type Entry,
  type Kind,
  kinds,
  MEMBER_FINALIZER,
  type Whole,
} from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../libs/api/labels.js";
import { type ClusterContents, emptyCluster, SimulatedCluster } from "../../../libs/kubernetes/simulated-cluster.js";
import { isUnused } from "../../../libs/machines/spare-hosts.js";
import { HOOK_AGREES } from "../cluster/planner/facts/hook-replies.js";
import type { ClusterSnapshot } from "../cluster/planner/facts/snapshot.js";
import type { ClusterPlan, Requests } from "../cluster/planner/plan-cluster.js";
import { type ProjectReader, readSnapshot } from "../cluster/snapshot-source.js";
import { StandIns } from "./stand-ins.js";
import { SUPPOSED } from "./supposed.js";
import { supposedInfrastructure, supposedMembership } from "./supposed-network.js";

/** What a stored cluster's own agents say of it, as a simulated one. */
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

/**
 * One project in memory, with stand-ins for the provisioner, the hub and the agents. `plan` runs the
 * real planner on it to the end, and tests do so with events in any order and with faults.
 */
export class World {
  nowMs: number;
  /** The machines that are switched off. */
  readonly dead = new Set<string>();
  /** What the simulated Kubernetes has refused. */
  readonly refusals: string[] = [];
  readonly #shelves = new Map<string, Map<string, AnyResource>>();
  readonly #clusters = new Map<string, SimulatedCluster>();
  readonly #standIns = new StandIns(this);

  constructor(entries: Iterable<Entry>, nowMs: number) {
    this.nowMs = nowMs;
    for (const { kind, resource } of entries) this.put(kind, resource);
    for (const host of this.all(kinds.host))
      if (conditionOf(host, CONNECTED)?.status === ConditionStatus.FALSE) this.dead.add(host.metadata.name);
  }

  shelf<T extends AnyResource>(kind: Kind<T>): Map<string, T> {
    const shelf = this.#shelves.get(kind.name) ?? new Map<string, AnyResource>();
    this.#shelves.set(kind.name, shelf);
    return shelf as Map<string, T>;
  }

  put(kind: Kind, resource: AnyResource): void {
    this.shelf(kind).set(resource.metadata.name, resource);
  }

  all<T extends AnyResource>(kind: Kind<T>, cluster?: string): T[] {
    const all = [...this.shelf(kind).values()];
    return cluster === undefined ? all : all.filter(({ metadata }) => metadata.labels[CLUSTER_LABEL] === cluster);
  }

  kubernetes(name: string): SimulatedCluster {
    const known = this.#clusters.get(name);
    const { adopt } = this.shelf(kinds.cluster).get(name)?.spec ?? {};
    const isNode = ({ metadata, status }: Whole<Host>): boolean =>
      metadata.labels[CLUSTER_LABEL] === name || (Boolean(adopt) && status.kubernetes?.caHash === adopt);
    const cluster =
      known ??
      new SimulatedCluster(
        contentsFrom(
          this.all(kinds.host).filter(isNode),
          this.all(kinds.machine, name),
          this.all(kinds.operation, name),
        ),
      );
    this.#clusters.set(name, cluster);
    return cluster;
  }

  /** A cluster as it is stored, with hooks that agree. */
  storedSnapshotOf(name: string): ClusterSnapshot | undefined {
    const project: ProjectReader = {
      get: (kind, wanted) => this.shelf(kind).get(wanted),
      partsOf: (kind, cluster) => this.all(kind, cluster),
      unusedHosts: () => this.all(kinds.host).filter(isUnused),
    };
    return readSnapshot(project, name, {
      serviceFailure: undefined,
      hookReplyTo: () => HOOK_AGREES,
      outputOf: () => "",
    });
  }

  /** A cluster with the records that the other controllers would have written for it by now. */
  snapshotOf(name: string): ClusterSnapshot | undefined {
    const stored = this.storedSnapshotOf(name);
    if (stored === undefined) return undefined;
    const { project } = stored.cluster.metadata;
    return {
      ...stored,
      budget: stored.budget ?? kinds.disruptionBudget.complete({ metadata: { name, project } }),
      infrastructure: supposedInfrastructure(stored),
      membership: supposedMembership(stored, new Date(this.nowMs)),
    };
  }

  /** `placed` are the plan's new machines with their zones. Returns whether anything has changed. */
  carryOut({ writes, requests }: ClusterPlan, placed: readonly Whole<Machine>[]): boolean {
    for (const { op, kind, resource } of writes) {
      if (op === "remove") this.shelf(kind).delete(resource.metadata.name);
      else if (op !== "keep") this.put(kind, resource);
    }
    if (requests) this.#answer({ ...requests, createMachines: placed });
    return requests !== undefined || writes.some(({ op }) => op !== "keep");
  }

  /** Stores what the provisioner and the hub would store for these requests. */
  #answer(requests: Requests): void {
    const now = new Date(this.nowMs);
    const asStored = <T extends AnyResource>(resource: T, finalizers: string[] = []): T => ({
      ...resource,
      metadata: { ...resource.metadata, uid: randomUUID(), generation: 1, createdAt: now, finalizers },
    });
    const { infrastructure } = requests;
    if (infrastructure) {
      const conditions = withConditions([], { [READY]: SUPPOSED }, now);
      const { endpoint } = infrastructure.spec;
      const status = { ...infrastructure.status, conditions, observedGeneration: 1, endpoint };
      this.put(kinds.clusterInfrastructure, asStored({ ...infrastructure, status }));
    }
    for (const machine of requests.createMachines) this.put(kinds.machine, asStored(machine, [MEMBER_FINALIZER]));
    for (const machine of requests.updateMachines) this.put(kinds.machine, machine);
    for (const machine of requests.destroyMachines) {
      this.put(kinds.machine, { ...machine, metadata: { ...machine.metadata, finalizers: [], deletingSince: now } });
    }
    for (const { metadata } of requests.removeOperations) this.shelf(kinds.operation).delete(metadata.name);
    for (const operation of requests.startOperations) this.put(kinds.operation, asStored(operation));
  }

  events(cluster: string): (() => boolean)[] {
    return this.#standIns.events(cluster);
  }
}
