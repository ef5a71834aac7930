import type { Machine } from "../api/index.js";
import { type AnyResource, keyOf, type Whole } from "../api/kinds.js";
import { CLUSTER_LABEL } from "../api/labels.js";

export function byProject({ metadata }: AnyResource): string[] {
  return [metadata.project];
}

/** The key of the Cluster that a resource belongs to, if any. */
export function byCluster({ metadata }: AnyResource): string[] {
  const name = metadata.labels[CLUSTER_LABEL];
  return name === undefined ? [] : [keyOf({ project: metadata.project, name })];
}

/** The key of the Machine that a container runs on. */
export function byContainerHost({ metadata, spec }: Whole<Machine>): string[] {
  return spec.container ? [keyOf({ project: metadata.project, name: spec.container.host })] : [];
}
