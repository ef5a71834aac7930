// Turns a rollout's plan into its Ready condition and its waits.

import { conditionFalse, conditionTrue, READY, withConditions } from "../../../libs/api/conditions.js";
import {
  type Reference,
  type Rollout,
  type RolloutCluster,
  RolloutPhase,
  type RolloutStatus,
  RolloutClusterState as State,
  Wait,
} from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { groupBy } from "../../../libs/base/order.js";
import { count, formatTime, listSome } from "../../../libs/base/text.js";
import { progressOf } from "../../../libs/model/rollout/phases.js";
import type { ClusterMove } from "./line-up.js";
import { describeObstacle, type WaveObstacle } from "./obstacles.js";
import type { RolloutPlan } from "./plan-rollout.js";

/** A wait that does not have its subject and its start time yet. */
type WaitDraft = Partial<Wait> & Readonly<{ reason: Reason; message: string }>;

const MAX_WAITS = 10;
const MAX_CAUSES = 3;

const listNames = (records: readonly RolloutCluster[]): string => listSome(records.map(({ name }) => name));
const inState = ({ clusters }: RolloutStatus, wanted: State): RolloutCluster[] =>
  clusters.filter(({ state }) => state === wanted);

/** Formats a command for a remedy, with the project's flag if it needs one. */
function command({ metadata: { name, project } }: Whole<Rollout>, subcommand: string, target = name): string {
  const projectFlag = project === "default" ? "" : ` -p ${project}`;
  return `\`oakum ${subcommand} ${target}${projectFlag}\``;
}

function causesOf({ metadata: { project } }: Whole<Rollout>, records: readonly RolloutCluster[]): Reference[] {
  return records.slice(0, MAX_CAUSES).map(({ name, uid }) => ({ kind: kinds.cluster.name, project, name, uid }));
}

function failureWaits(rollout: Whole<Rollout>): WaitDraft[] {
  const { status } = rollout;
  const otherwise = status.undoing
    ? command(rollout, "rollout abort")
    : `correct the target, or ${command(rollout, "rollout undo")}`;
  const remedy = `fix the cause and run ${command(rollout, "rollout resume")}; or ${otherwise}`;
  return inState(status, State.FAILED).map((record, index) => ({
    reason: "Failed",
    message: `${record.name} stopped ${status.undoing ? "the undoing of " : ""}wave ${record.wave}: ${record.message}`,
    // The remedy is the same for all, so only the first wait shows it.
    release: index === 0 ? remedy : "",
    causes: record.movedAt ? causesOf(rollout, [record]) : [],
  }));
}

function stoppedWaits(rollout: Whole<Rollout>): WaitDraft[] {
  const { status } = rollout;
  const { arrived, total } = progressOf(status);
  if (status.phase === RolloutPhase.FAILED) return failureWaits(rollout);
  if (status.phase === RolloutPhase.PAUSED) {
    const progress = `${arrived} of ${count(total, "cluster")} ${status.undoing ? "back" : "moved"}`;
    const message = `paused by ${status.steeredBy}, with ${progress}`;
    return [{ reason: "Paused", message, release: command(rollout, "rollout resume"), resting: true }];
  }
  if (status.phase === RolloutPhase.ABORTED) {
    const moved = status.clusters.filter(({ earlier }) => earlier).length;
    return [
      {
        reason: "Aborted",
        message: `aborted by ${status.steeredBy}, with ${count(moved, "cluster")} moved`,
        release: "change its target, or declare a new Rollout",
        resting: true,
      },
    ];
  }
  if (status.phase === RolloutPhase.RUNNING)
    return [{ reason: status.undoing ? "Undoing" : "Moving", message: "it is taking its next step" }];
  return status.undoing ? [{ reason: "Undone", message: `${count(arrived, "cluster")} put back`, resting: true }] : [];
}

function waveWaits(rollout: Whole<Rollout>): WaitDraft[] {
  const { status } = rollout;
  const moving = inState(status, State.MOVING);
  const working = moving.filter(({ since }) => since);
  const held = moving.filter(({ since }) => !since);
  const wave = `wave ${status.wave} of ${progressOf(status).waves}`;
  const waits: WaitDraft[] = [];
  if (working.length > 0)
    waits.push({
      reason: status.undoing ? "Undoing" : "Moving",
      message: `${wave} waits for ${listNames(working)} to be Ready`,
      causes: causesOf(rollout, working),
    });
  if (held.length > 0)
    waits.push({
      reason: "ClustersHeld",
      message: `${wave} waits for ${listNames(held)}, paused or held back`,
      release: "let them go on, or take them out of the selector",
      causes: causesOf(rollout, held),
      resting: true,
    });
  return waits;
}

function obstacleWait(rollout: Whole<Rollout>, obstacle: WaveObstacle, records: readonly RolloutCluster[]): WaitDraft {
  const [first = ""] = records.map(({ name }) => name);
  const likewise = records.length > 1 ? `; likewise ${listNames(records.slice(1))}` : "";
  const draft = { message: `${first} ${describeObstacle(obstacle)}${likewise}`, causes: causesOf(rollout, records) };
  const orDeselect = (remedy: string): string => `${remedy}, or take it out of the selector`;
  const held: WaitDraft = { ...draft, reason: "ClustersHeld", resting: true };
  switch (obstacle.kind) {
    case "settling":
      return { ...draft, reason: "ClustersSettling" };
    case "not-ready":
      return { ...draft, reason: "ClustersNotReady", release: orDeselect("fix it") };
    case "paused":
      return { ...held, causes: [], release: orDeselect(command(rollout, "resume", first)) };
    case "held":
      return { ...held, release: orDeselect("lift what holds it") };
    case "holds-upgrade":
      return { ...held, causes: [], release: orDeselect("remove holdUpgrade") };
    case "claimed": {
      const release = `let that one finish, or ${command(obstacle.by, "rollout abort")}`;
      return { ...draft, reason: "ClustersTaken", release, causes: [referenceTo(kinds.rollout, obstacle.by)] };
    }
  }
}

/** Clusters with the same obstacle share one wait. Waits that someone chose come last. */
function obstacleWaits(rollout: Whole<Rollout>, moves: readonly ClusterMove[]): WaitDraft[] {
  const byObstacle = groupBy(moves, ({ obstacle }) => (obstacle ? describeObstacle(obstacle) : ""));
  const waits: WaitDraft[] = [];
  for (const alike of byObstacle.values()) {
    const obstacle = alike[0]?.obstacle;
    const records = alike.map(({ record }) => record);
    if (obstacle) waits.push(obstacleWait(rollout, obstacle, records));
  }
  return waits.sort((a, b) => Number(a.resting ?? false) - Number(b.resting ?? false));
}

function draftWaits(rollout: Whole<Rollout>, wait: RolloutPlan["wait"]): WaitDraft[] {
  const { wave } = rollout.status;
  const { waves } = progressOf(rollout.status);
  switch (wait.kind) {
    case "stopped":
      return stoppedWaits(rollout);
    case "moving":
      return waveWaits(rollout);
    case "soaking":
      return [
        { reason: "Soaking", message: `wave ${wave} of ${waves} must stay Ready until ${formatTime(wait.untilMs)}` },
      ];
    case "window":
      return [
        {
          reason: "OutsideWindow",
          message: `wave ${wave + 1} of ${waves} starts when the window opens, at ${formatTime(wait.opensAtMs)}`,
        },
      ];
    case "obstacles":
      return obstacleWaits(rollout, wait.moves);
  }
}

export function describeOutcome(status: RolloutStatus): string {
  const { arrived, total } = progressOf(status);
  const others = status.clusters.length - total;
  const leftOut = others > 0 ? `, ${others} left out` : "";
  return `${count(arrived, "cluster")} ${status.undoing ? "put back" : "moved"}${leftOut}`;
}

export function reportRollout(
  before: Whole<Rollout>,
  { status, wait }: Pick<RolloutPlan, "status" | "wait">,
  nowMs: number,
): RolloutStatus {
  const subject = referenceTo(kinds.rollout, before);
  const now = new Date(nowMs);
  // A wait keeps its start time for as long as its reason and the wave stay the same.
  const earlier = status.wave === before.status.wave ? before.status.waits : [];
  const drafts = draftWaits({ ...before, status }, wait).slice(0, MAX_WAITS);
  const waits = drafts.map((draft) =>
    Wait.fromPartial({
      ...draft,
      subject,
      since: earlier.find(({ reason }) => reason === draft.reason)?.since ?? now,
    }),
  );
  const [first] = drafts;
  const verdict = first ? conditionFalse(first.reason, first.message) : conditionTrue("Done", describeOutcome(status));
  return { ...status, waits, conditions: withConditions(status.conditions, { [READY]: verdict }, now) };
}
