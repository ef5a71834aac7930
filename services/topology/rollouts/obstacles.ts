// What keeps a cluster out of the next wave.
import { conditionOf, isCurrent, isReady, READY, restingReason } from "../../../libs/api/conditions.js";
import { type Cluster, type Rollout, RolloutClusterState as State } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { compareText } from "../../../libs/base/order.js";
import { isAdvancing, isUnfinished } from "../../../libs/model/rollout/phases.js";
import { fieldsIn, selects, valuesToSet } from "../../../libs/model/rollout/targets.js";
import type { ProjectSnapshot } from "./fleet.js";
import { statusAfterEdit } from "./take-edit.js";

/** A wave waits for a cluster that is `settling`. With any other obstacle, the cluster is passed over. */
export type WaveObstacle =
  | Readonly<{ kind: "settling"; untilMs: number }>
  | Readonly<{ kind: "not-ready" | "paused" | "held" | "holds-upgrade" }>
  | Readonly<{ kind: "claimed"; by: Whole<Rollout> }>;

/** A cluster that has only just stopped being Ready keeps its place, so that the waves stay as `plan` showed them. */
const SETTLES_WITHIN_MS = 60_000;
const IN_A_WAVE: readonly State[] = [State.MOVING, State.SOAKING, State.FAILED];

export function byPrecedence({ metadata: a }: Whole<Rollout>, { metadata: b }: Whole<Rollout>): number {
  return Number(a.createdAt) - Number(b.createdAt) || compareText(a.name, b.name);
}

/**
 * Finds another rollout that has first claim on the cluster: one that is moving it now, or an older one that is going
 * to. A newer rollout never claims a cluster in advance, so two rollouts cannot wait for each other.
 */
export function claimOn(
  cluster: Whole<Cluster>,
  rollout: Whole<Rollout>,
  { rollouts }: Pick<ProjectSnapshot, "rollouts">,
): WaveObstacle | undefined {
  const by = rollouts.find((other) => {
    const status = statusAfterEdit(other);
    if (other.metadata.uid === rollout.metadata.uid || !isUnfinished(status)) return false;
    const record = status.clusters.find(({ uid }) => uid === cluster.metadata.uid);
    if (record?.movedAt) return IN_A_WAVE.includes(record.state);
    const wantsToMove = selects(other.spec, cluster) && fieldsIn(valuesToSet(other.spec, cluster.spec)).length > 0;
    const isOlder = byPrecedence(other, rollout) < 0;
    return wantsToMove && isOlder && isAdvancing(status) && !rollout.status.undoing;
  });
  return by && { kind: "claimed", by };
}

/** `isRepair` says that an earlier target of this rollout may have broken the cluster, so it need not be Ready. */
export function obstacleTo(
  cluster: Whole<Cluster>,
  rollout: Whole<Rollout>,
  fleet: ProjectSnapshot,
  isRepair: boolean,
): WaveObstacle | undefined {
  const claim = claimOn(cluster, rollout, fleet);
  if (claim) return claim;
  if (cluster.spec.paused) return { kind: "paused" };
  if (cluster.spec.holdUpgrade && valuesToSet(rollout.spec, cluster.spec).version) return { kind: "holds-upgrade" };
  if (isReady(cluster) || isRepair) return undefined;
  if (!isCurrent(cluster)) return { kind: "settling", untilMs: Number.POSITIVE_INFINITY };
  if (restingReason(cluster)) return { kind: "held" };
  const untilMs = Number(conditionOf(cluster, READY)?.since) + SETTLES_WITHIN_MS;
  return fleet.nowMs < untilMs ? { kind: "settling", untilMs } : { kind: "not-ready" };
}

export function describeObstacle(obstacle: WaveObstacle): string {
  switch (obstacle.kind) {
    case "settling":
      return "is not Ready yet";
    case "not-ready":
      return "is not Ready";
    case "paused":
      return "is paused";
    case "held":
      return "is held back";
    case "holds-upgrade":
      return "has holdUpgrade";
    case "claimed":
      return `is taken by Rollout ${obstacle.by.metadata.name}`;
  }
}
