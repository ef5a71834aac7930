// Sorts the clusters that have not been moved into waves. The controller and `plan` both use it.
import { isReady } from "../../../libs/api/conditions.js";
import {
  type Cluster,
  type Rollout,
  RolloutCluster,
  type RolloutValues,
  RolloutClusterState as State,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { sortedByName } from "../../../libs/base/order.js";
import { resolveAmount } from "../../../libs/model/cluster/amounts.js";
import { describeMove, fieldsIn, reasonsToSkip, selects, valuesToSet } from "../../../libs/model/rollout/targets.js";
import type { ProjectSnapshot } from "./fleet.js";
import { describeObstacle, obstacleTo, type WaveObstacle } from "./obstacles.js";

/** A cluster, and what its wave will set on it. */
export type ClusterMove = Readonly<{
  cluster: Whole<Cluster>;
  values: RolloutValues;
  record: RolloutCluster;
  obstacle: WaveObstacle | undefined;
}>;

export type LineUp = Readonly<{
  /** Every cluster's record. The records of clusters that have not been moved are worked out again each time. */
  records: RolloutCluster[];
  /** The waves that are still to come, in order. */
  waves: ClusterMove[][];
}>;

/** Whether the cluster goes to the back of the queue instead of holding up its wave. */
export const isPassedOver = ({ obstacle }: ClusterMove): boolean =>
  obstacle !== undefined && obstacle.kind !== "settling";

const isUnmoved = ({ state }: RolloutCluster): boolean => state === State.PENDING || state === State.SKIPPED;

/** A corrected target goes first to the clusters that the earlier target broke, then to the others that it reached. */
function rankOf({ record, cluster }: ClusterMove): number {
  if (!record.earlier) return 2;
  return isReady(cluster) ? 1 : 0;
}

/**
 * Cuts the queue into waves of the rollout's widths. Clusters that are passed over get waves of their own, at the end.
 */
function cutIntoWaves(
  moves: readonly ClusterMove[],
  { spec, status }: Whole<Rollout>,
  totalClusters: number,
): ClusterMove[][] {
  const waves: ClusterMove[][] = [];
  const unhindered = moves.filter((move) => !isPassedOver(move));
  const passedOver = moves.filter(isPassedOver);
  for (const queue of [unhindered, passedOver]) {
    while (queue.length > 0) {
      const wave = status.wave + waves.length + 1;
      // The last width applies to all later waves.
      const amount = spec.width[wave - 1] ?? spec.width.at(-1) ?? "1";
      const taken = queue.splice(0, resolveAmount(amount, totalClusters, Math.ceil));
      waves.push(taken.map((move) => ({ ...move, record: { ...move.record, wave } })));
    }
  }
  return waves;
}

export function lineUp(rollout: Whole<Rollout>, fleet: ProjectSnapshot): LineUp {
  const { spec, status } = rollout;
  const moved = status.clusters.filter((record) => !isUnmoved(record));
  const movedUids = new Set(moved.map(({ uid }) => uid));
  // These clusters were moved to an earlier target of this rollout. Their records keep the values for an undo.
  const retargeted = status.clusters.filter((record) => isUnmoved(record) && record.earlier);
  const carried = new Map(retargeted.map((record) => [record.uid, record]));

  const moves: ClusterMove[] = [];
  const skipped: RolloutCluster[] = [];
  for (const cluster of sortedByName(fleet.clusters.values())) {
    const { name, uid } = cluster.metadata;
    if (movedUids.has(uid) || !selects(spec, cluster)) continue;
    const values = valuesToSet(spec, cluster.spec);
    const { earlier, given } = carried.get(uid) ?? RolloutCluster.create();
    carried.delete(uid);
    if (fieldsIn(values).length === 0 && !earlier) {
      const message = reasonsToSkip(spec, cluster.spec).join(", and ");
      skipped.push(RolloutCluster.fromPartial({ name, uid, state: State.SKIPPED, message }));
      continue;
    }
    const obstacle = obstacleTo(cluster, rollout, fleet, earlier !== undefined);
    const clauses = [describeMove(cluster.spec, values), obstacle && `it ${describeObstacle(obstacle)}`];
    const message = clauses.filter(Boolean).join("; ");
    const record = RolloutCluster.fromPartial({ name, uid, state: State.PENDING, message, earlier, given });
    moves.push({ cluster, values, record, obstacle });
  }

  moves.sort((a, b) => rankOf(a) - rankOf(b));
  const waves = cutIntoWaves(moves, rollout, moved.length + moves.length);
  const pending = waves.flat().map(({ record }) => record);
  const released = [...carried.values()].map((record) => ({
    ...record,
    state: State.RELEASED,
    message: "it is no longer selected",
  }));
  return { waves, records: [...moved, ...released, ...pending, ...skipped] };
}
