// Sorts the clusters of a rollout that is being undone into waves: the original waves, in reverse order.
import {
  type ClusterSpec,
  type Rollout,
  type RolloutCluster,
  type RolloutValues,
  RolloutClusterState as State,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { groupBy } from "../../../libs/base/order.js";
import { describeMove, fieldsIn, valuesBy } from "../../../libs/model/rollout/targets.js";
import { clusterOf, type ProjectSnapshot } from "./fleet.js";
import type { ClusterMove, LineUp } from "./line-up.js";
import { claimOn } from "./obstacles.js";

/**
 * Returns the values that an undo puts back. A field that someone has changed since the rollout set it is left alone.
 */
export function valuesToRestore({ earlier, given }: RolloutCluster, spec: ClusterSpec): RolloutValues {
  return valuesBy((field) => (earlier && given?.[field] === spec[field] ? earlier[field] : ""));
}

export function lineUpUndo(rollout: Whole<Rollout>, fleet: Pick<ProjectSnapshot, "clusters" | "rollouts">): LineUp {
  const moves: ClusterMove[] = [];
  const records: RolloutCluster[] = [];
  for (const before of rollout.status.clusters) {
    const { record, move } = planUndoOf(before, rollout, fleet);
    records.push(record);
    if (move) moves.push(move);
  }

  moves.sort((a, b) => b.record.wave - a.record.wave);
  const waves = groupBy(moves, ({ record }) => String(record.wave));
  return { records, waves: [...waves.values()] };
}

/** Returns a cluster's new record, and its move if it still has to go back. */
function planUndoOf(
  before: RolloutCluster,
  rollout: Whole<Rollout>,
  fleet: Pick<ProjectSnapshot, "clusters" | "rollouts">,
): Readonly<{ record: RolloutCluster; move?: ClusterMove }> {
  if (before.state !== State.PENDING) return { record: before };
  const released = { ...before, state: State.RELEASED, earlier: undefined };

  const cluster = clusterOf(before, fleet.clusters);
  if (cluster === undefined) return { record: { ...released, message: "it has been deleted" } };
  const values = valuesToRestore(before, cluster.spec);
  const hasOtherClass = rollout.spec.class !== "" && rollout.spec.class !== cluster.spec.class;
  if (hasOtherClass || fieldsIn(values).length === 0)
    return { record: { ...released, message: "it has been given other values since" } };

  const record = { ...before, message: describeMove(cluster.spec, values) };
  return { record, move: { cluster, values, record, obstacle: claimOn(cluster, rollout, fleet) } };
}
