import { type Rollout, RolloutAction, type RolloutSpec, type SteerRolloutRequest } from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { mapByName } from "../../../libs/base/order.js";
import { refusalOf } from "../../../libs/model/destruction/consent.js";
import { withConfirmations } from "../../../libs/model/destruction/rollout-consent.js";
import { type ApiError, failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import { getResource } from "../../../libs/server/resources/reads.js";
import { retryConflicts, type Store } from "../../../libs/store/store.js";
import { update } from "../../../libs/store/writes.js";
import { type AdmittedMoves, admitMoves } from "./admit-moves.js";
import { lineUpUndo } from "./line-up-undo.js";
import { planSteering, type SteeringAction } from "./plan-steering.js";
import { reportRollout } from "./report.js";
import { statusAfterEdit } from "./take-edit.js";

/** Each action's verb for error messages, and the reason of its event. */
const ACTION_NAMES: Readonly<Record<SteeringAction, Readonly<{ verb: string; reason: string }>>> = {
  [RolloutAction.PAUSE]: { verb: "pause", reason: "Paused" },
  [RolloutAction.RESUME]: { verb: "resume", reason: "Resumed" },
  [RolloutAction.ABORT]: { verb: "abort", reason: "Aborted" },
  [RolloutAction.UNDO]: { verb: "undo", reason: "UndoRequested" },
};

const isAction = (action: RolloutAction): action is SteeringAction => action in ACTION_NAMES;

/** Admits every wave of an undo at once, so that an undo that could not finish never starts. */
async function admitUndo(store: Store, rollout: Whole<Rollout>): Promise<AdmittedMoves> {
  const clusters = mapByName(await store.all(kinds.cluster, rollout.metadata.project));
  const { waves } = lineUpUndo(rollout, { clusters, rollouts: [] });
  return admitMoves(rollout, waves.flat(), store);
}

/**
 * An undo can replace machines too, so it needs its own confirmation. Returns the spec with that confirmation recorded.
 */
async function confirmUndo(store: Store, rollout: Whole<Rollout>, allowDestroy: boolean): Promise<RolloutSpec> {
  const { losses, refusals } = await admitUndo(store, rollout);
  const unconfirmed = refusalOf(losses, { from: "request", allowDestroy });
  if (unconfirmed) throw unconfirmed;

  // The confirmation has dealt with refusals over losses. Any other refusal is final.
  const clustersWithLosses = new Set(losses.map(({ cluster }) => cluster.metadata.name));
  const refusal = [...refusals].find(([name]) => !clustersWithLosses.has(name));
  if (refusal) {
    const [name, why] = refusal;
    const objection = `Cluster ${name} cannot go back: ${why}; go forward to a later target instead`;
    throw failedPrecondition("NOT_STEERABLE", `cannot undo Rollout ${rollout.metadata.name}: ${objection}`);
  }
  const destructions = losses.flatMap((each) => each.destructions);
  return { ...rollout.spec, confirmedGroups: withConfirmations(rollout.spec.confirmedGroups, destructions) };
}

/** Pauses, resumes, aborts or undoes a rollout, and returns the rollout as it is afterwards. */
export function steerRollout(store: Store, request: SteerRolloutRequest, actor: string): Promise<Whole<Rollout>> {
  const { action } = request;
  if (!isAction(action)) throw invalidArgument("action", "is required; one of pause, resume, abort, undo");
  const { verb, reason } = ACTION_NAMES[action];
  const refuse = (why: string): ApiError =>
    failedPrecondition("NOT_STEERABLE", `cannot ${verb} Rollout ${request.name}: ${why}`);

  return retryConflicts(async () => {
    const rollout = await getResource(store, kinds.rollout, request);
    const nowMs = Date.now();
    // An edit that the controller has not seen yet is applied first. Applied later, it would erase this action.
    const current = statusAfterEdit(rollout);
    const steering = planSteering(current, action, nowMs);
    if (steering.kind === "refused") throw refuse(steering.why);

    // An undo may have stopped because it lacked a confirmation. Asking again with one must be recorded.
    const isUndo = action === RolloutAction.UNDO;
    const confirmsUndo = isUndo && request.allowDestroy;
    if (steering.kind === "unchanged" && !confirmsUndo) return rollout;
    const steered = steering.kind === "changed" ? steering.status : current;
    const status = { ...steered, steeredBy: actor };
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
