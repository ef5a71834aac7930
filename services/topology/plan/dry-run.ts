// Runs the cluster controller's own planner until it has nothing left to do. Every step succeeds, and every hook
// agrees.
import { randomUUID } from "node:crypto";
import { BackupPolicy, type Cluster, type Machine, NodeAction, type Wait } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { CONTROL_PLANE, groupOf } from "../../../libs/api/labels.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { durationMs, toDuration } from "../../../libs/api/units.js";
import { loadEnginesFor } from "../../../libs/model/cluster/engines.js";
import type { HookName } from "../../../libs/model/kinds/hook/admit.js";
import { handlersOf } from "../cluster/hook-caller.js";
import { HOOK_AGREES } from "../cluster/planner/facts/hook-replies.js";
import { observe } from "../cluster/planner/facts/observe.js";
import type { ClusterSnapshot } from "../cluster/planner/facts/snapshot.js";
import { type ClusterPlan, planCluster } from "../cluster/planner/plan-cluster.js";
import type { PlanStep } from "../cluster/planner/steps/decision.js";
import { supposeInherited } from "./supposed-volumes.js";
import type { World } from "./world.js";

/**
 * The steps of an upgrade are numbered by stage. Each version that the control plane passes through is one stage, and
 * so is each version that the workers pass through.
 */
export type DryRunStep = PlanStep & Readonly<{ stage: number; resource: Whole<Machine> | undefined }>;

export type DryRun = Readonly<{
  steps: readonly DryRunStep[];
  /** The hooks that would be called. */
  hooks: readonly HookName[];
  /** What the cluster would still be waiting for at the end. */
  waits: readonly Wait[];
  /** This is true if the time limit was reached before the end. */
  cutShort: boolean;
}>;

/** Gives new machines their zones. */
export type Placer = (machines: Whole<Machine>[]) => Promise<Whole<Machine>[]>;

const REASONS_OF_A_REFUSAL: readonly string[] = ["OperationFailed", "Unfinished", "DrainBlocked"] satisfies Reason[];
/** One idle round is not the end, because the stand-ins for the other services act only after the planner. */
const IDLE_ROUNDS_AT_THE_END = 2;
const MIN_PATIENCE_MS = 3_000;

/** Numbers the stages of an upgrade as its steps come. */
class Stages {
  readonly #firstVersions: ReadonlyMap<string, string>;
  readonly #keys: string[] = [];

  constructor(first: ClusterSnapshot) {
    this.#firstVersions = Stages.versionsIn(first);
  }

  static versionsIn({ groups }: ClusterSnapshot): Map<string, string> {
    return new Map(groups.map(({ resource }) => [groupOf(resource), resource.spec.version]));
  }

  /** Returns a step's stage, or zero if the step is not part of an upgrade. */
  numberOf(group: string, version: string | undefined): number {
    // The groups of a new cluster come up together.
    const isNewCluster = !this.#firstVersions.has(CONTROL_PLANE);
    if (isNewCluster || !version || version === this.#firstVersions.get(group)) return 0;
    const key = `${group === CONTROL_PLANE} ${version}`;
    if (!this.#keys.includes(key)) this.#keys.push(key);
    return this.#keys.indexOf(key) + 1;
  }
}

/**
 * Returns how far the clock may jump for a step that waits only on time. Health checks' timeouts are not waited for.
 */
function patienceMsOf(snapshot: ClusterSnapshot, nowMs: number): number {
  const { groups, isKubernetes } = observe(snapshot, nowMs);
  const timers = groups.flatMap(({ settings }) => [
    settings.minReady,
    isKubernetes ? undefined : settings.drainTimeout,
  ]);
  return Math.max(MIN_PATIENCE_MS, ...timers.map(durationMs));
}

/** A failed pull of images does not count, because it is not repeated and holds nothing up. */
function hasFailedOperation(world: World, name: string): boolean {
  const operations = world.all(kinds.operation, name);
  return operations.some(({ spec, status }) => status.error !== "" && spec.node?.action !== NodeAction.PULL_IMAGES);
}

/** Turns off backups, whose schedule would never end, and forgets the hooks that are blocking the real cluster. */
function withoutBackupsOrHooks(cluster: Whole<Cluster>): Whole<Cluster> {
  const backup = BackupPolicy.fromPartial({ every: toDuration(0), beforeUpgrade: false });
  return { ...cluster, spec: { ...cluster.spec, backup }, status: { ...cluster.status, blockingHooks: [] } };
}

/** Takes one cluster through a World, a round at a time. */
class DryRunner {
  readonly steps: DryRunStep[] = [];
  readonly calledHooks = new Set<HookName>();
  waits: readonly Wait[] = [];
  idleRounds = 0;
  readonly #world: World;
  readonly #place: Placer;
  #stages: Stages | undefined;

  constructor(world: World, place: Placer) {
    this.#world = world;
    this.#place = place;
  }

  /** Plans once, carries the plan out, and lets the other services and the agents act. */
  async takeRound(snapshot: ClusterSnapshot): Promise<void> {
    const world = this.#world;
    const { name } = snapshot.cluster.metadata;
    const plan = planCluster(this.#withHookReplies(snapshot), { nowMs: world.nowMs, newUid: randomUUID });
    this.waits = plan.waits;
    for (const { hook } of plan.hookCalls) this.calledHooks.add(hook);

    const created = [...(plan.requests?.createMachines ?? [])];
    supposeInherited(world, created);
    const placed = created.length > 0 ? await this.#place(created) : [];
    this.#recordSteps(snapshot, plan, placed);

    let hasChanged = world.carryOut(plan, placed) || plan.hookCalls.length > 0;
    for (const happen of world.events(name)) {
      if (happen()) hasChanged = true;
    }

    if (hasFailedOperation(world, name)) {
      // A refusal would only be repeated, so the dry run ends once the plan has reported it.
      const isReported = plan.waits.some(({ reason }) => REASONS_OF_A_REFUSAL.includes(reason));
      this.idleRounds = isReported ? IDLE_ROUNDS_AT_THE_END : 0;
    } else if (hasChanged) {
      this.idleRounds = 0;
    } else if (plan.wakeAtMs <= world.nowMs + patienceMsOf(snapshot, world.nowMs)) {
      world.nowMs = plan.wakeAtMs;
      this.idleRounds = 0;
    } else {
      this.idleRounds++;
    }
  }

  /** A hook with a handler has no reply until a plan has asked for the call. That is how the dry run learns of it. */
  #withHookReplies(snapshot: ClusterSnapshot): ClusterSnapshot {
    const isUnanswered = (hook: HookName): boolean =>
      !this.calledHooks.has(hook) && handlersOf(this.#world.all(kinds.hook), snapshot.cluster, hook).length > 0;
    return { ...snapshot, hookReplyTo: ({ hook }) => (isUnanswered(hook) ? undefined : HOOK_AGREES) };
  }

  #recordSteps(snapshot: ClusterSnapshot, plan: ClusterPlan, placed: readonly Whole<Machine>[]): void {
    this.#stages ??= new Stages(snapshot);
    const versions = Stages.versionsIn(snapshot);
    const machines = new Map([...snapshot.machines, ...placed].map((machine) => [machine.metadata.name, machine]));
    for (const step of plan.steps) {
      const stage = this.#stages.numberOf(step.group, versions.get(step.group));
      this.steps.push({ ...step, stage, resource: machines.get(step.name) });
    }
  }
}

/** Plans the named cluster to its end, changing only the World. `endsAtMs` is a time of `performance.now()`. */
export async function dryRun(
  world: World,
  name: string,
  place: Placer,
  signal: AbortSignal,
  endsAtMs = Number.POSITIVE_INFINITY,
): Promise<DryRun> {
  const declared = world.table(kinds.cluster).get(name);
  if (declared) world.put(kinds.cluster, withoutBackupsOrHooks(declared));

  const runner = new DryRunner(world, place);
  let cutShort = false;
  while (runner.idleRounds < IDLE_ROUNDS_AT_THE_END) {
    const snapshot = world.snapshotOf(name);
    cutShort = snapshot !== undefined && performance.now() > endsAtMs;
    if (snapshot === undefined || cutShort) break;
    await loadEnginesFor(snapshot.classSpec);
    // Planning is synchronous, so this lets the server answer other calls between rounds.
    await new Promise(setImmediate);
    signal.throwIfAborted();
    await runner.takeRound(snapshot);
  }

  // The declared spec is put back, because a Rollout in the same plan may edit it next.
  const result = world.table(kinds.cluster).get(name);
  if (declared && result) world.put(kinds.cluster, { ...result, spec: declared.spec });
  return { steps: runner.steps, hooks: [...runner.calledHooks], waits: runner.waits, cutShort };
}
