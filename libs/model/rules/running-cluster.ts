import type { Cluster, ClusterInfrastructure, Machine } from "../../api/index.js";
import { type Group, kinds, type Whole } from "../../api/kinds.js";
import { CLUSTER_LABEL, groupOf } from "../../api/labels.js";
import { type GroupList, KIND_OF_LIST } from "../cluster/blueprint.js";
import type { AdmissionWorld } from "./world.js";

/** A stored cluster and the resources that have been derived from it, as far as they limit an edit. */
export type RunningCluster = Readonly<{
  cluster: Whole<Cluster>;
  infrastructure: Whole<ClusterInfrastructure> | undefined;
  groups: ReadonlyMap<string, Readonly<{ list: GroupList; record: Group }>>;
  machines: readonly Whole<Machine>[];
}>;

/** Reads the stored state of a cluster, or returns undefined for a new one. */
export async function runningCluster(
  { metadata: { project, name } }: Whole<Cluster>,
  world: AdmissionWorld,
): Promise<RunningCluster | undefined> {
  const cluster = await world.stored(kinds.cluster, project, name);
  if (cluster === undefined) return undefined;
  const isInCluster = ({ metadata }: Group | Whole<Machine>): boolean => metadata.labels[CLUSTER_LABEL] === name;

  const groups = new Map<string, { list: GroupList; record: Group }>();
  for (const list of ["controlPlane", "deployments", "pools"] as const) {
    const records = await world.allStored(KIND_OF_LIST[list], project);
    for (const record of records.filter(isInCluster)) groups.set(groupOf(record), { list, record });
  }

  // Only the checks of a Kubernetes cluster look at its machines.
  const machines =
    cluster.spec.version === "" ? [] : (await world.allStored(kinds.machine, project)).filter(isInCluster);
  const infrastructure = await world.stored(kinds.clusterInfrastructure, project, name);
  return { cluster, groups, machines, infrastructure };
}
