// The limits on the size of a cluster. A stored cluster that is past them can stay as it is or shrink, but not grow.
import type { Cluster, GroupTopology } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { CONTROL_PLANE } from "../../../api/labels.js";
import type { Field } from "../../manifest/field.js";
import { MAX_CLUSTER_GROUPS, MAX_CLUSTER_MACHINES, withCommas } from "../../manifest/limits.js";
import { runningCluster } from "../../rules/running-cluster.js";
import type { AdmissionWorld } from "../../rules/world.js";

function workerGroupsOf({ spec }: Whole<Cluster>): GroupTopology[] {
  return [...(spec.workers?.deployments ?? []), ...(spec.workers?.pools ?? [])];
}

/** Returns how many machines a cluster asks for. A group with no `replicas` keeps the size that `sizeOf` gives. */
export function wantedMachines(cluster: Whole<Cluster>, sizeOf: (group: string) => number | undefined): number {
  const { version, controlPlane } = cluster.spec;
  let total = version === "" ? 0 : (controlPlane?.replicas ?? sizeOf(CONTROL_PLANE) ?? 1);
  for (const { name, replicas } of workerGroupsOf(cluster)) total += replicas ?? sizeOf(name) ?? 1;
  return total;
}

/** Checks the limits, and returns how many machines the cluster gains. A cluster that is too large gains none. */
export async function countNewMachines(cluster: Whole<Cluster>, root: Field, world: AdmissionWorld): Promise<number> {
  const field = root.at("spec", "workers");
  const running = await runningCluster(cluster, world);

  const groups = workerGroupsOf(cluster).length;
  const groupsBefore = running ? workerGroupsOf(running.cluster).length : 0;
  if (groups > Math.max(MAX_CLUSTER_GROUPS, groupsBefore)) {
    const limit = `one cluster is limited to ${MAX_CLUSTER_GROUPS} groups`;
    field.report(`${limit}, and this has ${groups}; split it into several`);
  }

  const sizeOf = (group: string): number | undefined => running?.groups.get(group)?.record.spec.replicas;
  const machines = wantedMachines(cluster, sizeOf);
  const machinesBefore = running ? wantedMachines(running.cluster, sizeOf) : 0;
  if (machines > Math.max(MAX_CLUSTER_MACHINES, machinesBefore)) {
    const limit = `one cluster is limited to ${withCommas(MAX_CLUSTER_MACHINES)} machines`;
    field.report(
      `${limit}, and this asks for ${withCommas(machines)}; lower replicas, or split it into several clusters`,
    );
    return 0;
  }
  return Math.max(0, machines - machinesBefore);
}
