// The cluster planner: a pure function from a snapshot of one cluster to the next steps. The controller carries its
// plans out, and `oakum plan` runs it on a made-up world. Its folders build on each other in this order:
//
//   facts/      what is known: the snapshot, and the machines and groups that are read from it
//   steps/      what a plan is made of: decisions, waits, hook calls and operations
//   health/     which machines a health check wants replaced
//   etcd/       backups, restores and alarms
//   versions/   which version each group should have now
//   members/    how one machine joins, is upgraded, and leaves
//   groups/     which machines of a group are made, and which are taken out of service

import type { ClusterInfrastructure, DisruptionBudget, Machine, Operation, Wait } from "../../../../libs/api/index.js";
import { kinds, type Whole } from "../../../../libs/api/kinds.js";
import { type NewEvent, update, type Write } from "../../../../libs/store/writes.js";
import { withClusterStatus } from "./cluster-status.js";
import { planConvergence } from "./convergence.js";
import { planDeletion } from "./deletion.js";
import { InvalidConfigurationError } from "./facts/configuration.js";
import type { Facts } from "./facts/facts.js";
import type { HookQuestion } from "./facts/hook-replies.js";
import { observe } from "./facts/observe.js";
import type { ClusterSnapshot } from "./facts/snapshot.js";
import { type Combined, combine, type Decision, NOTHING, type PlanStep, wait } from "./steps/decision.js";

/** All that the planner needs besides the snapshot. */
export type PlanEnvironment = Readonly<{ nowMs: number; newUid(): string }>;

/** What a plan asks of the provisioner and the hub. */
export type Requests = Readonly<{
  infrastructure: Whole<ClusterInfrastructure> | undefined;
  createMachines: readonly Whole<Machine>[];
  updateMachines: readonly Whole<Machine>[];
  destroyMachines: readonly Whole<Machine>[];
  startOperations: readonly Whole<Operation>[];
  removeOperations: readonly Whole<Operation>[];
}>;

export type ClusterPlan = Readonly<{
  /** These two are stored in one transaction, before any request is made. */
  writes: readonly Write[];
  events: readonly NewEvent[];
  /** This is undefined if the plan asks nothing of other services. */
  requests: Requests | undefined;
  /** The requests as people read them. */
  steps: readonly PlanStep[];

  /** The hooks whose answers the next plan needs. */
  hookCalls: readonly HookQuestion[];
  /** The hooks whose blocking answers are in `writes`. The next snapshot should no longer have those answers. */
  recordedHookReplies: readonly HookQuestion[];

  /** All that the cluster waits for. Its status has only the first few. */
  waits: readonly Wait[];
  /** When to plan again if nothing changes before then. It is infinite if only a change can make a difference. */
  wakeAtMs: number;
}>;

/** The budget keeps the claims of the machines that still exist, with the plan's changes. */
function storeClaims({ members }: Facts, budget: Whole<DisruptionBudget>, changes: Combined["claims"]): Decision {
  const latest = members.map(({ name, claim }) => ({
    name,
    claim: Object.hasOwn(changes, name) ? changes[name] : claim,
  }));
  const claims = Object.fromEntries(latest.flatMap(({ name, claim }) => (claim ? [[name, claim] as const] : [])));
  return { writes: [update(kinds.disruptionBudget, budget, { spec: { ...budget.spec, claims } })] };
}

function decide(facts: Facts, newUid: () => string): Decision {
  const { cluster, reference } = facts;
  const { budget } = facts.snapshot;
  if (cluster.metadata.deletingSince) return planDeletion(facts);
  if (cluster.spec.paused) {
    const details = { remedy: `oakum resume ${cluster.metadata.name}`, resting: true };
    const { blockingHooks } = cluster.status;
    return combine([wait(reference, "Paused", "the cluster is paused", details), { blockingHooks }]);
  }
  if (budget === undefined) return wait(reference, "Starting", "its budget is being set up");

  try {
    const convergence = planConvergence(facts, newUid);
    return combine([convergence, storeClaims(facts, budget, convergence.claims)]);
  } catch (error) {
    if (!(error instanceof InvalidConfigurationError)) throw error;
    return wait(reference, "InvalidConfiguration", error.message, { remedy: "correct the class or the cluster" });
  }
}

function requestsOf(decision: Combined): Requests | undefined {
  const { infrastructure, createMachines, updateMachines, destroyMachines, startOperations, removeOperations } =
    decision;
  const lists = { createMachines, updateMachines, destroyMachines, startOperations, removeOperations };
  const isEmpty = infrastructure === undefined && Object.values(lists).every((list) => list.length === 0);
  return isEmpty ? undefined : { infrastructure, ...lists };
}

export function planCluster(snapshot: ClusterSnapshot, { nowMs, newUid }: PlanEnvironment): ClusterPlan {
  const facts = observe(snapshot, nowMs);
  const decided = combine([decide(facts, newUid)]);
  const requests = requestsOf(decided);

  // A service's refusal comes first among the waits, since the others follow from it.
  const failure = requests && snapshot.serviceFailure;
  const refusal = failure ? wait(facts.reference, "ServiceFailed", failure) : NOTHING;
  const plan = withClusterStatus(facts, combine([refusal, decided]));

  const timesAhead = plan.wakeTimesMs.filter((timeMs) => timeMs > nowMs);
  return {
    writes: plan.writes,
    events: plan.events,
    requests,
    steps: plan.steps,
    hookCalls: plan.hookCalls,
    recordedHookReplies: plan.recordedHookReplies,
    waits: plan.waits,
    wakeAtMs: timesAhead.reduce((first, timeMs) => Math.min(first, timeMs), Number.POSITIVE_INFINITY),
  };
}
