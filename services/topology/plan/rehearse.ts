import { type Machine, NodeAction, type Wait } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { CONTROL_PLANE } from "../../../libs/api/labels.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { loadEnginesFor } from "../../../libs/blueprint/engines.js";
import { durationMs } from "../../../libs/manifest/units.js";
import { reportCluster } from "../cluster/cluster-status.js";
import type { Pass, Step } from "../cluster/pass.js";
import { planCluster } from "../cluster/plan-cluster.js";
import type { HookQuestion } from "../hooks/caller.js";
import { mergeHandlers } from "../hooks/replies.js";
import { supposeInherited } from "./supposed-volumes.js";
import type { World } from "./world.js";

export type RehearsedStep = Step & Readonly<{ stage: number; resource: Whole<Machine> | undefined }>;
/** `waits` is what is left at the end. `cutShort` is true if the end was not reached. */
const OF_A_REFUSAL: readonly string[] = ["OperationFailed", "Unfinished", "DrainBlocked"] satisfies Reason[];

export type Rehearsal = Readonly<{ steps: RehearsedStep[]; hooks: HookQuestion[]; waits: Wait[]; cutShort: boolean }>;

export type Placer = (machines: Whole<Machine>[]) => Promise<Whole<Machine>[]>;

/** How far the clock must move for what waits only on it. Timeouts of health checks are not waited for. */
function timersOf({ observed }: Pass): number {
  const own = observed.groups.map(({ settings }) =>
    Math.max(durationMs(settings.minReady), observed.isKubernetes ? 0 : durationMs(settings.drainTimeout)),
  );
  return Math.max(3_000, ...own);
}

/** Runs the controller's own planner to the end, supposing that every step succeeds and every hook agrees. */
export async function rehearse(
  world: World,
  name: string,
  place: Placer,
  signal: AbortSignal,
  endsAtMs = Number.POSITIVE_INFINITY,
): Promise<Rehearsal> {
  const [steps, hooks, stages]: [RehearsedStep[], Map<string, HookQuestion>, string[]] = [[], new Map(), []];
  let [waits, stored]: [Wait[], Map<string, string | undefined> | undefined] = [[], undefined];
  for (let idle = 0; idle < 2; ) {
    const state = world.stateOf(name);
    if (state === undefined) break;
    if (performance.now() > endsAtMs) return { steps, hooks: [...hooks.values()], waits: [], cutShort: true };
    await loadEnginesFor(state.pattern);
    // Others that plan or serve meanwhile must get their turn.
    await new Promise(setImmediate);
    signal.throwIfAborted();
    const agree = (question: HookQuestion) => hooks.set(JSON.stringify(question), question) && mergeHandlers([]);
    const cluster = { ...state.cluster, status: { ...state.cluster.status, blockingHooks: [] } };
    // Backups are no steps of a plan, and their schedule has no end.
    const pass = planCluster({ ...state, cluster, withoutBackups: true }, agree, world.nowMs);
    waits = [...pass.waits];
    reportCluster(pass, undefined);
    const versions = new Map(pass.observed.groups.map(({ name, record }) => [name, record?.spec.version]));
    stored ??= versions;

    supposeInherited(world, pass.create);
    const placed = pass.create.length > 0 ? await place(pass.create) : [];
    const machines = new Map([...state.machines, ...placed].map((machine) => [machine.metadata.name, machine]));
    for (const step of pass.steps) {
      const version = versions.get(step.group);
      const key = `${step.group === CONTROL_PLANE} ${version}`;
      // The groups of a new cluster come up together.
      const isStaged =
        stored.get(CONTROL_PLANE) !== undefined && Boolean(version) && version !== stored.get(step.group);
      if (isStaged && !stages.includes(key)) stages.push(key);
      steps.push({ ...step, stage: isStaged ? stages.indexOf(key) + 1 : 0, resource: machines.get(step.machine) });
    }
    const changed = [world.carryOut(pass, placed), ...world.events(name).map((happen) => happen())].includes(true);
    idle = changed ? 0 : idle + 1;
    // A refusal would only be repeated. A failed pull is not, and holds nothing up.
    const awaited = world.all(kinds.operation, name).filter(({ spec }) => spec.node?.action !== NodeAction.PULL_IMAGES);
    if (awaited.some(({ status }) => status.error))
      idle = waits.some(({ reason }) => OF_A_REFUSAL.includes(reason)) ? 2 : 0;
    else if (!changed && pass.wakeAtMs <= world.nowMs + timersOf(pass)) [world.nowMs, idle] = [pass.wakeAtMs, 0];
  }
  return { steps, hooks: [...hooks.values()], waits, cutShort: false };
}
