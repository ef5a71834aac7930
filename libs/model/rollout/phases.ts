// Interprets a rollout's status.
import { RolloutPhase, type RolloutStatus, RolloutClusterState as State } from "../../api/index.js";

export function isUnfinished({ phase }: RolloutStatus): boolean {
  return phase !== RolloutPhase.DONE && phase !== RolloutPhase.ABORTED;
}

/** Whether the rollout may yet move clusters to its target. */
export function isAdvancing(status: RolloutStatus): boolean {
  return isUnfinished(status) && !status.undoing;
}

export type RolloutProgress = Readonly<{ arrived: number; total: number; waves: number }>;

/** Counts the clusters that have arrived. During an undo, a cluster has arrived when it is back where it was. */
export function progressOf({ clusters }: RolloutStatus): RolloutProgress {
  const counted = clusters.filter(({ state }) => state !== State.SKIPPED && state !== State.RELEASED);
  const arrivedStates: readonly State[] = [State.SOAKING, State.DONE, State.UNDONE];
  return {
    arrived: counted.filter(({ state }) => arrivedStates.includes(state)).length,
    total: counted.length,
    waves: clusters.reduce((last, { wave }) => Math.max(last, wave), 0),
  };
}
