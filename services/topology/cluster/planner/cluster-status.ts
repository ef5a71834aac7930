// Turns what a plan has decided into the cluster's own status.
import { conditionOf, isReady, READY, withConditions } from "../../../../libs/api/conditions.js";
import type { BlockingHook, ClusterStatus, Wait } from "../../../../libs/api/index.js";
import { kinds } from "../../../../libs/api/kinds.js";
import { isFailure } from "../../../../libs/api/reasons.js";
import { lowest } from "../../../../libs/model/kubernetes/versions.js";
import { updateStatus } from "../../../../libs/store/writes.js";
import { clusterReadiness, isOfMachine, topologyReconciled } from "./cluster-readiness.js";
import { withBackupChange } from "./etcd/standing.js";
import { type Facts, namesOf } from "./facts/facts.js";
import { mergeHooks } from "./facts/hook-replies.js";
import { readyOfWanted } from "./groups/group-readiness.js";
import { type Combined, combine, type Decision, NOTHING, wait } from "./steps/decision.js";

const MAX_STORED_WAITS = 30;

function waitForHooks(facts: Facts, blockingHooks: readonly BlockingHook[], haveFailed: boolean): Decision {
  const hooks = blockingHooks.filter(({ failed }) => failed === haveFailed);
  if (hooks.length === 0) return NOTHING;
  const { message } = mergeHooks(hooks.map((hook) => ({ ...hook, retryAfterSeconds: 1 })));
  const reason = haveFailed ? "LifecycleHookFailed" : "LifecycleHookBlocking";
  const remedy = "an answer from the hook's server that lets it go on";
  return wait(facts.reference, reason, `the hook ${message}`, { remedy });
}

function waitForMembership({ snapshot: { membership }, members, reference }: Facts): Decision {
  const listed = membership.spec.members.map(({ name }) => name);
  if (isReady(membership) && listed.join() === namesOf(members).sort().join()) return NOTHING;
  const detail = isReady(membership) ? "" : conditionOf(membership, READY)?.message;
  return wait(reference, "MembersSpreading", detail || "the hosts are learning who the cluster's members are");
}

/** Adds the waits that follow from the plan as a whole. */
function withLastWaits(facts: Facts, plan: Combined): Combined {
  if (facts.cluster.spec.paused) return plan;
  const withHooks = combine([
    plan,
    waitForHooks(facts, plan.blockingHooks, true),
    waitForHooks(facts, plan.blockingHooks, false),
  ]);
  // The list of members changes along with any other work, so it is worth a wait only when it is the last thing left.
  const isOtherwiseSettled = withHooks.waits.every(({ resting }) => resting);
  return isOtherwiseSettled ? combine([withHooks, waitForMembership(facts)]) : withHooks;
}

/**
 * Identifies a wait from one plan to the next, so that it keeps its `since`. An unfinished step with a new message is a
 * new wait.
 */
function identityOf({ subject, reason, message }: Wait): string {
  return `${subject?.uid} ${reason} ${reason === "Unfinished" ? message : ""}`;
}

/**
 * Only so many waits are stored: first those of the cluster and its groups, then its machines' failures, then the rest.
 */
function waitsToStore({ cluster, nowMs }: Facts, waits: readonly Wait[]): Wait[] {
  const summaries = waits.filter((each) => !isOfMachine(each));
  const ofMachines = waits.filter(isOfMachine);
  const failures = ofMachines.filter(({ reason }) => isFailure(reason));
  const others = ofMachines.filter(({ reason }) => !isFailure(reason));
  const kept = new Set([...summaries, ...failures, ...others].slice(0, MAX_STORED_WAITS));

  const earlierStarts = new Map(cluster.status.waits.map((each) => [identityOf(each), each.since]));
  return [...summaries, ...ofMachines]
    .filter((each) => kept.has(each))
    .map((each) => ({ ...each, since: earlierStarts.get(identityOf(each)) ?? new Date(nowMs) }));
}

function summaryOfMachines({ cluster, groups, members, controlPlane }: Facts): Partial<ClusterStatus> {
  const wantedGroups = cluster.metadata.deletingSince ? [] : groups;
  const controlPlaneVersions = controlPlane?.members.flatMap(({ machine }) => machine.status.version || []) ?? [];
  return {
    wantedMachines: wantedGroups.reduce((sum, { replicas }) => sum + replicas, 0),
    machines: members.length,
    // Ready machines are counted by group, so that an extra one in one group does not hide a missing one in another.
    readyMachines: wantedGroups.reduce((sum, group) => sum + readyOfWanted(group.members, group.replicas), 0),
    simulated: members.some(({ machine }) => machine.status.simulated),
    version: lowest(controlPlaneVersions) ?? "",
  };
}

/** Adds the write of the cluster's status to a plan. */
export function withClusterStatus(facts: Facts, decided: Combined): Combined {
  // The only plan that writes the cluster itself is the one that removes it.
  if (decided.writes.some(({ kind }) => kind === kinds.cluster)) return decided;
  const { cluster } = facts;
  const plan = withLastWaits(facts, decided);
  const ready = clusterReadiness(facts, plan);
  const verdicts = { [READY]: ready, TopologyReconciled: topologyReconciled(plan.waits) };
  const isBackupChanged = Object.keys(plan.backupStatus).length > 0;

  const write = updateStatus(kinds.cluster, cluster, {
    ...plan.clusterStatus,
    ...summaryOfMachines(facts),
    backup: isBackupChanged ? withBackupChange(cluster.status.backup, plan.backupStatus) : cluster.status.backup,
    blockingHooks: [...plan.blockingHooks],
    waits: waitsToStore(facts, plan.waits),
    conditions: withConditions(cluster.status.conditions, verdicts, new Date(facts.nowMs)),
    observedGeneration: cluster.metadata.generation,
    classRevision: facts.snapshot.classRevision,
  });
  const becomesReady = isReady(write.resource) && !isReady(cluster);
  const events = becomesReady ? [{ subject: facts.reference, reason: "Ready", message: ready.message }] : [];
  return combine([plan, { writes: [write], events }]);
}
