// The values that a host's templates and conditions see, and the layers that they come from.
import type { Cluster, GroupTopology, ProjectSpec } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { CONTROL_PLANE, entryOf, groupOf, type Labels } from "../../api/labels.js";

export type Values = Readonly<Record<string, unknown>>;

/** The values that one resource gives. `owner` names it, such as `Cluster shop`. */
export type ValueLayer = Readonly<{ owner: string; values: Values }>;

type HostIdentity = Readonly<{ metadata: Readonly<{ project: string; name: string; labels: Labels }> }>;

export function groupTopologiesOf({ spec }: Whole<Cluster>): GroupTopology[] {
  const controlPlane = spec.controlPlane ? [{ ...spec.controlPlane, name: CONTROL_PLANE }] : [];
  return [...controlPlane, ...(spec.workers?.deployments ?? []), ...(spec.workers?.pools ?? [])];
}

export function hasValues(cluster: Whole<Cluster>): boolean {
  return [cluster.spec, ...groupTopologiesOf(cluster)].some(({ values }) => Object.keys(values).length > 0);
}

/** Returns what the status of a cluster's host has as `valuesGeneration` once it has the cluster's present values. */
export function valuesGenerationOf(cluster: Whole<Cluster> | undefined): number | undefined {
  return cluster && hasValues(cluster) ? cluster.metadata.generation : undefined;
}

/** Returns the layers that override the values of a host's profiles, the weakest first. */
export function valueLayersOf(
  host: HostIdentity,
  project: ProjectSpec | undefined,
  cluster: Whole<Cluster> | undefined,
): ValueLayer[] {
  const projectName = `Project ${host.metadata.project}`;
  const layers: ValueLayer[] = [{ owner: projectName, values: project?.values ?? {} }];
  if (cluster) {
    const clusterName = `Cluster ${cluster.metadata.name}`;
    const group = groupTopologiesOf(cluster).find(({ name }) => name === groupOf(host));
    layers.push({ owner: clusterName, values: cluster.spec.values });
    if (group) layers.push({ owner: `${clusterName}, group ${group.name}`, values: group.values });
  }
  const own: Values | undefined = entryOf(project?.hostValues ?? {}, host.metadata.name);
  return own ? [...layers, { owner: `${projectName}, hostValues`, values: own }] : layers;
}
