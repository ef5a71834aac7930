import { type AnyResource, keyOf } from "../api/kinds.js";
import { CLUSTER_LABEL } from "../api/labels.js";

export function byProject({ metadata }: AnyResource): string[] {
  return [metadata.project];
}

/** The key of the Cluster that a resource belongs to, if any. */
export function byCluster({ metadata }: AnyResource): string[] {
  const name = metadata.labels[CLUSTER_LABEL];
  return name === undefined ? [] : [keyOf({ project: metadata.project, name })];
}
