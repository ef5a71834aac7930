// Decides whether a cluster of the current wave is still moving, is soaking, or has failed.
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
import { clusterOf, endOf, type ProjectSnapshot } from "./fleet.js";

/** A cluster that waits for one of these reasons will not become Ready until someone edits it. */
const PERMANENT_FAULTS = ["InvalidConfiguration", "UnsupportedChange"];

export const isInWave = ({ state }: RolloutCluster): boolean => state === State.MOVING || state === State.SOAKING;

export function deadlineOf({ since }: RolloutCluster, { spec }: Whole<Rollout>, fleet: ProjectSnapshot): number {
  return since ? endOf(since.getTime(), durationMs(spec.deadline), fleet) : Number.POSITIVE_INFINITY;
}

function whyNotReady(cluster: Whole<Cluster>): string {
  const message = isCurrent(cluster) ? conditionOf(cluster, READY)?.message : undefined;
  return message || "its status does not show the edit yet";
}

/** Describes a fault that makes it pointless to wait for the deadline. */
function findPermanentFault(
  cluster: Whole<Cluster>,
  { movedAt }: RolloutCluster,
  fleet: ProjectSnapshot,
): string | undefined {
  if (!isCurrent(cluster)) return undefined;
  const wait = cluster.status.waits.find(({ reason }) => PERMANENT_FAULTS.includes(reason));
  if (wait) return wait.message;

  // Older machines do not count, because a failed one may be the very machine that the edit replaces.
  const newMachines = fleet
    .machinesOf(cluster.metadata.name)
    .filter(({ metadata }) => Number(metadata.createdAt) >= Number(movedAt));
  const failed = newMachines.find(({ metadata, status }) => status.failure?.terminal && !metadata.deletingSince);
  return failed && `its machine ${failed.metadata.name} cannot start: ${failed.status.failure?.message}`;
}

/** Puts a record in a state in which neither a deadline nor a soak is running. */
function withClockStopped(record: RolloutCluster, state: State, message: string): RolloutCluster {
  return { ...record, state, message, since: undefined };
}

function followSoaking(record: RolloutCluster, cluster: Whole<Cluster>): RolloutCluster {
  if (!isReady(cluster))
    return withClockStopped(record, State.FAILED, `it did not stay Ready: ${whyNotReady(cluster)}`);
  const hasFlapped = Number(conditionOf(cluster, READY)?.since) > Number(record.since);
  if (hasFlapped) return withClockStopped(record, State.FAILED, "it did not stay Ready, though it is Ready again");
  return record;
}

function followMoving(
  record: RolloutCluster,
  cluster: Whole<Cluster>,
  rollout: Whole<Rollout>,
  fleet: ProjectSnapshot,
): RolloutCluster {
  if (isReady(cluster)) {
    // An undo has no soak.
    if (rollout.status.undoing) return withClockStopped(record, State.UNDONE, record.message);
    const readySinceMs = Number(conditionOf(cluster, READY)?.since ?? 0);
    const since = new Date(Math.max(fleet.nowMs, readySinceMs));
    return { ...record, state: State.SOAKING, since, readyGeneration: cluster.metadata.generation };
  }

  const fault = findPermanentFault(cluster, record, fleet);
  if (fault) return withClockStopped(record, State.FAILED, fault);
  if (fleet.nowMs < deadlineOf(record, rollout, fleet))
    return { ...record, since: record.since ?? new Date(fleet.nowMs) };

  const deadline = formatDuration(durationMs(rollout.spec.deadline));
  return withClockStopped(record, State.FAILED, `it was not Ready within ${deadline}: ${whyNotReady(cluster)}`);
}

/** Brings the rollout's record of one cluster up to date. A record outside the current wave is returned unchanged. */
export function followCluster(record: RolloutCluster, rollout: Whole<Rollout>, fleet: ProjectSnapshot): RolloutCluster {
  if (!isInWave(record)) return record;

  const cluster = clusterOf(record, fleet.clusters);
  if (cluster === undefined) return withClockStopped(record, State.RELEASED, "it has been deleted");
  if (!selects(rollout.spec, cluster)) return withClockStopped(record, State.RELEASED, "it is no longer selected");
  const overridden = fieldsIn(record.given).find((field) => record.given?.[field] !== cluster.spec[field]);
  if (overridden)
    return withClockStopped(
      record,
      State.RELEASED,
      `its ${overridden} has been set to ${cluster.spec[overridden]} since`,
    );

  // Someone chose to pause or hold the cluster, so that is not a failure and does not count against the deadline.
  if (cluster.spec.paused || restingReason(cluster)) return withClockStopped(record, State.MOVING, record.message);
  if (record.state === State.MOVING) return followMoving(record, cluster, rollout, fleet);
  if (cluster.metadata.generation === record.readyGeneration) return followSoaking(record, cluster);

  // An edit during the soak, such as a larger group, explains a cluster that is not Ready. It gets a new deadline.
  const restarted = { ...record, state: State.MOVING, since: new Date(fleet.nowMs) };
  return followMoving(restarted, cluster, rollout, fleet);
}
