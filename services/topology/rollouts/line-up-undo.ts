// The way back: the waves as they were, last first.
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
import { clusterOf, type Fleet } from "./fleet.js";
import type { LineUp, Turn } from "./line-up.js";
import { claimOn } from "./obstacles.js";

/** A field that has been set to something else since is no longer this rollout's to put back. */
export function valuesToRestore({ earlier, given }: RolloutCluster, spec: ClusterSpec): RolloutValues {
  return valuesBy((field) => (earlier && given?.[field] === spec[field] ? earlier[field] : ""));
}

export function lineUpUndo(rollout: Whole<Rollout>, fleet: Pick<Fleet, "clusters" | "rollouts">): LineUp {
  const turns: Turn[] = [];
  const records = rollout.status.clusters.map((before): RolloutCluster => {
    if (before.state !== State.PENDING) return before;
    const release = (message: string): RolloutCluster => ({
      ...before,
      state: State.RELEASED,
      earlier: undefined,
      message,
    });
    const cluster = clusterOf(before, fleet.clusters);
    if (cluster === undefined) return release("it has been deleted");
    const values = valuesToRestore(before, cluster.spec);
    const isRebased = rollout.spec.class !== "" && rollout.spec.class !== cluster.spec.class;
    if (isRebased || fieldsIn(values).length === 0) return release("it has been given other values since");
    const record = { ...before, message: describeMove(cluster.spec, values) };
    turns.push({ cluster, values, record, obstacle: claimOn(cluster, rollout, fleet) });
    return record;
  });
  turns.sort((a, b) => b.record.wave - a.record.wave);
  return { records, waves: [...groupBy(turns, ({ record }) => String(record.wave)).values()] };
}
