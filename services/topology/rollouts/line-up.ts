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
import type { Fleet } from "./fleet.js";
import { describeObstacle, type Obstacle, obstacleTo } from "./obstacles.js";

/** A cluster, and what its wave will set on it. */
export type Turn = Readonly<{
  cluster: Whole<Cluster>;
  values: RolloutValues;
  record: RolloutCluster;
  obstacle: Obstacle | undefined;
}>;
/** `records` is every cluster's, with those that have not been moved worked out afresh. */
export type LineUp = Readonly<{ records: RolloutCluster[]; waves: Turn[][] }>;

export const isPassedOver = ({ obstacle }: Turn): boolean => obstacle !== undefined && obstacle.kind !== "settling";

const isOpen = ({ state }: RolloutCluster): boolean => state === State.PENDING || state === State.SKIPPED;

/** A corrected target goes first to the clusters that the earlier one broke, then to the others that it reached. */
const rankOf = ({ record, cluster }: Turn): number => (record.earlier ? Number(isReady(cluster)) : 2);

export function lineUp(rollout: Whole<Rollout>, fleet: Fleet): LineUp {
  const { spec, status } = rollout;
  const fixed = status.clusters.filter((record) => !isOpen(record));
  const taken = new Set(fixed.map(({ uid }) => uid));
  const carried = new Map(
    status.clusters.filter((each) => isOpen(each) && each.earlier).map((each) => [each.uid, each]),
  );
  const turns: Turn[] = [];
  const skipped: RolloutCluster[] = [];
  for (const cluster of sortedByName(fleet.clusters.values())) {
    const { name, uid } = cluster.metadata;
    if (taken.has(uid) || !selects(spec, cluster)) continue;
    const values = valuesToSet(spec, cluster.spec);
    const { earlier, given } = carried.get(uid) ?? RolloutCluster.create();
    carried.delete(uid);
    if (fieldsIn(values).length === 0 && !earlier) {
      const message = reasonsToSkip(spec, cluster.spec).join(", and ");
      skipped.push(RolloutCluster.fromPartial({ name, uid, state: State.SKIPPED, message }));
      continue;
    }
    const obstacle = obstacleTo(cluster, rollout, fleet, earlier !== undefined);
    const message = [describeMove(cluster.spec, values), obstacle && `it ${describeObstacle(obstacle)}`]
      .filter(Boolean)
      .join("; ");
    const record = RolloutCluster.fromPartial({ name, uid, state: State.PENDING, message, earlier, given });
    turns.push({ cluster, values, record, obstacle });
  }
  turns.sort((a, b) => rankOf(a) - rankOf(b));

  const total = fixed.length + turns.length;
  const waves: Turn[][] = [];
  for (const queue of [turns.filter((turn) => !isPassedOver(turn)), turns.filter(isPassedOver)]) {
    while (queue.length > 0) {
      const wave = status.wave + waves.length + 1;
      const width = resolveAmount(spec.width[wave - 1] ?? spec.width.at(-1) ?? "1", total, Math.ceil);
      waves.push(queue.splice(0, width).map((turn) => ({ ...turn, record: { ...turn.record, wave } })));
    }
  }
  const released = [...carried.values()].map((record) => ({
    ...record,
    state: State.RELEASED,
    message: "it is no longer selected",
  }));
  return { waves, records: [...fixed, ...released, ...waves.flat().map(({ record }) => record), ...skipped] };
}
