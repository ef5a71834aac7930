// Functions for `Cache.index` that several controllers use.
import type { Machine } from "../api/index.js";
import { type AnyResource, keyOf, type Whole } from "../api/kinds.js";
import { CLUSTER_LABEL } from "../api/labels.js";

export function byProject({ metadata }: AnyResource): string[] {
  return [metadata.project];
}

/** Indexes a resource by the key of the Cluster that it belongs to, if any. */
export function byCluster({ metadata }: AnyResource): string[] {
  const name = metadata.labels[CLUSTER_LABEL];
  return name === undefined ? [] : [keyOf({ project: metadata.project, name })];
}

/** Indexes a container by the key of the Machine that it runs on. */
export function byContainerHost({ metadata, spec }: Whole<Machine>): string[] {
  return spec.container ? [keyOf({ project: metadata.project, name: spec.container.host })] : [];
}
