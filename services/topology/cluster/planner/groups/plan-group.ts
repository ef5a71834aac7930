import { deepEqual } from "fast-equals";
import type { MachineGroupSpec } from "../../../../../libs/api/index.js";
import { durationMs } from "../../../../../libs/api/units.js";
import type { Facts, GroupFacts, Member } from "../facts/facts.js";
import { planMembers } from "../members/plan-member.js";
import { type Combined, combine, type Decision, NOTHING } from "../steps/decision.js";
import { updateGroup } from "./group-status.js";
import { type Budget, type Moves, noMoves } from "./moves.js";
import { createMachines } from "./new-machines.js";
import { planControlPlane } from "./plan-control-plane.js";
import { planTasks } from "./plan-tasks.js";
import { planWorkers } from "./plan-workers.js";
import { recordClaims, removedBy } from "./record-claims.js";
import { createRecords } from "./records.js";

export type GroupInputs = Readonly<{
  /** What the group's record should say. */
  spec: MachineGroupSpec;
  /** If false, no machine is made or claimed. What has begun still goes on. */
  mayChange: boolean;
  /** The budget and the plan as the groups before this one have left them. */
  budget: Budget;
  soFar: Combined;
  newUid(): string;
}>;

export type GroupPlan = Readonly<{
  decision: Decision;
  budget: Budget;
  /** The machines that have more steps to take. */
  busy: readonly Member[];
}>;

function planMoves(facts: Facts, group: GroupFacts, { spec, mayChange, budget }: GroupInputs): Moves {
  // Machines follow what is stored, so a group whose spec changes in this plan moves in the next.
  const isStored = deepEqual(group.record?.spec, spec) && (group.currentSet !== undefined || !group.wanted);
  const mayMove = mayChange && isStored;
  const planSize = group.isControlPlane ? planControlPlane : planWorkers;
  const moves = mayMove ? planSize(facts, group, noMoves(budget)) : noMoves(budget);
  return facts.isKubernetes ? planTasks(facts, group, moves, mayMove) : moves;
}

/** Nothing announces that a machine has been ready for `minReady`, so the cluster is planned again then. */
function wakeForMinReady({ settings, members }: GroupFacts): Decision {
  if (settings.minReady === undefined) return NOTHING;
  const readyTimes = members.flatMap(({ machine }) => machine.status.firstReadyAt ?? []);
  return { wakeTimesMs: readyTimes.map((time) => time.getTime() + durationMs(settings.minReady)) };
}

/** A cluster counts as initialised from when the first Node of its control plane is seen. */
function recordInitialisation(facts: Facts, { isControlPlane, members }: GroupFacts): Decision {
  if (!isControlPlane || facts.initializedAt !== undefined) return NOTHING;
  const hasNode = members.some(({ node, isLeaving }) => node !== undefined && !isLeaving);
  return hasNode ? { groupStatus: { initializedAt: new Date(facts.nowMs) } } : NOTHING;
}

export function planGroup(facts: Facts, group: GroupFacts, inputs: GroupInputs): GroupPlan {
  const { spec, mayChange, soFar } = inputs;
  const records = mayChange && group.wanted ? createRecords(facts, group, spec, inputs) : NOTHING;
  if (group.record === undefined) {
    const isNewControlPlane = mayChange && group.isControlPlane;
    const hooks = isNewControlPlane ? { clusterStatus: { owedHooks: ["AfterControlPlaneInitialized"] } } : NOTHING;
    return { decision: combine([records, hooks]), budget: inputs.budget, busy: [] };
  }

  const moves = planMoves(facts, group, inputs);
  const members = planMembers(facts, group, new Set(moves.granted.map(({ member }) => member)));
  const { groupStatus, ...decision } = combine([
    records,
    ...moves.decisions,
    recordClaims(facts, group, moves.granted),
    createMachines(facts, group, moves.newMachines, soFar),
    members.decision,
    wakeForMinReady(group),
    recordInitialisation(facts, group),
  ]);

  const waits = [...soFar.waits, ...decision.waits];
  const update = updateGroup(facts, group, { spec, status: groupStatus, waits, removed: removedBy(moves.granted) });
  return { decision: combine([decision, update]), budget: moves.budget, busy: members.busy };
}
