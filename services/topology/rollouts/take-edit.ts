import { deepEqual } from "fast-equals";
import {
  type Rollout,
  RolloutClusterState,
  RolloutPhase,
  type RolloutStatus,
  RolloutTarget,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";

/**
 * Returns the status that follows from an edit of the spec that the controller has not seen yet. A new target restarts
 * the rollout from its first wave. Any other edit applies to the waves that remain.
 */
export function statusAfterEdit({ metadata, spec, status }: Whole<Rollout>): RolloutStatus {
  if (status.observedGeneration >= metadata.generation) return status;
  const target = RolloutTarget.fromPartial(spec);
  const seen = { ...status, observedGeneration: metadata.generation, target, selector: spec.selector };
  const wasDone = status.phase === RolloutPhase.DONE;
  if (deepEqual(target, status.target)) {
    // Only a new selector reopens a finished rollout. Otherwise an edit of its soak could undo what later rollouts did.
    const reopens = wasDone && !status.undoing && !deepEqual(spec.selector, status.selector);
    return reopens ? { ...seen, phase: RolloutPhase.RUNNING } : seen;
  }

  // An undo must go back to the values from before the abandoned target, so these records are carried over.
  const clusters = status.clusters
    .filter(({ earlier }) => earlier && !wasDone)
    .map((record) => ({ ...record, state: RolloutClusterState.PENDING, movedAt: undefined, since: undefined }));
  const phase = status.phase === RolloutPhase.PAUSED ? RolloutPhase.PAUSED : RolloutPhase.RUNNING;
  return { ...seen, phase, undoing: false, wave: 0, clusters };
}
