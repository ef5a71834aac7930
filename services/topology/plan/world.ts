import { randomUUID } from "node:crypto";
import { READY, withConditions } from "../../../libs/api/conditions.js";
import type { Machine } from "../../../libs/api/index.js";
import { type AnyResource, kinds, MEMBER_FINALIZER, type Whole } from "../../../libs/api/kinds.js";
import { isUnused } from "../../../libs/model/machine/spare-hosts.js";
import { HOOK_AGREES } from "../cluster/planner/facts/hook-replies.js";
import type { ClusterSnapshot } from "../cluster/planner/facts/snapshot.js";
import type { ClusterPlan, Requests } from "../cluster/planner/plan-cluster.js";
import { type ProjectReader, readSnapshot } from "../cluster/snapshot-source.js";
import { StandIns } from "./stand-ins.js";
import { SUPPOSED } from "./supposed.js";
import { supposedInfrastructure, supposedMembership } from "./supposed-network.js";
import { WorldState } from "./world-state.js";

/**
 * One project in memory, with stand-ins for the provisioner, the hub and the agents. `oakum plan` runs the real planner
 * on it until nothing is left to do. Tests do the same, with the events in any order and with faults.
 */
export class World extends WorldState {
  readonly #standIns = new StandIns(this);

  /** Returns a cluster's snapshot exactly as stored, with hooks that always agree. */
  storedSnapshotOf(name: string): ClusterSnapshot | undefined {
    const project: ProjectReader = {
      get: (kind, wanted) => this.table(kind).get(wanted),
      partsOf: (kind, cluster) => this.all(kind, cluster),
      unusedHosts: () => this.all(kinds.host).filter(isUnused),
    };
    return readSnapshot(project, name, {
      serviceFailure: undefined,
      hookReplyTo: () => HOOK_AGREES,
      outputOf: () => "",
    });
  }

  /** Returns a cluster's snapshot with the records that the other controllers would have written for it by now. */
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

  /** Applies a plan, and returns whether anything changed. `placed` holds the plan's new machines with their zones. */
  carryOut({ writes, requests }: ClusterPlan, placed: readonly Whole<Machine>[]): boolean {
    for (const { op, kind, resource } of writes) {
      if (op === "remove") this.table(kind).delete(resource.metadata.name);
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
    for (const { metadata } of requests.removeOperations) this.table(kinds.operation).delete(metadata.name);
    for (const operation of requests.startOperations) this.put(kinds.operation, asStored(operation));
  }

  events(cluster: string): (() => boolean)[] {
    return this.#standIns.events(cluster);
  }
}
