import {
  type Rollout,
  type RolloutCluster,
  RolloutPhase,
  type RolloutStatus,
  RolloutClusterState as State,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { durationMs } from "../../../libs/api/units.js";
import { openingOf } from "../../../libs/model/profile/window.js";
import { isUnfinished } from "../../../libs/model/rollout/phases.js";
import { describeMove, valuesBy } from "../../../libs/model/rollout/targets.js";
import { endOf, type ProjectSnapshot } from "./fleet.js";
import { deadlineOf, followCluster, isInWave } from "./follow-cluster.js";
import { type ClusterMove, lineUp } from "./line-up.js";
import { lineUpUndo, valuesToRestore } from "./line-up-undo.js";
import { statusAfterEdit } from "./take-edit.js";

/** What a rollout is waiting for. When it is `stopped`, its phase says why. */
export type RolloutWait =
  | Readonly<{ kind: "stopped" }>
  | Readonly<{ kind: "moving" }>
  | Readonly<{ kind: "soaking"; untilMs: number }>
  | Readonly<{ kind: "window"; opensAtMs: number }>
  | Readonly<{ kind: "obstacles"; moves: readonly ClusterMove[] }>;

/** `moves` and `status` are stored in one transaction, or not at all. */
export type RolloutPlan = Readonly<{
  status: RolloutStatus;
  moves: readonly ClusterMove[];
  wait: RolloutWait;
  wakeAtMs: number;
}>;

/** Why admission refuses a cluster's edit, by the cluster's name. */
export type Refusals = ReadonlyMap<string, string>;

const NEVER = Number.POSITIVE_INFINITY;
const earliest = (times: readonly number[]): number => times.reduce((a, b) => Math.min(a, b), NEVER);

/** Returns a cluster's record as its wave starts, with the values that an undo will need. */
function started({ cluster: { spec }, values, record }: ClusterMove, undoing: boolean, now: Date): RolloutCluster {
  const moving = { ...record, state: State.MOVING, movedAt: now, since: now, message: describeMove(spec, values) };
  if (undoing) return { ...moving, earlier: undefined, given: values };

  // If an earlier target of this rollout changed a field, an undo goes back to the value from before that target.
  const carried = valuesToRestore(record, spec);
  return {
    ...moving,
    earlier: valuesBy((field) => carried[field] || (values[field] ? spec[field] : "")),
    given: valuesBy((field) => values[field] || (carried[field] ? spec[field] : "")),
  };
}

function withRecords(status: RolloutStatus, records: readonly RolloutCluster[]): RolloutStatus {
  const changed = new Map(records.map((record) => [record.uid, record]));
  return { ...status, clusters: status.clusters.map((record) => changed.get(record.uid) ?? record) };
}

function waiting(status: RolloutStatus, wait: RolloutWait, wakeAtMs = NEVER): RolloutPlan {
  return { status, moves: [], wait, wakeAtMs };
}

function startWave(
  rollout: Whole<Rollout>,
  waves: readonly ClusterMove[][],
  fleet: ProjectSnapshot,
  refusals: Refusals,
): RolloutPlan {
  const { spec, status } = rollout;
  const [next] = waves;
  if (next === undefined) return waiting({ ...status, phase: RolloutPhase.DONE }, { kind: "stopped" });

  // An undo is a repair, so it does not wait for a window.
  const opensAtMs = spec.window && !status.undoing ? openingOf(spec.window, fleet.nowMs).fromMs : 0;
  if (opensAtMs > fleet.nowMs) return waiting(status, { kind: "window", opensAtMs }, opensAtMs);

  const hindered = next.filter(({ obstacle }) => obstacle);
  const settlesAtMs = hindered.flatMap(({ obstacle }) => (obstacle?.kind === "settling" ? [obstacle.untilMs] : []));
  if (settlesAtMs.length > 0) return waiting(status, { kind: "obstacles", moves: hindered }, earliest(settlesAtMs));
  if (hindered.length > 0) {
    // Only clusters that were passed over are left, so the wait names all of them.
    const moves = waves.flat().filter(({ obstacle }) => obstacle);
    return waiting(status, { kind: "obstacles", moves });
  }

  const refused = next
    .filter(({ record }) => refusals.has(record.name))
    .map(({ record }) => ({
      ...record,
      state: State.FAILED,
      message: `its edit is refused: ${refusals.get(record.name)}`,
    }));
  if (refused.length > 0)
    return waiting({ ...withRecords(status, refused), phase: RolloutPhase.FAILED }, { kind: "stopped" });

  const records = next.map((move) => started(move, status.undoing, new Date(fleet.nowMs)));
  return {
    status: { ...withRecords(status, records), wave: records[0]?.wave ?? status.wave },
    moves: next,
    wait: { kind: "moving" },
    wakeAtMs: earliest(records.map((record) => deadlineOf(record, rollout, fleet))),
  };
}

/** Decides a rollout's next step. `refusals` is what admission said about the moves of an earlier call, if any. */
export function planRollout(
  stored: Whole<Rollout>,
  fleet: ProjectSnapshot,
  refusals: Refusals = new Map(),
): RolloutPlan {
  const rollout = { ...stored, status: statusAfterEdit(stored) };
  if (!isUnfinished(rollout.status)) return waiting(rollout.status, { kind: "stopped" });

  const followed = rollout.status.clusters.map((record) => followCluster(record, rollout, fleet));
  const updated = { ...rollout, status: { ...rollout.status, clusters: followed } };
  const { records, waves } = rollout.status.undoing ? lineUpUndo(updated, fleet) : lineUp(updated, fleet);
  const hasFailed = records.some(({ state }) => state === State.FAILED);
  const status = {
    ...rollout.status,
    clusters: records,
    phase: hasFailed ? RolloutPhase.FAILED : rollout.status.phase,
  };

  const wave = records.filter(isInWave);
  const moving = wave.filter(({ state }) => state === State.MOVING);
  const nextDeadlineMs = earliest(moving.map((record) => deadlineOf(record, rollout, fleet)));
  if (status.phase !== RolloutPhase.RUNNING) return waiting(status, { kind: "stopped" }, nextDeadlineMs);
  if (moving.length > 0) return waiting(status, { kind: "moving" }, nextDeadlineMs);

  const soakMs = durationMs(rollout.spec.soak);
  const soakEnds = wave.map(({ since }) => endOf(Number(since), soakMs, fleet));
  const untilMs = soakEnds.reduce((a, b) => Math.max(a, b), 0);
  if (untilMs > fleet.nowMs) return waiting(status, { kind: "soaking", untilMs }, untilMs);

  const done = wave.map((record) => ({ ...record, state: State.DONE, since: undefined }));
  return startWave({ ...rollout, status: withRecords(status, done) }, waves, fleet, refusals);
}
