import type { Cluster, Machine, Rollout, RolloutCluster } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";

/** What the rollout planner reads of one project. */
export type ProjectSnapshot = Readonly<{
  /** The project's clusters, by name. */
  clusters: ReadonlyMap<string, Whole<Cluster>>;
  rollouts: readonly Whole<Rollout>[];
  machinesOf(cluster: string): readonly Whole<Machine>[];
  nowMs: number;
  /** When the controllers started. Statuses from before then may be out of date. */
  watchedSinceMs: number;
}>;

const CATCH_UP_MS = 60_000;

/** Finds a record's cluster. Returns undefined if the cluster has been deleted, or is being deleted. */
export function clusterOf(
  { name, uid }: RolloutCluster,
  clusters: ProjectSnapshot["clusters"],
): Whole<Cluster> | undefined {
  const cluster = clusters.get(name);
  return cluster?.metadata.uid === uid && !cluster.metadata.deletingSince ? cluster : undefined;
}

/**
 * Returns when a soak or a deadline ends. If it ran out while oakum was down, it is extended, so that the clusters'
 * statuses can catch up before they are judged.
 */
export function endOf(sinceMs: number, lengthMs: number, { watchedSinceMs }: ProjectSnapshot): number {
  return Math.max(sinceMs + lengthMs, watchedSinceMs + Math.min(lengthMs, CATCH_UP_MS));
}
