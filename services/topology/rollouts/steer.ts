import { type Rollout, RolloutAction, type SteerRolloutRequest } from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { type ApiError, failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import { retryConflicts, type Store } from "../../../libs/store/store.js";
import { updateStatus } from "../../../libs/store/writes.js";
import { getResource } from "../../../libs/system/resources/reads.js";
import { admitMoves } from "./admit-moves.js";
import { byName } from "./fleet.js";
import { lineUpUndo } from "./line-up-undo.js";
import { type Action, planSteering } from "./plan-steering.js";
import { reportRollout } from "./report.js";
import { takeEdit } from "./take-edit.js";

const WORDS: Readonly<Record<Action, Readonly<{ verb: string; reason: string }>>> = {
  [RolloutAction.PAUSE]: { verb: "pause", reason: "Paused" },
  [RolloutAction.RESUME]: { verb: "resume", reason: "Resumed" },
  [RolloutAction.ABORT]: { verb: "abort", reason: "Aborted" },
  [RolloutAction.UNDO]: { verb: "undo", reason: "UndoRequested" },
};

const isAction = (action: RolloutAction): action is Action => action in WORDS;

/** The whole way back is admitted first, so that an undo that cannot end does not begin. */
async function objectionToUndo(store: Store, rollout: Whole<Rollout>): Promise<string | undefined> {
  const clusters = byName(await store.all(kinds.cluster, rollout.metadata.project));
  const { waves } = lineUpUndo(rollout, { clusters, rollouts: [] });
  const [refusal] = (await admitMoves(rollout, waves.flat(), store)).refusals;
  return refusal && `Cluster ${refusal[0]} cannot go back: ${refusal[1]}; go forward to a later target instead`;
}

export function steerRollout(store: Store, request: SteerRolloutRequest, actor: string): Promise<Whole<Rollout>> {
  const { action } = request;
  if (!isAction(action)) throw invalidArgument("action", "is required; one of pause, resume, abort, undo");
  const { verb, reason } = WORDS[action];
  const refuse = (why: string): ApiError =>
    failedPrecondition("NOT_STEERABLE", `cannot ${verb} Rollout ${request.name}: ${why}`);

  return retryConflicts(async () => {
    const [rollout, nowMs] = [await getResource(store, kinds.rollout, request), Date.now()];
    // An edit that the controller has not seen yet comes first, or it would wipe this out.
    const steering = planSteering(takeEdit(rollout), action, nowMs);
    if (steering.kind === "refused") throw refuse(steering.why);
    if (steering.kind === "unchanged") return rollout;
    const status = { ...steering.status, steeredBy: actor };
    const objection = action === RolloutAction.UNDO && (await objectionToUndo(store, { ...rollout, status }));
    if (objection) throw refuse(objection);

    const write = updateStatus(
      kinds.rollout,
      rollout,
      reportRollout(rollout, { status, wait: { kind: "stopped" } }, nowMs),
    );
    const message = status.wave > 0 ? `at wave ${status.wave}` : "before the first wave";
    const events = [{ subject: referenceTo(kinds.rollout, rollout), reason, message }];
    const revision = await store.commit({ writes: [write], events, actor });
    return { ...write.resource, metadata: { ...write.resource.metadata, revision } };
  });
}
