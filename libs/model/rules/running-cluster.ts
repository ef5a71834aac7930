import type { Cluster, ClusterInfrastructure, Machine } from "../../api/index.js";
import { type Group, kinds, type Whole } from "../../api/kinds.js";
import { CLUSTER_LABEL, CONTROL_PLANE, GROUP_LABEL, groupOf } from "../../api/labels.js";
import { Blueprint, type GroupList, KIND_OF_LIST } from "../cluster/blueprint.js";
import { whyUnsupported } from "../kubernetes/support.js";
import { objectionTo } from "../kubernetes/upgrade-path.js";
import { compareVersions, highest } from "../kubernetes/versions.js";
import type { Field } from "../manifest/field.js";
import type { World } from "./world.js";

/** What a stored cluster has become, as far as that limits an edit. */
export type RunningCluster = Readonly<{
  cluster: Whole<Cluster>;
  infrastructure: Whole<ClusterInfrastructure> | undefined;
  groups: ReadonlyMap<string, Readonly<{ list: GroupList; record: Group }>>;
  machines: readonly Whole<Machine>[];
}>;

export async function runningCluster(
  { metadata: { project, name } }: Whole<Cluster>,
  world: World,
): Promise<RunningCluster | undefined> {
  const cluster = await world.stored(kinds.cluster, project, name);
  if (cluster === undefined) return undefined;
  const isOwn = ({ metadata }: Group | Whole<Machine>): boolean => metadata.labels[CLUSTER_LABEL] === name;
  const groups = new Map<string, { list: GroupList; record: Group }>();
  for (const list of ["controlPlane", "deployments", "pools"] as const) {
    for (const record of (await world.allStored(KIND_OF_LIST[list], project)).filter(isOwn))
      groups.set(groupOf(record), { list, record });
  }
  const machines = cluster.spec.version === "" ? [] : (await world.allStored(kinds.machine, project)).filter(isOwn);
  return { cluster, groups, machines, infrastructure: await world.stored(kinds.clusterInfrastructure, project, name) };
}

/** Said once, when the version is chosen, so that other edits of a cluster that runs it pass quietly. */
export function warnOfVersion({ cluster }: Blueprint, running: RunningCluster | undefined): string[] {
  const { version } = cluster.spec;
  const obstacle = version === "" || version === running?.cluster.spec.version ? undefined : whyUnsupported(version);
  return obstacle ? [`Cluster ${cluster.metadata.name}: ${obstacle.cause}; ${obstacle.remedy}`] : [];
}

/** Returns warnings. */
export function checkVersionChange(
  blueprint: Blueprint,
  { cluster: before, groups, machines }: RunningCluster,
  field: Field,
): string[] {
  const { metadata, spec } = blueprint.cluster;
  if (spec.version === "" || before.spec.version === "") return [];
  const machinesOf = (name: string): Whole<Machine>[] =>
    machines.filter((machine) => machine.metadata.labels[GROUP_LABEL] === name);
  const objections: [Field, string][] = [];
  for (const { name, path, topology } of blueprint.groups) {
    const taken = highest(machinesOf(name).flatMap((machine) => machine.spec.versions?.kubelet ?? []));
    if (topology.version === "" || taken === undefined || compareVersions(topology.version, taken) >= 0) continue;
    objections.push([
      field.at(...path, "version"),
      `${topology.version} is lower than ${taken}, which its machines have taken, and Kubernetes cannot be downgraded`,
    ]);
  }

  // A group that is deferred or pinned, before this edit or after it, holds up nothing.
  const excused = [blueprint, new Blueprint(before, blueprint.classSpec)].flatMap((each) =>
    each.groups.filter(({ deferred, topology }) => deferred || topology.version),
  );
  const following = [...groups].filter(
    ([name]) => name !== CONTROL_PLANE && !excused.some((group) => group.name === name),
  );
  const controlPlane = groups.get(CONTROL_PLANE)?.record;
  const objection = objectionTo({
    from: before.spec.version,
    to: spec.version,
    listed: blueprint.classSpec.versions,
    controlPlane: controlPlane && {
      specVersion: controlPlane.spec.version,
      statusVersion: controlPlane.status.version || undefined,
    },
    workerVersions: following.flatMap(([, { record }]) => [record.spec.version, record.status.version].filter(Boolean)),
    owedHooks: before.status.owedHooks,
    highestTaken: highest(machines.flatMap((machine) => machine.spec.versions?.kubeadm ?? [])) ?? "0.0.0",
  });
  if (objection) objections.push([field.at("version"), objection]);
  if (spec.unsafeSkipVersionChecks)
    return objections.map(([, why]) => `Cluster ${metadata.name} skips a check of its version: ${why}`);
  for (const [place, why] of objections) place.report(why);
  return [];
}
