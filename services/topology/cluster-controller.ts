import { fails, isReady, READY, type Verdict, withConditions } from "../../libs/api/conditions.js";
import { type Cluster, type MachineResult, ProvisionerServiceService } from "../../libs/api/index.js";
import {
  CLUSTER_FINALIZER,
  classRevisionName,
  type Kind,
  keyOf,
  kinds,
  referenceTo,
  type Whole,
} from "../../libs/api/kinds.js";
import { messageOf } from "../../libs/base/errors.js";
import { count } from "../../libs/base/text.js";
import { Controller } from "../../libs/controller/controller.js";
import { byCluster } from "../../libs/controller/indexes.js";
import type { Term } from "../../libs/controller/leadership.js";
import { liftFinalizer, updateStatus } from "../../libs/store/writes.js";
import type { Peers } from "../../libs/system/peers.js";
import { type WantedGroup, wantedGroups, wantedRevision } from "./blueprint/blueprint.js";
import { type ClusterPlan, planCluster } from "./plan-cluster.js";
import { clusterVerdict, groupWrites } from "./status.js";

const CLUSTER_PARTS: readonly Kind[] = [
  kinds.machineDeployment,
  kinds.machineSet,
  kinds.machine,
  kinds.clusterMembership,
];
export const TOPOLOGY_KINDS: readonly Kind[] = [
  kinds.cluster,
  kinds.clusterClass,
  kinds.clusterClassRevision,
  ...CLUSTER_PARTS,
];

/** Keeps one pass well inside its deadline; the rest follows in the next. */
const MACHINES_PER_PASS = 200;

export function clusterController(term: Term, peers: Peers): Controller {
  const { cache } = term;
  const deploymentsOf = cache.index(kinds.machineDeployment, byCluster);
  const setsOf = cache.index(kinds.machineSet, byCluster);
  const machinesOf = cache.index(kinds.machine, byCluster);
  const clustersOf = cache.index(kinds.cluster, ({ metadata, spec }) => [keyOf({ ...metadata, name: spec.class })]);

  function blueprint(cluster: Whole<Cluster>): { revision: number; groups: WantedGroup[] | { problem: string } } {
    const named = (name: string): string => keyOf({ project: cluster.metadata.project, name });
    const revision = wantedRevision(
      cluster,
      cache.get(kinds.clusterClass, named(cluster.spec.class))?.metadata.generation ?? 0,
    );
    if (cluster.metadata.deletingSince) return { revision, groups: [] };
    const pattern = cache.get(kinds.clusterClassRevision, named(classRevisionName(cluster.spec.class, revision)))?.spec;
    return {
      revision,
      groups: pattern ? wantedGroups(cluster, pattern) : { problem: `its class has no revision ${revision}` },
    };
  }

  /** Resolves once the cache shows what the provisioner did, so that the next pass does not ask again. */
  async function askProvisioner({ create, destroy }: ClusterPlan, signal: AbortSignal): Promise<void> {
    const provisioner = (await peers.connect("provisioner")).stub(ProvisionerServiceService);
    const results: MachineResult[] = [];
    if (create.length > 0) {
      results.push(
        ...(await provisioner.createMachines({ machines: create.slice(0, MACHINES_PER_PASS) }, signal)).results,
      );
    }
    if (destroy.length > 0) {
      const machines = destroy.slice(0, MACHINES_PER_PASS).map((machine) => referenceTo(kinds.machine, machine));
      results.push(...(await provisioner.destroyMachines({ machines }, signal)).results);
    }
    await cache.reached(Math.max(...results.map(({ machine }) => machine?.metadata?.revision ?? 0)), signal);
    const refusal = results.find(({ error }) => error)?.error;
    if (refusal) throw new Error(refusal.message);
  }

  async function reconcile(key: string, signal: AbortSignal): Promise<undefined> {
    const cluster = cache.get(kinds.cluster, key);
    if (cluster === undefined) return;
    const subject = referenceTo(kinds.cluster, cluster);
    const machines = machinesOf(key);
    if (cluster.metadata.deletingSince && machines.length === 0) {
      const events = [{ subject, reason: "Deleted", message: "its last machine is gone" }];
      await term.commit({ writes: [liftFinalizer(kinds.cluster, cluster, CLUSTER_FINALIZER)], events });
      return;
    }

    const now = new Date();
    const { revision, groups } = blueprint(cluster);
    const report = (verdict: Verdict, plan?: ClusterPlan): Promise<void> => {
      const write = updateStatus(kinds.cluster, cluster, {
        conditions: withConditions(cluster.status.conditions, { [READY]: verdict }, now),
        observedGeneration: cluster.metadata.generation,
        classRevision: revision,
        wantedMachines: (plan?.groups ?? []).reduce((sum, { wanted }) => sum + (wanted?.replicas ?? 0), 0),
        machines: machines.length,
        readyMachines: machines.filter(isReady).length,
        simulated: machines.some(({ status }) => status.simulated),
      });
      const becameReady = isReady(write.resource) && !isReady(cluster);
      return term.commit({
        writes: [write, ...(plan?.groups ?? []).flatMap((group) => groupWrites(group, now))],
        events: becameReady ? [{ subject, reason: "Ready", message: verdict.message }] : [],
      });
    };
    if ("problem" in groups) return void (await report(fails("InvalidConfiguration", groups.problem)));

    const isTaken = (kind: Kind, name: string): boolean => !!cache.get(kind, keyOf({ ...cluster.metadata, name }));
    const plan = planCluster(
      { cluster, deployments: deploymentsOf(key), sets: setsOf(key), machines, isTaken },
      groups,
    );
    if (plan.records.length > 0) return void (await term.commit({ writes: plan.records }));

    try {
      if (plan.create.length + plan.destroy.length > 0) await askProvisioner(plan, signal);
    } catch (error) {
      if (!term.signal.aborted) await report(fails("ProvisionerFailed", messageOf(error)), plan);
      throw error;
    }
    const deleting = fails("Deleting", `${count(machines.length, "machine")} left`);
    const membership = cache.get(kinds.clusterMembership, key);
    await report(cluster.metadata.deletingSince ? deleting : clusterVerdict(plan.groups, membership), plan);
  }

  const controller = new Controller({ name: "cluster", log: term.log, reconcile });
  cache.onChange(kinds.cluster, ({ metadata }) => controller.wake(keyOf(metadata)));
  cache.onChange(kinds.clusterClass, ({ metadata }) => {
    for (const cluster of clustersOf(keyOf(metadata))) controller.wake(keyOf(cluster.metadata));
  });
  for (const kind of CLUSTER_PARTS) {
    cache.onChange(kind, (part) => {
      for (const key of byCluster(part)) controller.wake(key);
    });
  }
  return controller;
}
