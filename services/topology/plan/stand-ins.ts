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
import type { Host, Machine } from "../../../libs/api/index.js";
import { KubernetesStatus } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kind.js";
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
import { valuesGenerationOf } from "../../../libs/model/profile/values.js";
import { capabilitiesOf } from "../../../libs/model/providers/index.js";
import { emptyCluster } from "../../../libs/simulator/simulated-cluster.js";
import { update } from "../../../libs/store/writes.js";
import { SUPPOSED } from "./supposed.js";
import { supposeKept } from "./supposed-volumes.js";
import type { WorldState } from "./world-state.js";

/** Acts in a World as the provisioner, the hub and the agents would, if everything that they did succeeded at once. */
export class StandIns {
  readonly #world: WorldState;
  #addressesMadeUp = 0;

  constructor(world: WorldState) {
    this.#world = world;
  }

  /**
   * Lists everything that those services could do next for a cluster. Each action returns whether it changed anything.
   */
  events(cluster: string): (() => boolean)[] {
    const actions: (() => boolean)[] = [];
    for (const { metadata, status } of this.#world.all(kinds.operation, cluster)) {
      if (!status.finishedAt) actions.push(() => this.#runOperation(metadata.name, cluster));
    }
    for (const { metadata } of this.#world.all(kinds.machine, cluster)) {
      actions.push(() => this.#reportHost(metadata.name, cluster));
      actions.push(() => this.#provision(metadata.name, cluster));
    }
    return actions;
  }

  #change<T extends AnyResource>(kind: Kind<T>, resource: T, change: Partial<T>): boolean {
    const write = update(kind, resource, change);
    this.#world.put(kind, write.resource);
    return write.op !== "keep";
  }

  /** Does the provisioner's work for a machine: starts it, reports whether it is Ready, or removes it. */
  #provision(name: string, cluster: string): boolean {
    const machine = this.#world.table(kinds.machine).get(name);
    if (machine === undefined) return false;
    if (machine.metadata.deletingSince && !machine.metadata.finalizers.includes(MEMBER_FINALIZER)) {
      this.#removeMachine(machine, cluster);
      return true;
    }

    const now = new Date(this.#world.nowMs);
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
      // The prefix 2001:db8:: is reserved for documentation, so it cannot clash with a real address.
      const addresses = host?.status.facts?.addresses ?? [`2001:db8:1::${(++this.#addressesMadeUp).toString(16)}`];
      Object.assign(status, { instanceId: name, addresses });
    }
    status.simulated ||= capabilitiesOf(this.#world.table(kinds.provider).get(machine.spec.provider)?.spec).isSimulated;
    if (isReady({ ...machine, status })) status.firstReadyAt ??= now;
    return this.#change(kinds.machine, machine, { status });
  }

  #removeMachine(machine: Whole<Machine>, cluster: string): void {
    const { name } = machine.metadata;
    const kubernetes = this.#world.kubernetes(cluster);
    kubernetes.note(name, { up: false }, this.#world.nowMs);
    // If this machine is the only node, the Kubernetes cluster ends with it.
    if (Object.keys(kubernetes.contents.nodes).join() === name) Object.assign(kubernetes.contents, emptyCluster());

    // A host that no machine owns was enrolled by a user. It outlives the machine, and becomes free again.
    const host = this.#world.table(kinds.host).get(name);
    if (host && !host.metadata.owner) {
      const reset = { ...host, status: { ...host.status, kubernetes: undefined } };
      this.#world.put(kinds.host, bind(reset, undefined, undefined));
    } else {
      this.#world.table(kinds.host).delete(name);
    }
    supposeKept(this.#world, machine);
    this.#world.table(kinds.machine).delete(name);
  }

  /** Does the hub's work for a machine: binds its host, and stores what a healthy or a silent agent would report. */
  #reportHost(name: string, cluster: string): boolean {
    const machine = this.#world.table(kinds.machine).get(name);
    if (!machine?.status.instanceId) return false;
    const now = new Date(this.#world.nowMs);
    const kubernetes = this.#world.kubernetes(cluster);

    const { project, labels } = machine.metadata;
    const known = this.#world.table(kinds.host).get(name);
    const loan = hostLoanKind.complete({ spec: { machineUid: machine.metadata.uid } });
    const host =
      known ?? kinds.host.complete({ metadata: { name, project, labels, owner: referenceTo(kinds.machine, machine) } });
    const { metadata, spec } = isUnused(host) || !hasProfilesOf(host, machine) ? bind(host, machine, loan) : host;

    if (this.#world.dead.has(name)) {
      const silent = conditionUnknown("AgentSilent", "its agent has no connection to the hub");
      const verdicts = {
        [CONNECTED]: conditionFalse("AgentSilent", silent.message),
        [AVAILABLE]: silent,
        [READY]: silent,
      };
      const conditions = withConditions(host.status.conditions, verdicts, now);
      return this.#change(kinds.host, host, { metadata, spec, status: { ...host.status, conditions } });
    }

    const verdicts = { [CONNECTED]: SUPPOSED, [AVAILABLE]: SUPPOSED, [READY]: SUPPOSED };
    const status = {
      ...host.status,
      wantsPermit: false,
      asPeer: undefined,
      valuesGeneration: valuesGenerationOf(this.#world.table(kinds.cluster).get(cluster)),
      conditions: withConditions(host.status.conditions, verdicts, now),
    };
    const { versions } = machine.spec;
    if (versions === undefined) return this.#change(kinds.host, host, { metadata, spec, status });

    const hasNodeChanged = kubernetes.note(name, { kubelet: versions.kubelet }, this.#world.nowMs);
    status.kubernetes = this.#kubernetesStatusOf(host, cluster);
    status.packages = Object.fromEntries(
      Object.entries(versions).map(([slot, wanted]) => [slot, { wanted, installed: wanted, running: "" }]),
    );
    status.software = Object.fromEntries(
      Object.entries(versions).map(([slot, desired]) => [slot, { desired, observed: desired, matches: true }]),
    );
    const hasHostChanged = this.#change(kinds.host, host, { metadata, spec, status });
    return hasHostChanged || hasNodeChanged;
  }

  #kubernetesStatusOf({ metadata: { name }, status }: Whole<Host>, cluster: string): KubernetesStatus {
    const kubernetes = this.#world.kubernetes(cluster);
    const view = kubernetes.viewFrom(name);
    const before = status.kubernetes?.cluster;
    const isSame = digestOf({ ...view, since: 0 }) === digestOf({ ...before, since: 0 });
    return {
      ...(status.kubernetes ?? KubernetesStatus.create()),
      // The plan supposes that renewals and repairs which are under way end well.
      certificates: [],
      drift: [],
      etcd: undefined,
      joined: kubernetes.has(name) || (status.kubernetes?.joined ?? false),
      // The planner trusts the newest view, so the clock moves on whenever a view changes.
      cluster: isSame ? before : view && { ...view, since: new Date(++this.#world.nowMs) },
    };
  }

  /** Does an agent's work for an Operation, on the simulated Kubernetes. */
  #runOperation(name: string, cluster: string): boolean {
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
