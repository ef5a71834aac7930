// Judges a cluster of the current wave.
import { conditionOf, isCurrent, isReady, READY, restingReason } from "../../../libs/api/conditions.js";
import {
  type Cluster,
  type Rollout,
  type RolloutCluster,
  RolloutClusterState as State,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { durationMs, formatDuration } from "../../../libs/api/units.js";
import { fieldsIn, selects } from "../../../libs/model/rollout/targets.js";
import { clusterOf, endOf, type Fleet } from "./fleet.js";

/** Waiting does not mend these. */
const HOPELESS = ["InvalidConfiguration", "UnsupportedChange"];

export const isInWave = ({ state }: RolloutCluster): boolean => state === State.MOVING || state === State.SOAKING;

export function deadlineOf({ since }: RolloutCluster, { spec }: Whole<Rollout>, fleet: Fleet): number {
  return since ? endOf(since.getTime(), durationMs(spec.deadline), fleet) : Number.POSITIVE_INFINITY;
}

function troubleOf(cluster: Whole<Cluster>): string {
  return (isCurrent(cluster) && conditionOf(cluster, READY)?.message) || "its status does not show the edit yet";
}

function lastingFault(cluster: Whole<Cluster>, { movedAt }: RolloutCluster, fleet: Fleet): string | undefined {
  if (!isCurrent(cluster)) return undefined;
  const hopeless = cluster.status.waits.find(({ reason }) => HOPELESS.includes(reason));
  // A machine from before the edit may be the very one that the edit replaces.
  const failed = fleet
    .machinesOf(cluster.metadata.name)
    .find(
      ({ metadata, status }) =>
        status.failure?.terminal && !metadata.deletingSince && Number(metadata.createdAt) >= Number(movedAt),
    );
  return (
    hopeless?.message ??
    (failed && `its machine ${failed.metadata.name} cannot start: ${failed.status.failure?.message}`)
  );
}

export function followCluster(record: RolloutCluster, rollout: Whole<Rollout>, fleet: Fleet): RolloutCluster {
  if (!isInWave(record)) return record;
  const end = (state: State, message: string): RolloutCluster => ({ ...record, state, message, since: undefined });
  const cluster = clusterOf(record, fleet.clusters);
  if (cluster === undefined) return end(State.RELEASED, "it has been deleted");
  if (!selects(rollout.spec, cluster)) return end(State.RELEASED, "it is no longer selected");
  const takenBack = fieldsIn(record.given).find((field) => record.given?.[field] !== cluster.spec[field]);
  if (takenBack) return end(State.RELEASED, `its ${takenBack} has been set to ${cluster.spec[takenBack]} since`);

  // A pause or a hold is someone's wish, so it is no failure and uses up no time.
  if (cluster.spec.paused || restingReason(cluster)) return end(State.MOVING, record.message);
  const now = new Date(fleet.nowMs);
  const { generation } = cluster.metadata;
  if (record.state === State.SOAKING) {
    // Someone's edit, such as a larger group, explains why it is not Ready.
    if (generation !== record.readyGeneration)
      return followCluster({ ...record, state: State.MOVING, since: now }, rollout, fleet);
    if (!isReady(cluster)) return end(State.FAILED, `it did not stay Ready: ${troubleOf(cluster)}`);
    const hasFlapped = Number(conditionOf(cluster, READY)?.since) > Number(record.since);
    return hasFlapped ? end(State.FAILED, "it did not stay Ready, though it is Ready again") : record;
  }
  if (isReady(cluster)) {
    if (rollout.status.undoing) return end(State.UNDONE, record.message);
    const since = new Date(Math.max(fleet.nowMs, Number(conditionOf(cluster, READY)?.since ?? 0)));
    return { ...record, state: State.SOAKING, since, readyGeneration: generation };
  }
  const fault = lastingFault(cluster, record, fleet);
  if (fault) return end(State.FAILED, fault);
  if (fleet.nowMs < deadlineOf(record, rollout, fleet)) return { ...record, since: record.since ?? now };
  return end(
    State.FAILED,
    `it was not Ready within ${formatDuration(durationMs(rollout.spec.deadline))}: ${troubleOf(cluster)}`,
  );
}
