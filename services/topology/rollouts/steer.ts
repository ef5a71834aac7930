import { type Rollout, RolloutAction, type RolloutSpec, type SteerRolloutRequest } from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { refusalOf } from "../../../libs/model/destruction/consent.js";
import { withConfirmations } from "../../../libs/model/destruction/rollout-consent.js";
import { type ApiError, failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import { getResource } from "../../../libs/server/resources/reads.js";
import { retryConflicts, type Store } from "../../../libs/store/store.js";
import { update } from "../../../libs/store/writes.js";
import { type AdmittedMoves, admitMoves } from "./admit-moves.js";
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
async function admitUndo(store: Store, rollout: Whole<Rollout>): Promise<AdmittedMoves> {
  const clusters = byName(await store.all(kinds.cluster, rollout.metadata.project));
  const { waves } = lineUpUndo(rollout, { clusters, rollouts: [] });
  return admitMoves(rollout, waves.flat(), store);
}

/** Going back replaces machines as going forward did, and is confirmed anew. Returns the spec with that noted. */
async function confirmUndo(store: Store, rollout: Whole<Rollout>, allowDestroy: boolean): Promise<RolloutSpec> {
  const { losses, refusals } = await admitUndo(store, rollout);
  const unconfirmed = refusalOf(losses, { from: "request", allowDestroy });
  if (unconfirmed) throw unconfirmed;
  const [name, why] =
    [...refusals].find(([refused]) => !losses.some(({ cluster }) => cluster.metadata.name === refused)) ?? [];
  if (name) {
    const objection = `Cluster ${name} cannot go back: ${why}; go forward to a later target instead`;
    throw failedPrecondition("NOT_STEERABLE", `cannot undo Rollout ${rollout.metadata.name}: ${objection}`);
  }
  const destructions = losses.flatMap((each) => each.destructions);
  return { ...rollout.spec, confirmedGroups: withConfirmations(rollout.spec.confirmedGroups, destructions) };
}

export function steerRollout(store: Store, request: SteerRolloutRequest, actor: string): Promise<Whole<Rollout>> {
  const { action } = request;
  if (!isAction(action)) throw invalidArgument("action", "is required; one of pause, resume, abort, undo");
  const { verb, reason } = WORDS[action];
  const refuse = (why: string): ApiError =>
    failedPrecondition("NOT_STEERABLE", `cannot ${verb} Rollout ${request.name}: ${why}`);

  return retryConflicts(async () => {
    const rollout = await getResource(store, kinds.rollout, request);
    const nowMs = Date.now();
    // An edit that the controller has not seen yet comes first, or it would wipe this out.
    const steering = planSteering(takeEdit(rollout), action, nowMs);
    if (steering.kind === "refused") throw refuse(steering.why);
    const isUndo = action === RolloutAction.UNDO;
    // An undo that is under way may have stopped for want of a confirmation, which asking again gives.
    if (steering.kind === "unchanged" && !(isUndo && request.allowDestroy)) return rollout;
    const status = { ...(steering.kind === "unchanged" ? takeEdit(rollout) : steering.status), steeredBy: actor };
    const spec = isUndo
      ? await confirmUndo(store, { ...rollout, status }, request.allowDestroy ?? false)
      : rollout.spec;

    const write = update(kinds.rollout, rollout, {
      spec,
      status: reportRollout(rollout, { status, wait: { kind: "stopped" } }, nowMs),
    });
    const message = status.wave > 0 ? `at wave ${status.wave}` : "before the first wave";
    const events = [{ subject: referenceTo(kinds.rollout, rollout), reason, message }];
    const revision = await store.commit({ writes: [write], events, actor });
    return { ...write.resource, metadata: { ...write.resource.metadata, revision } };
  });
}
