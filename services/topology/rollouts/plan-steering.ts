// What pausing, resuming, aborting and undoing do to a rollout's status.
import {
  RolloutAction,
  type RolloutCluster,
  RolloutPhase,
  type RolloutStatus,
  RolloutClusterState as State,
} from "../../../libs/api/index.js";
import { isUnfinished } from "../../../libs/model/rollout/phases.js";
import { describeMove } from "../../../libs/model/rollout/targets.js";
import { isInWave } from "./follow-cluster.js";

export type Steering =
  | Readonly<{ kind: "changed"; status: RolloutStatus }>
  | Readonly<{ kind: "unchanged" }>
  | Readonly<{ kind: "refused"; why: string }>;

export type SteeringAction = Exclude<RolloutAction, typeof RolloutAction.UNSPECIFIED>;

const UNCHANGED: Steering = { kind: "unchanged" };

function retried(record: RolloutCluster, now: Date): RolloutCluster {
  if (record.state !== State.FAILED) return record;
  const { movedAt, earlier, given } = record;
  if (movedAt === undefined) return { ...record, state: State.PENDING };
  const message = earlier && given ? describeMove(earlier, given) : "back to its earlier values";
  return { ...record, state: State.MOVING, since: now, message };
}

function abandoned(record: RolloutCluster): RolloutCluster {
  const message = "the rollout was aborted";
  if (record.state === State.PENDING && !record.earlier) return { ...record, state: State.SKIPPED, wave: 0, message };
  const isOpen = isInWave(record) || record.state === State.PENDING;
  return isOpen ? { ...record, state: State.RELEASED, since: undefined, message } : record;
}

function turnedBack(record: RolloutCluster): RolloutCluster[] {
  if (record.earlier) return [{ ...record, state: State.PENDING, movedAt: undefined, since: undefined }];
  return record.state === State.UNDONE ? [record] : [];
}

function changed(status: RolloutStatus, change: Partial<RolloutStatus>): Steering {
  return { kind: "changed", status: { ...status, ...change } };
}

function refuseBecauseEnded({ phase, undoing }: RolloutStatus): Steering {
  let ended = undoing ? "has been undone" : "is done";
  if (phase === RolloutPhase.ABORTED) ended = "has been aborted";
  return { kind: "refused", why: `it ${ended}; to move clusters again, change its target or declare a new Rollout` };
}

function planPause(status: RolloutStatus): Steering {
  if (!isUnfinished(status)) return refuseBecauseEnded(status);
  if (status.phase !== RolloutPhase.RUNNING) return UNCHANGED;
  return changed(status, { phase: RolloutPhase.PAUSED });
}

function planResume(status: RolloutStatus, nowMs: number): Steering {
  if (!isUnfinished(status)) return refuseBecauseEnded(status);
  if (status.phase === RolloutPhase.RUNNING) return UNCHANGED;
  const clusters = status.clusters.map((record) => retried(record, new Date(nowMs)));
  return changed(status, { phase: RolloutPhase.RUNNING, clusters });
}

function planAbort(status: RolloutStatus): Steering {
  if (status.phase === RolloutPhase.ABORTED) return UNCHANGED;
  if (!isUnfinished(status)) return refuseBecauseEnded(status);
  return changed(status, { phase: RolloutPhase.ABORTED, clusters: status.clusters.map(abandoned) });
}

function planUndo(status: RolloutStatus, nowMs: number): Steering {
  const { phase, undoing, clusters } = status;
  if (undoing && (phase === RolloutPhase.RUNNING || phase === RolloutPhase.DONE)) return UNCHANGED;
  // Asking again for an undo that is paused or has failed resumes it.
  if (undoing && phase !== RolloutPhase.ABORTED) return planResume(status, nowMs);

  const hasMovedAny = clusters.some(({ earlier }) => earlier);
  if (!hasMovedAny) {
    const remedy = isUnfinished(status) ? "; to end it, abort it" : "";
    return { kind: "refused", why: `it has moved no cluster${remedy}` };
  }
  return changed(status, { phase: RolloutPhase.RUNNING, undoing: true, clusters: clusters.flatMap(turnedBack) });
}

export function planSteering(status: RolloutStatus, action: SteeringAction, nowMs: number): Steering {
  switch (action) {
    case RolloutAction.PAUSE:
      return planPause(status);
    case RolloutAction.RESUME:
      return planResume(status, nowMs);
    case RolloutAction.ABORT:
      return planAbort(status);
    case RolloutAction.UNDO:
      return planUndo(status, nowMs);
  }
}
