import type { Cluster, Machine, Rollout, RolloutCluster } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";

/** One project as a rollout's planner sees it. */
export type Fleet = Readonly<{
  /** By name. */
  clusters: ReadonlyMap<string, Whole<Cluster>>;
  rollouts: readonly Whole<Rollout>[];
  machinesOf(cluster: string): readonly Whole<Machine>[];
  nowMs: number;
  /** When the controllers started. Before that, nothing moved and nothing was seen. */
  watchedSinceMs: number;
}>;

const CATCH_UP_MS = 60_000;

export function byName(clusters: readonly Whole<Cluster>[]): Map<string, Whole<Cluster>> {
  return new Map(clusters.map((cluster) => [cluster.metadata.name, cluster]));
}

/** Undefined if it is gone or going. */
export function clusterOf({ name, uid }: RolloutCluster, clusters: Fleet["clusters"]): Whole<Cluster> | undefined {
  const cluster = clusters.get(name);
  return cluster?.metadata.uid === uid && !cluster.metadata.deletingSince ? cluster : undefined;
}

/** A soak or a deadline that ran out while oakum was down ends only once the statuses have had time to catch up. */
export function endOf(sinceMs: number, lengthMs: number, { watchedSinceMs }: Fleet): number {
  return Math.max(sinceMs + lengthMs, watchedSinceMs + Math.min(lengthMs, CATCH_UP_MS));
}
