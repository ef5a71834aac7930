// The limits on machines. What is stored already may be past them: it can then stay as it is or shrink, but not grow.
import type { Cluster, GroupTopology } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { CONTROL_PLANE } from "../../../api/labels.js";
import type { Field } from "../../manifest/field.js";
import { MAX_CLUSTER_GROUPS, MAX_CLUSTER_MACHINES, withCommas } from "../../manifest/limits.js";
import { type RunningCluster, runningCluster } from "../../rules/running-cluster.js";
import type { World } from "../../rules/world.js";

function workerGroupsOf({ spec }: Whole<Cluster>): GroupTopology[] {
  return [...(spec.workers?.deployments ?? []), ...(spec.workers?.pools ?? [])];
}

/** How many machines a cluster asks for. A group with no `replicas` keeps the size that `sizeOf` gives. */
export function wantedMachines(cluster: Whole<Cluster>, sizeOf: (group: string) => number | undefined): number {
  const { version, controlPlane } = cluster.spec;
  const inControlPlane = version === "" ? 0 : (controlPlane?.replicas ?? sizeOf(CONTROL_PLANE) ?? 1);
  return workerGroupsOf(cluster).reduce(
    (sum, { name, replicas }) => sum + (replicas ?? sizeOf(name) ?? 1),
    inControlPlane,
  );
}

/** Returns how many machines the cluster gains, unless that is refused. */
function checkCluster(cluster: Whole<Cluster>, running: RunningCluster | undefined, field: Field): number {
  const groups = workerGroupsOf(cluster).length;
  if (groups > Math.max(MAX_CLUSTER_GROUPS, running ? workerGroupsOf(running.cluster).length : 0))
    field.report(
      `one cluster is limited to ${MAX_CLUSTER_GROUPS} groups, and this has ${groups}; split it into several`,
    );

  const sizeOf = (group: string): number | undefined => running?.groups.get(group)?.record.spec.replicas;
  const wanted = wantedMachines(cluster, sizeOf);
  const before = running ? wantedMachines(running.cluster, sizeOf) : 0;
  if (wanted <= Math.max(MAX_CLUSTER_MACHINES, before)) return Math.max(0, wanted - before);
  field.report(
    `one cluster is limited to ${withCommas(MAX_CLUSTER_MACHINES)} machines, and this asks for ${withCommas(wanted)}; ` +
      "lower replicas, or split it into several clusters",
  );
  return 0;
}

export async function countNewMachines(cluster: Whole<Cluster>, root: Field, world: World): Promise<number> {
  return checkCluster(cluster, await runningCluster(cluster, world), root.at("spec", "workers"));
}
