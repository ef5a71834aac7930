import {
  type Rollout,
  type RolloutCluster,
  RolloutPhase,
  RolloutClusterState as State,
} from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { listSome } from "../../../libs/base/text.js";
import { describeMove } from "../../../libs/model/rollout/targets.js";
import type { NewEvent } from "../../../libs/store/writes.js";
import type { RolloutPlan } from "./plan-rollout.js";
import { describeOutcome } from "./report.js";

/** What carrying out a plan adds to the history of the rollout and of its clusters. */
export function eventsOf(rollout: Whole<Rollout>, { status, moves }: RolloutPlan): NewEvent[] {
  const subject = referenceTo(kinds.rollout, rollout);
  const before = new Map(rollout.status.clusters.map(({ uid, state }) => [uid, state]));
  const newly = (wanted: State): RolloutCluster[] =>
    status.clusters.filter(({ uid, state }) => state === wanted && before.get(uid) !== wanted);
  const wave = `${status.undoing ? "undoing " : ""}wave ${status.wave}`;
  const events: NewEvent[] = [
    ...newly(State.RELEASED).map(({ name, message }) => ({
      subject,
      reason: "ClusterReleased",
      message: `${name}: ${message}`,
    })),
    ...newly(State.FAILED).map(({ name, message }) => ({
      subject,
      reason: "Failed",
      message: `${name}: ${message}`,
      warning: true,
    })),
  ];
  const [done] = newly(State.DONE);
  if (done) events.push({ subject, reason: "WaveDone", message: `wave ${done.wave}` });
  if (moves.length > 0)
    events.push({
      subject,
      reason: "WaveStarted",
      message: `${wave}: ${listSome(
        moves.map(({ record }) => record.name),
        20,
      )}`,
    });
  for (const { cluster, values } of moves) {
    const move = describeMove(cluster.spec, values);
    if (move)
      events.push({
        subject: referenceTo(kinds.cluster, cluster),
        reason: "Moved",
        message: `Rollout ${subject.name}, ${wave}: ${move}`,
      });
  }
  if (status.phase === RolloutPhase.DONE && rollout.status.phase !== RolloutPhase.DONE)
    events.push({ subject, reason: status.undoing ? "Undone" : "Done", message: describeOutcome(status) });
  return events;
}
