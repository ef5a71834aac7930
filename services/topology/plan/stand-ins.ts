import {
  AVAILABLE,
  CONNECTED,
  conditionFalse,
  conditionOf,
  conditionUnknown,
  isReady,
  machineReadiness,
  READY,
  withConditions,
} from "../../../libs/api/conditions.js";
import { KubernetesStatus } from "../../../libs/api/index.js";
import {
  type AnyResource,
  hostLoanKind,
  type Kind,
  kinds,
  MEMBER_FINALIZER,
  referenceTo,
} from "../../../libs/api/kinds.js";
import { digestOf } from "../../../libs/base/digest.js";
import { messageOf } from "../../../libs/base/errors.js";
import { bind } from "../../../libs/model/machine/binding.js";
import { hasProfilesOf } from "../../../libs/model/machine/in-place.js";
import { isUnused } from "../../../libs/model/machine/spare-hosts.js";
import { emptyCluster } from "../../../libs/simulator/simulated-cluster.js";
import { update } from "../../../libs/store/writes.js";
import { SUPPOSED } from "./supposed.js";
import { supposeKept } from "./supposed-volumes.js";
import type { WorldState } from "./world-state.js";

/** What the provisioner, the hub and the agents would do in a World. */
export class StandIns {
  readonly #world: WorldState;
  #addresses = 0;

  constructor(world: WorldState) {
    this.#world = world;
  }

  /** Everything that the others could do next for a cluster. Each returns whether it changed anything. */
  events(cluster: string): (() => boolean)[] {
    const operations = this.#world.all(kinds.operation, cluster).filter(({ status }) => !status.finishedAt);
    return [
      ...operations.map(
        ({ metadata }) =>
          () =>
            this.#run(metadata.name, cluster),
      ),
      ...this.#world
        .all(kinds.machine, cluster)
        .flatMap(({ metadata: { name } }) => [() => this.#report(name, cluster), () => this.#provision(name, cluster)]),
    ];
  }

  #change<T extends AnyResource>(kind: Kind<T>, resource: T, change: Partial<T>): boolean {
    const write = update(kind, resource, change);
    this.#world.put(kind, write.resource);
    return write.op !== "keep";
  }

  #provision(name: string, cluster: string): boolean {
    const machine = this.#world.table(kinds.machine).get(name);
    if (machine === undefined) return false;
    const now = new Date(this.#world.nowMs);
    if (machine.metadata.deletingSince && !machine.metadata.finalizers.includes(MEMBER_FINALIZER)) {
      const kubernetes = this.#world.kubernetes(cluster);
      kubernetes.note(name, { up: false }, this.#world.nowMs);
      // A cluster that no other machine has joined ends with its first one.
      if (Object.keys(kubernetes.contents.nodes).join() === name) Object.assign(kubernetes.contents, emptyCluster());
      const host = this.#world.table(kinds.host).get(name);
      if (host && !host.metadata.owner)
        this.#world.put(
          kinds.host,
          bind({ ...host, status: { ...host.status, kubernetes: undefined } }, undefined, undefined),
        );
      else this.#world.table(kinds.host).delete(name);
      supposeKept(this.#world, machine);
      return this.#world.table(kinds.machine).delete(name);
    }
    const host = this.#world.table(kinds.host).get(name);
    const ready = machineReadiness(
      (host && conditionOf(host, READY)) ?? conditionFalse("Starting", ""),
      machine,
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
    status.simulated ||= this.#world.table(kinds.provider).get(machine.spec.provider)?.spec.type === "simulated";
    if (isReady({ ...machine, status })) status.firstReadyAt ??= now;
    return this.#change(kinds.machine, machine, { status });
  }

  #report(name: string, cluster: string): boolean {
    const machine = this.#world.table(kinds.machine).get(name);
    if (!machine?.status.instanceId) return false;
    const now = new Date(this.#world.nowMs);
    const kubernetes = this.#world.kubernetes(cluster);
    const isDead = this.#world.dead.has(name);
    const { project, labels } = machine.metadata;
    const known = this.#world.table(kinds.host).get(name);
    const loan = hostLoanKind.complete({ spec: { machineUid: machine.metadata.uid } });
    const host =
      known ?? kinds.host.complete({ metadata: { name, project, labels, owner: referenceTo(kinds.machine, machine) } });
    const { metadata, spec } = isUnused(host) || !hasProfilesOf(host, machine) ? bind(host, machine, loan) : host;
    if (isDead) {
      const silent = conditionUnknown("AgentSilent", "its agent has no connection to the hub");
      const conditions = withConditions(
        host.status.conditions,
        { [CONNECTED]: conditionFalse("AgentSilent", silent.message), [AVAILABLE]: silent, [READY]: silent },
        now,
      );
      return this.#change(kinds.host, host, { metadata, spec, status: { ...host.status, conditions } });
    }
    const status = {
      ...host.status,
      wantsPermit: false,
      conditions: withConditions(
        host.status.conditions,
        { [CONNECTED]: SUPPOSED, [AVAILABLE]: SUPPOSED, [READY]: SUPPOSED },
        now,
      ),
    };
    const { versions } = machine.spec;
    let hasNodeChanged = false;
    if (versions) {
      hasNodeChanged = kubernetes.note(name, { kubelet: versions.kubelet }, this.#world.nowMs);
      const view = kubernetes.viewFrom(name);
      const before = host.status.kubernetes?.cluster;
      const isSame = digestOf({ ...view, since: 0 }) === digestOf({ ...before, since: 0 });
      status.kubernetes = {
        ...(host.status.kubernetes ?? KubernetesStatus.create()),
        // What is under way is taken to end well.
        certificates: [],
        drift: [],
        etcd: undefined,
        joined: kubernetes.has(name) || (host.status.kubernetes?.joined ?? false),
        cluster: isSame ? before : view && { ...view, since: new Date(++this.#world.nowMs) },
      };
      status.packages = Object.fromEntries(
        Object.entries(versions).map(([slot, wanted]) => [slot, { wanted, installed: wanted, running: "" }]),
      );
      status.software = Object.fromEntries(
        Object.entries(versions).map(([slot, desired]) => [slot, { desired, observed: desired, matches: true }]),
      );
    }
    return this.#change(kinds.host, host, { metadata, spec, status }) || hasNodeChanged;
  }

  #run(name: string, cluster: string): boolean {
    const operation = this.#world.table(kinds.operation).get(name);
    const host = operation && this.#world.table(kinds.host).get(operation.spec.host);
    if (!operation?.spec.node || operation.status.finishedAt || !host || this.#world.dead.has(host.metadata.name))
      return false;
    const { kubeadm, kubelet } = host.status.packages;
    const runner = { name: host.metadata.name, kubeadm: kubeadm?.wanted ?? "", kubelet: kubelet?.wanted ?? "" };
    let error = "";
    try {
      this.#world
        .kubernetes(cluster)
        .run(operation.spec.node, runner, `token for ${operation.spec.node.node}`, this.#world.nowMs);
    } catch (refusal) {
      error = messageOf(refusal);
      this.#world.refusals.push(error);
    }
    return this.#change(kinds.operation, operation, {
      status: { ...operation.status, finishedAt: new Date(this.#world.nowMs), error },
    });
  }
}
