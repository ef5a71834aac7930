// Puts a rollout's plan into words: its Ready condition and its waits.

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
import type { Turn } from "./line-up.js";
import { describeObstacle, type Obstacle } from "./obstacles.js";
import type { RolloutPlan } from "./plan-rollout.js";

type Words = Partial<Wait> & Readonly<{ reason: Reason; message: string }>;

const MAX_WAITS = 10;
const MAX_CAUSES = 3;

const namesOf = (records: readonly RolloutCluster[]): string => listSome(records.map(({ name }) => name));
const inState = ({ clusters }: RolloutStatus, wanted: State): RolloutCluster[] =>
  clusters.filter(({ state }) => state === wanted);

function command({ metadata: { name, project } }: Whole<Rollout>, words: string, target = name): string {
  return `\`oakum ${words} ${target}${project === "default" ? "" : ` -p ${project}`}\``;
}

function causesOf({ metadata: { project } }: Whole<Rollout>, records: readonly RolloutCluster[]): Reference[] {
  return records.slice(0, MAX_CAUSES).map(({ name, uid }) => ({ kind: kinds.cluster.name, project, name, uid }));
}

function ofStop(rollout: Whole<Rollout>): Words[] {
  const { status } = rollout;
  const { arrived, total } = progressOf(status);
  const resume = command(rollout, "rollout resume");
  if (status.phase === RolloutPhase.FAILED) {
    const otherwise = status.undoing
      ? command(rollout, "rollout abort")
      : `correct the target, or ${command(rollout, "rollout undo")}`;
    return inState(status, State.FAILED).map((record, at) => ({
      reason: "Failed",
      message: `${record.name} stopped ${status.undoing ? "the undoing of " : ""}wave ${record.wave}: ${record.message}`,
      release: at === 0 ? `mend the cause and run ${resume}; or ${otherwise}` : "",
      causes: record.movedAt ? causesOf(rollout, [record]) : [],
    }));
  }
  if (status.phase === RolloutPhase.PAUSED) {
    const message = `paused by ${status.steeredBy}, with ${arrived} of ${count(total, "cluster")} ${status.undoing ? "back" : "moved"}`;
    return [{ reason: "Paused", message, release: resume, resting: true }];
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

function ofWave(rollout: Whole<Rollout>): Words[] {
  const { status } = rollout;
  const moving = inState(status, State.MOVING);
  const working = moving.filter(({ since }) => since);
  const held = moving.filter(({ since }) => !since);
  const wave = `wave ${status.wave} of ${progressOf(status).waves}`;
  const ofWorking: Words = {
    reason: status.undoing ? "Undoing" : "Moving",
    message: `${wave} waits for ${namesOf(working)} to be Ready`,
    causes: causesOf(rollout, working),
  };
  const ofHeld: Words = {
    reason: "ClustersHeld",
    message: `${wave} waits for ${namesOf(held)}, paused or held back`,
    release: "let them go on, or take them out of the selector",
    causes: causesOf(rollout, held),
    resting: true,
  };
  return [...(working.length > 0 ? [ofWorking] : []), ...(held.length > 0 ? [ofHeld] : [])];
}

function ofObstacle(rollout: Whole<Rollout>, obstacle: Obstacle, records: readonly RolloutCluster[]): Words {
  const [first = ""] = records.map(({ name }) => name);
  const likewise = records.length > 1 ? `; likewise ${namesOf(records.slice(1))}` : "";
  const words = { message: `${first} ${describeObstacle(obstacle)}${likewise}`, causes: causesOf(rollout, records) };
  const orLeave = (remedy: string): string => `${remedy}, or take it out of the selector`;
  const held: Words = { ...words, reason: "ClustersHeld", resting: true };
  switch (obstacle.kind) {
    case "settling":
      return { ...words, reason: "ClustersSettling" };
    case "not-ready":
      return { ...words, reason: "ClustersNotReady", release: orLeave("mend it") };
    case "paused":
      return { ...held, causes: [], release: orLeave(command(rollout, "resume", first)) };
    case "held":
      return { ...held, release: orLeave("lift what holds it") };
    case "holds-upgrade":
      return { ...held, causes: [], release: orLeave("remove holdUpgrade") };
    case "claimed": {
      const release = `let that one finish, or ${command(obstacle.by, "rollout abort")}`;
      return { ...words, reason: "ClustersTaken", release, causes: [referenceTo(kinds.rollout, obstacle.by)] };
    }
  }
}

function ofObstacles(rollout: Whole<Rollout>, turns: readonly Turn[]): Words[] {
  return [...groupBy(turns, ({ obstacle }) => (obstacle ? describeObstacle(obstacle) : "")).values()]
    .flatMap((alike) => {
      const obstacle = alike[0]?.obstacle;
      return obstacle
        ? ofObstacle(
            rollout,
            obstacle,
            alike.map(({ record }) => record),
          )
        : [];
    })
    .sort((a, b) => Number(a.resting ?? false) - Number(b.resting ?? false));
}

function wordsFor(rollout: Whole<Rollout>, wait: RolloutPlan["wait"]): Words[] {
  const { wave } = rollout.status;
  const { waves } = progressOf(rollout.status);
  switch (wait.kind) {
    case "stopped":
      return ofStop(rollout);
    case "moving":
      return ofWave(rollout);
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
      return ofObstacles(rollout, wait.turns);
  }
}

export function describeOutcome(status: RolloutStatus): string {
  const { arrived, total } = progressOf(status);
  const others = status.clusters.length - total;
  return `${count(arrived, "cluster")} ${status.undoing ? "put back" : "moved"}${others > 0 ? `, ${others} left out` : ""}`;
}

export function reportRollout(
  before: Whole<Rollout>,
  { status, wait }: Pick<RolloutPlan, "status" | "wait">,
  nowMs: number,
): RolloutStatus {
  const subject = referenceTo(kinds.rollout, before);
  const now = new Date(nowMs);
  const earlier = status.wave === before.status.wave ? before.status.waits : [];
  const told = wordsFor({ ...before, status }, wait).slice(0, MAX_WAITS);
  const waits = told.map((words) =>
    Wait.fromPartial({
      ...words,
      subject,
      since: earlier.find(({ reason }) => reason === words.reason)?.since ?? now,
    }),
  );
  const [first] = told;
  const verdict = first ? conditionFalse(first.reason, first.message) : conditionTrue("Done", describeOutcome(status));
  return { ...status, waits, conditions: withConditions(status.conditions, { [READY]: verdict }, now) };
}
