// What a rollout's status amounts to.
import { RolloutPhase, type RolloutStatus, RolloutClusterState as State } from "../../api/index.js";

export function isUnfinished({ phase }: RolloutStatus): boolean {
  return phase !== RolloutPhase.DONE && phase !== RolloutPhase.ABORTED;
}

/** It may yet move clusters to its target. */
export function isAdvancing(status: RolloutStatus): boolean {
  return isUnfinished(status) && !status.undoing;
}

export type RolloutProgress = Readonly<{ arrived: number; total: number; waves: number }>;

/** During an undo, a cluster arrives when it is back. */
export function progressOf({ clusters }: RolloutStatus): RolloutProgress {
  const counted = clusters.filter(({ state }) => state !== State.SKIPPED && state !== State.RELEASED);
  const there: readonly State[] = [State.SOAKING, State.DONE, State.UNDONE];
  return {
    arrived: counted.filter(({ state }) => there.includes(state)).length,
    total: counted.length,
    waves: clusters.reduce((last, { wave }) => Math.max(last, wave), 0),
  };
}
