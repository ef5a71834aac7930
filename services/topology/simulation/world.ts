import { randomUUID } from "node:crypto";
import {
  AVAILABLE,
  CONNECTED,
  conditionOf,
  fails,
  holds,
  isReady,
  MEMBER,
  machineReadiness,
  READY,
  unknown,
  withConditions,
} from "../../../libs/api/conditions.js";
import { ConditionStatus, type Host, KubernetesStatus, type Machine, type Operation } from "../../../libs/api/index.js";
import {
  type AnyResource,
  classRevisionName,
  type Entry,
  groupKinds,
  hostLoanKind,
  type Kind,
  kinds,
  MEMBER_FINALIZER,
  referenceTo,
  type Whole,
} from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../libs/api/labels.js";
import { digestOf } from "../../../libs/base/digest.js";
import { messageOf } from "../../../libs/base/errors.js";
import { wantedRevision } from "../../../libs/blueprint/blueprint.js";
import { type ClusterContents, emptyCluster, SimulatedCluster } from "../../../libs/kubernetes/simulated-cluster.js";
import { bind } from "../../../libs/machines/binding.js";
import { isUnused, STATIC } from "../../../libs/machines/spare-hosts.js";
import { update } from "../../../libs/store/writes.js";
import type { ClusterState } from "../observe.js";
import type { Pass } from "../pass.js";

const UP = holds("Supposed");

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
  const nodes = view.nodes.map(({ name, version: kubelet, conditions }) => {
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
  #addresses = 0;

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

  stateOf(name: string): ClusterState | undefined {
    const cluster = this.shelf(kinds.cluster).get(name);
    const revision =
      cluster &&
      wantedRevision(cluster, this.shelf(kinds.clusterClass).get(cluster.spec.class)?.metadata.generation ?? 0);
    const pattern =
      cluster && this.shelf(kinds.clusterClassRevision).get(classRevisionName(cluster.spec.class, revision ?? 0))?.spec;
    if (!cluster || !revision || !pattern) return undefined;
    const budget =
      this.shelf(kinds.disruptionBudget).get(name) ??
      kinds.disruptionBudget.complete({ metadata: { name, project: cluster.metadata.project } });
    const stored = this.shelf(kinds.clusterInfrastructure).get(name);
    // Ingresses are taken to follow at once.
    const all = stored?.spec.ingresses.length ? this.all(kinds.machine, name).map(({ metadata }) => metadata.name) : [];
    const infrastructure = stored && {
      ...stored,
      status: { ...stored.status, ingresses: [], serving: all, withdrawn: all },
    };
    return {
      ...{ cluster, revision, pattern, budget, infrastructure },
      isStatic: (provider) => this.shelf(kinds.provider).get(provider)?.spec.type === STATIC,
      secretGeneration: (secret) => this.shelf(kinds.secret).get(secret)?.metadata.generation ?? 0,
      unusedHosts: () => this.all(kinds.host).filter(isUnused),
      ...{
        sets: this.all(kinds.machineSet, name),
        machines: this.all(kinds.machine, name),
        hosts: this.all(kinds.host, name),
      },
      operations: this.all(kinds.operation, name),
      groups: groupKinds.flatMap((kind) => this.all(kind, name).map((resource) => ({ kind, resource }))),
      isTaken: (kind, taken) => this.shelf(kind).has(taken),
    };
  }

  /** `placed` are the pass's new machines with their zones. Returns whether anything changed. */
  carryOut(pass: Pass, placed: readonly Whole<Machine>[] = pass.create): boolean {
    const now = new Date(this.nowMs);
    const born = <T extends AnyResource>(resource: T): T => ({
      ...resource,
      metadata: { ...resource.metadata, uid: randomUUID(), generation: 1, createdAt: now },
    });
    for (const { op, kind, resource } of pass.writes) {
      if (op === "remove") this.shelf(kind).delete(resource.metadata.name);
      else if (op !== "keep") this.put(kind, resource);
    }
    if (pass.infrastructure) {
      const status = {
        ...pass.infrastructure.status,
        conditions: withConditions([], { [READY]: UP }, now),
        observedGeneration: 1,
        endpoint: pass.infrastructure.spec.endpoint,
      };
      this.put(kinds.clusterInfrastructure, born({ ...pass.infrastructure, status }));
    }
    for (const machine of placed)
      this.put(kinds.machine, born({ ...machine, metadata: { ...machine.metadata, finalizers: [MEMBER_FINALIZER] } }));
    for (const machine of pass.update) this.put(kinds.machine, machine);
    for (const machine of pass.destroy)
      this.put(kinds.machine, { ...machine, metadata: { ...machine.metadata, finalizers: [], deletingSince: now } });
    for (const operation of pass.operations.remove) this.shelf(kinds.operation).delete(operation.metadata.name);
    for (const operation of pass.operations.start) this.put(kinds.operation, born(operation));
    return pass.asksOthers || pass.writes.some(({ op }) => op !== "keep");
  }

  /** Everything that the others could do next for a cluster. Each returns whether it changed anything. */
  events(cluster: string): (() => boolean)[] {
    const operations = this.all(kinds.operation, cluster).filter(({ status }) => !status.finishedAt);
    return [
      ...operations.map(
        ({ metadata }) =>
          () =>
            this.#run(metadata.name, cluster),
      ),
      ...this.all(kinds.machine, cluster).flatMap(({ metadata: { name } }) => [
        () => this.#report(name, cluster),
        () => this.#provision(name, cluster),
      ]),
    ];
  }

  #change<T extends AnyResource>(kind: Kind<T>, resource: T, change: Partial<T>): boolean {
    const write = update(kind, resource, change);
    this.put(kind, write.resource);
    return write.op !== "keep";
  }

  #provision(name: string, cluster: string): boolean {
    const machine = this.shelf(kinds.machine).get(name);
    if (machine === undefined) return false;
    const now = new Date(this.nowMs);
    if (machine.metadata.deletingSince && !machine.metadata.finalizers.includes(MEMBER_FINALIZER)) {
      this.kubernetes(cluster).note(name, { up: false }, this.nowMs);
      const host = this.shelf(kinds.host).get(name);
      if (host && !host.metadata.owner)
        this.put(
          kinds.host,
          bind({ ...host, status: { ...host.status, kubernetes: undefined } }, undefined, undefined),
        );
      else this.shelf(kinds.host).delete(name);
      return this.shelf(kinds.machine).delete(name);
    }
    const host = this.shelf(kinds.host).get(name);
    const ready = machineReadiness(
      (host && conditionOf(host, READY)) ?? fails("Starting", ""),
      conditionOf(machine, MEMBER),
      machine.spec.versions !== undefined,
    );
    const status = {
      ...machine.status,
      conditions: withConditions(machine.status.conditions, { [READY]: ready }, now),
    };
    if (status.instanceId === "") {
      const addresses = host?.status.facts?.addresses ?? [`2001:db8:1::${(++this.#addresses).toString(16)}`];
      Object.assign(status, { instanceId: name, addresses });
    }
    status.simulated ||= this.shelf(kinds.provider).get(machine.spec.provider)?.spec.type === "simulated";
    if (isReady({ ...machine, status })) status.firstReadyAt ??= now;
    return this.#change(kinds.machine, machine, { status });
  }

  #report(name: string, cluster: string): boolean {
    const machine = this.shelf(kinds.machine).get(name);
    if (!machine?.status.instanceId) return false;
    const [now, kubernetes, isDead] = [new Date(this.nowMs), this.kubernetes(cluster), this.dead.has(name)];
    const { project, labels } = machine.metadata;
    const known = this.shelf(kinds.host).get(name);
    const loan = hostLoanKind.complete({ spec: { machineUid: machine.metadata.uid } });
    const host =
      (known && isUnused(known) ? bind(known, machine, loan) : known) ??
      kinds.host.complete({ metadata: { name, project, labels, owner: referenceTo(kinds.machine, machine) } });
    if (isDead) {
      const silent = unknown("AgentSilent", "its agent has no connection to the hub");
      const conditions = withConditions(
        host.status.conditions,
        { [CONNECTED]: fails(silent.reason, silent.message), [AVAILABLE]: silent, [READY]: silent },
        now,
      );
      return this.#change(kinds.host, host, { status: { ...host.status, conditions } });
    }
    const status = {
      ...host.status,
      wantsPermit: false,
      conditions: withConditions(host.status.conditions, { [CONNECTED]: UP, [AVAILABLE]: UP, [READY]: UP }, now),
    };
    const { versions } = machine.spec;
    let news = false;
    if (versions) {
      news = kubernetes.note(name, { kubelet: versions.kubelet }, this.nowMs);
      const [view, before] = [kubernetes.viewFrom(name), host.status.kubernetes?.cluster];
      const isSame = digestOf({ ...view, since: 0 }) === digestOf({ ...before, since: 0 });
      status.kubernetes = {
        ...(host.status.kubernetes ?? KubernetesStatus.create()),
        // What is under way is taken to end well.
        certificates: [],
        drift: [],
        joined: kubernetes.has(name) || (host.status.kubernetes?.joined ?? false),
        cluster: isSame ? before : view && { ...view, since: new Date(++this.nowMs) },
      };
      status.packages = Object.fromEntries(
        Object.entries(versions).map(([slot, wanted]) => [slot, { wanted, installed: wanted, running: "" }]),
      );
      status.software = Object.fromEntries(
        Object.entries(versions).map(([slot, desired]) => [slot, { desired, observed: desired, matches: true }]),
      );
    }
    return this.#change(kinds.host, host, { status }) || news;
  }

  #run(name: string, cluster: string): boolean {
    const operation = this.shelf(kinds.operation).get(name);
    const host = operation && this.shelf(kinds.host).get(operation.spec.host);
    if (!operation?.spec.node || operation.status.finishedAt || !host || this.dead.has(host.metadata.name))
      return false;
    const { kubeadm, kubelet } = host.status.packages;
    const runner = { name: host.metadata.name, kubeadm: kubeadm?.wanted ?? "", kubelet: kubelet?.wanted ?? "" };
    let error = "";
    try {
      this.kubernetes(cluster).run(operation.spec.node, runner, `token for ${operation.spec.node.node}`, this.nowMs);
    } catch (refusal) {
      error = messageOf(refusal);
      this.refusals.push(error);
    }
    return this.#change(kinds.operation, operation, {
      status: { ...operation.status, finishedAt: new Date(this.nowMs), error },
    });
  }
}
