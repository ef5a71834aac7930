import { deepEqual } from "fast-equals";
import {
  type Rollout,
  RolloutClusterState,
  RolloutPhase,
  type RolloutStatus,
  RolloutTarget,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";

/** The status from which the current spec goes on. A new target starts again; any other edit holds from here. */
export function takeEdit({ metadata, spec, status }: Whole<Rollout>): RolloutStatus {
  if (status.observedGeneration >= metadata.generation) return status;
  const target = RolloutTarget.fromPartial(spec);
  const seen = { ...status, observedGeneration: metadata.generation, target, selector: spec.selector };
  const wasDone = status.phase === RolloutPhase.DONE;
  if (deepEqual(target, status.target)) {
    // A mere edit of its soak must not take clusters back to a target that later rollouts have left behind.
    const reopens = wasDone && !status.undoing && !deepEqual(spec.selector, status.selector);
    return reopens ? { ...seen, phase: RolloutPhase.RUNNING } : seen;
  }

  // An undo must lead back to what was there before the unfinished attempt, not to the target that was given up.
  const clusters = status.clusters
    .filter(({ earlier }) => earlier && !wasDone)
    .map((record) => ({ ...record, state: RolloutClusterState.PENDING, movedAt: undefined, since: undefined }));
  const phase = status.phase === RolloutPhase.PAUSED ? RolloutPhase.PAUSED : RolloutPhase.RUNNING;
  return { ...seen, phase, undoing: false, wave: 0, clusters };
}
