// What the reconciler remembers about each pipeline, and the questions that it asks of both together.
import type { Assignment } from "../../../libs/api/index.js";
import type { PipelineName } from "./drivers/area.js";
import type { PassResult, Pipeline } from "./pipeline.js";
import type { ChangeProgress } from "./trial/trial.js";

export type FinishedPass = Readonly<{
  assignment: Assignment;
  /** Whether the pass converged on the state that the host rolled back to, instead of the assignment's own. */
  isFallback: boolean;
  result: PassResult;
  startedAtMs: number;
}>;

export type PipelineState = {
  readonly name: PipelineName;
  readonly pipeline: Pipeline;
  finished?: FinishedPass;
  /** The last pass that left nothing to do. Any later step repairs drift, even if it first has to wait for a lock. */
  settled?: FinishedPass;
  /** The state id of the last pass that began. */
  begunStateId?: string;
  /** Whether steps are being taken. A pass that only observes is not working. */
  working: boolean;
  /** Whether another pass has been asked for. */
  due: boolean;
};

/** Whether every pipeline has reached this very assignment, with nothing left to do. */
export function isSettled(states: readonly PipelineState[], assignment: Assignment): boolean {
  return states.every(({ finished, working }) => {
    if (working || finished?.assignment !== assignment || finished.isFallback) return false;
    return finished.result.problems.length === 0 && finished.result.pending.length === 0;
  });
}

/** Returns how far the pipelines have come, once they have done all they can under this state and permit. */
export function progressUnder(
  states: readonly PipelineState[],
  { stateId, permit, wavesOnly }: Assignment,
): ChangeProgress | undefined {
  const results: PassResult[] = [];
  for (const { finished, working } of states) {
    if (working || finished === undefined || finished.isFallback) return undefined;
    if (finished.assignment.stateId !== stateId || finished.assignment.permit !== permit) return undefined;
    results.push(finished.result);
  }

  // Only a wave's permit leaves steps out on purpose. They get a permit and a trial of their own afterwards.
  const isPartial = results.some(({ pending }) => pending.length > 0);
  if (isPartial && !wavesOnly) return undefined;

  const problems = results.flatMap((result) => result.problems);
  return problems.some(({ waiting }) => waiting) ? undefined : { problems, isPartial };
}
