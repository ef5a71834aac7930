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

export type Action = Exclude<RolloutAction, typeof RolloutAction.UNSPECIFIED>;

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

export function planSteering(status: RolloutStatus, action: Action, nowMs: number): Steering {
  const { phase, undoing, clusters } = status;
  const to = (change: Partial<RolloutStatus>): Steering => ({ kind: "changed", status: { ...status, ...change } });
  if (action === RolloutAction.UNDO) {
    if (undoing && (phase === RolloutPhase.RUNNING || phase === RolloutPhase.DONE)) return UNCHANGED;
    if (undoing && phase !== RolloutPhase.ABORTED) return planSteering(status, RolloutAction.RESUME, nowMs);
    if (!clusters.some(({ earlier }) => earlier))
      return { kind: "refused", why: `it has moved no cluster${isUnfinished(status) ? "; to end it, abort it" : ""}` };
    return to({ phase: RolloutPhase.RUNNING, undoing: true, clusters: clusters.flatMap(turnedBack) });
  }
  if (action === RolloutAction.ABORT && phase === RolloutPhase.ABORTED) return UNCHANGED;
  if (!isUnfinished(status)) {
    const ended = phase === RolloutPhase.ABORTED ? "has been aborted" : undoing ? "has been undone" : "is done";
    return { kind: "refused", why: `it ${ended}; to move clusters again, change its target or declare a new Rollout` };
  }
  switch (action) {
    case RolloutAction.PAUSE:
      return phase === RolloutPhase.RUNNING ? to({ phase: RolloutPhase.PAUSED }) : UNCHANGED;
    case RolloutAction.RESUME:
      if (phase === RolloutPhase.RUNNING) return UNCHANGED;
      return to({ phase: RolloutPhase.RUNNING, clusters: clusters.map((record) => retried(record, new Date(nowMs))) });
    case RolloutAction.ABORT:
      return to({ phase: RolloutPhase.ABORTED, clusters: clusters.map(abandoned) });
  }
}
