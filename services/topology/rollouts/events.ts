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

const MAX_NAMED_CLUSTERS = 20;

/** Returns the events that a plan adds to the history of the rollout and of its clusters. */
export function eventsOf(rollout: Whole<Rollout>, { status, moves }: RolloutPlan): NewEvent[] {
  const subject = referenceTo(kinds.rollout, rollout);
  const before = new Map(rollout.status.clusters.map(({ uid, state }) => [uid, state]));
  const clustersThatBecame = (wanted: State): RolloutCluster[] =>
    status.clusters.filter(({ uid, state }) => state === wanted && before.get(uid) !== wanted);
  const events: NewEvent[] = [];

  for (const { name, message } of clustersThatBecame(State.RELEASED))
    events.push({ subject, reason: "ClusterReleased", message: `${name}: ${message}` });
  for (const { name, message } of clustersThatBecame(State.FAILED))
    events.push({ subject, reason: "Failed", message: `${name}: ${message}`, warning: true });
  const [done] = clustersThatBecame(State.DONE);
  if (done) events.push({ subject, reason: "WaveDone", message: `wave ${done.wave}` });

  const wave = `${status.undoing ? "undoing " : ""}wave ${status.wave}`;
  if (moves.length > 0) {
    const names = moves.map(({ record }) => record.name);
    events.push({ subject, reason: "WaveStarted", message: `${wave}: ${listSome(names, MAX_NAMED_CLUSTERS)}` });
  }
  for (const { cluster, values } of moves) {
    const move = describeMove(cluster.spec, values);
    if (move === "") continue;
    const message = `Rollout ${subject.name}, ${wave}: ${move}`;
    events.push({ subject: referenceTo(kinds.cluster, cluster), reason: "Moved", message });
  }

  const hasJustFinished = status.phase === RolloutPhase.DONE && rollout.status.phase !== RolloutPhase.DONE;
  if (hasJustFinished)
    events.push({ subject, reason: status.undoing ? "Undone" : "Done", message: describeOutcome(status) });
  return events;
}
