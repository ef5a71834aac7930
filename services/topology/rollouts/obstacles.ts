// What keeps a cluster out of the next wave.
import { conditionOf, isCurrent, isReady, READY, restingReason } from "../../../libs/api/conditions.js";
import { type Cluster, type Rollout, RolloutClusterState as State } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { compareText } from "../../../libs/base/order.js";
import { isAdvancing, isUnfinished } from "../../../libs/model/rollout/phases.js";
import { fieldsIn, selects, valuesToSet } from "../../../libs/model/rollout/targets.js";
import type { Fleet } from "./fleet.js";
import { takeEdit } from "./take-edit.js";

/** A wave waits for a cluster that is `settling`, and goes without the others. */
export type Obstacle =
  | Readonly<{ kind: "settling"; untilMs: number }>
  | Readonly<{ kind: "not-ready" | "paused" | "held" | "holds-upgrade" }>
  | Readonly<{ kind: "claimed"; by: Whole<Rollout> }>;

/** So that a passing change does not reshuffle the waves that `plan` showed. */
const SETTLES_WITHIN_MS = 60_000;
const IN_A_WAVE: readonly State[] = [State.MOVING, State.SOAKING, State.FAILED];

export function byPrecedence({ metadata: a }: Whole<Rollout>, { metadata: b }: Whole<Rollout>): number {
  return Number(a.createdAt) - Number(b.createdAt) || compareText(a.name, b.name);
}

/** Only an older rollout is waited for before it has started on a cluster, so no two wait for each other. */
export function claimOn(
  cluster: Whole<Cluster>,
  rollout: Whole<Rollout>,
  { rollouts }: Pick<Fleet, "rollouts">,
): Obstacle | undefined {
  const by = rollouts.find((other) => {
    const status = takeEdit(other);
    if (other.metadata.uid === rollout.metadata.uid || !isUnfinished(status)) return false;
    const record = status.clusters.find(({ uid }) => uid === cluster.metadata.uid);
    if (record?.movedAt) return IN_A_WAVE.includes(record.state);
    const wants = selects(other.spec, cluster) && fieldsIn(valuesToSet(other.spec, cluster.spec)).length > 0;
    return wants && isAdvancing(status) && !rollout.status.undoing && byPrecedence(other, rollout) < 0;
  });
  return by && { kind: "claimed", by };
}

/** `isRepair` is for a cluster that this rollout may itself have broken, with an earlier target. */
export function obstacleTo(
  cluster: Whole<Cluster>,
  rollout: Whole<Rollout>,
  fleet: Fleet,
  isRepair: boolean,
): Obstacle | undefined {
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

export function describeObstacle(obstacle: Obstacle): string {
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
