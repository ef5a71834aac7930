// Decides which version the control plane and each group of workers should have now.
import type { HookName } from "../../../../../libs/model/kinds/hook/admit.js";
import { isBehind } from "../../../../../libs/model/kubernetes/versions.js";
import { type Decision, NOTHING } from "../steps/decision.js";
import { DONE, inOrder, type Progress } from "../steps/progress.js";

export type ControlPlaneInput = Readonly<{
  target: string;
  /**
   * This is undefined for a control plane that is not stored yet. Its `statusVersion` is undefined until it has come
   * up.
   */
  current: Readonly<{ specVersion: string; statusVersion: string | undefined; scaling: boolean }> | undefined;
  /** The versions that the control plane has yet to go through. */
  path: readonly string[];
  /** The versions that the deployments, and the pools, have yet to go through. */
  workerPaths: readonly (readonly string[])[];
  workersUpgrading: boolean;
  pendingHooks: readonly string[];
}>;

/** The steps that stand between the control plane and its next version. */
export type UpgradeGates = Readonly<{
  /** `isFirst` is true if the upgrade as a whole has not begun. */
  check(isFirst: boolean): Progress;
  askHook(hook: HookName, version: string): Progress;
  backUp(next: string): Progress;
}>;

export type ControlPlaneFlags = Readonly<{
  provisioning: boolean;
  upgrading: boolean;
  scaling: boolean;
  /** It has further versions to go through, and cannot start on the next now. */
  pendingUpgrade: boolean;
  startingUpgrade: boolean;
  /** Workers must reach its version before it goes on. */
  waitingForWorkers: boolean;
}>;

export type ControlPlaneVersion = ControlPlaneFlags &
  Readonly<{
    version: string;
    pendingHooks: readonly string[];
    /** This is true while AfterControlPlaneUpgrade or BeforeWorkersUpgrade blocks. */
    hookHoldsWorkers: boolean;
    decision: Decision;
  }>;

const HOOKS_BEFORE_WORKERS: readonly HookName[] = ["AfterControlPlaneUpgrade", "BeforeWorkersUpgrade"];

export function isBusy({ provisioning, upgrading, scaling }: ControlPlaneFlags): boolean {
  return provisioning || upgrading || scaling;
}

export function isStable(flags: ControlPlaneFlags): boolean {
  return !isBusy(flags) && !flags.startingUpgrade && !flags.pendingUpgrade;
}

function asItStands({ target, current, workerPaths, pendingHooks }: ControlPlaneInput): ControlPlaneVersion {
  const version = current?.specVersion ?? target;
  return {
    version,
    provisioning: current?.statusVersion === undefined,
    upgrading: current?.statusVersion !== undefined && isBehind(current.statusVersion, version),
    scaling: current?.scaling ?? false,
    pendingUpgrade: version !== target,
    startingUpgrade: false,
    waitingForWorkers: workerPaths.some(([next]) => next === version),
    pendingHooks,
    hookHoldsWorkers: false,
    decision: NOTHING,
  };
}

/**
 * Asks those of the hooks that are pending, in order. A hook stays pending until it gives an answer that does not
 * block.
 */
function askPendingHooks(
  state: ControlPlaneVersion,
  hooks: readonly HookName[],
  gates: UpgradeGates,
): Readonly<{ progress: Progress; pendingHooks: readonly string[] }> {
  let { pendingHooks } = state;
  for (const hook of hooks.filter((name) => state.pendingHooks.includes(name))) {
    const progress = gates.askHook(hook, state.version);
    if (!progress.isDone) return { progress, pendingHooks };
    pendingHooks = pendingHooks.filter((name) => name !== hook);
  }
  return { progress: DONE, pendingHooks };
}

function startNextVersion(
  state: ControlPlaneVersion,
  input: ControlPlaneInput,
  gates: UpgradeGates,
): ControlPlaneVersion {
  const [next] = input.path;
  if (state.version === input.target || next === undefined) return state;
  const isFirst = !state.pendingHooks.includes("AfterClusterUpgrade");
  const progress = inOrder([
    () => gates.check(isFirst),
    () => (isFirst ? gates.askHook("BeforeClusterUpgrade", input.target) : DONE),
    () => gates.askHook("BeforeControlPlaneUpgrade", next),
    // The backup comes last, so that it is not old when a hook has held the upgrade for long.
    () => gates.backUp(next),
  ]);
  if (!progress.isDone) return { ...state, decision: progress };

  const workersFollow = input.workerPaths.some((path) => path.includes(next));
  const pendingHooks = new Set([
    ...state.pendingHooks,
    "AfterClusterUpgrade",
    "AfterControlPlaneUpgrade",
    ...(workersFollow ? ["BeforeWorkersUpgrade", "AfterWorkersUpgrade"] : []),
  ]);
  return {
    ...state,
    version: next,
    pendingHooks: [...pendingHooks],
    pendingUpgrade: false,
    startingUpgrade: true,
    decision: progress,
  };
}

/** The control plane settles on a version, lets the workers follow where they must, and then starts on the next. */
export function trackControlPlane(input: ControlPlaneInput, gates: UpgradeGates): ControlPlaneVersion {
  let state = asItStands(input);
  if (isBusy(state)) return state;

  const beforeWorkers = askPendingHooks(state, HOOKS_BEFORE_WORKERS, gates);
  state = { ...state, pendingHooks: beforeWorkers.pendingHooks };
  if (!beforeWorkers.progress.isDone) return { ...state, hookHoldsWorkers: true, decision: beforeWorkers.progress };
  if (state.waitingForWorkers || input.workersUpgrading) return state;

  const afterWorkers = askPendingHooks(state, ["AfterWorkersUpgrade"], gates);
  state = { ...state, pendingHooks: afterWorkers.pendingHooks };
  if (!afterWorkers.progress.isDone) return { ...state, decision: afterWorkers.progress };
  return startNextVersion(state, input, gates);
}

export type WorkerInput = Readonly<{
  /** The group's version, or undefined if the group does not exist yet. */
  current: string | undefined;
  target: string;
  /** The versions that the group has yet to go through. */
  path: readonly string[];
  controlPlane: ControlPlaneFlags & Readonly<{ hookHoldsWorkers: boolean }>;
  deferred: boolean;
  /** How many other groups of its list are upgrading. */
  upgrading: number;
  /** How many groups of one list may upgrade at once. */
  concurrency: number;
  /**
   * This is true until a new cluster has been initialised. Its groups are made with its control plane, to prepare
   * meanwhile.
   */
  isNewCluster: boolean;
}>;

export type GroupVersion = Readonly<{
  version: string;
  /** This is true for a group that must not be made yet. */
  pendingCreate?: true;
  /** What keeps the group from going on to its next version. */
  heldBy?: "deferral" | "hook" | "concurrency" | "control plane" | "preflight";
}>;

/** A kubelet must not be newer than the control plane, so that has to be on the target version. */
function mayCreateGroup({ controlPlane, isNewCluster }: WorkerInput): boolean {
  return isNewCluster ? !controlPlane.pendingUpgrade : isStable(controlPlane) && !controlPlane.hookHoldsWorkers;
}

export function trackWorker(input: WorkerInput): GroupVersion {
  const { current, target, path, controlPlane } = input;
  if (current === undefined)
    return mayCreateGroup(input) ? { version: target } : { version: target, pendingCreate: true };
  if (current === target) return { version: current };
  if (input.deferred) return { version: current, heldBy: "deferral" };
  if (controlPlane.hookHoldsWorkers) return { version: current, heldBy: "hook" };

  // A control plane that has stopped for the workers has more versions to go through, and that must not hold them.
  const pendingUpgrade = controlPlane.pendingUpgrade && !controlPlane.waitingForWorkers;
  const [next] = path;
  if (!isStable({ ...controlPlane, pendingUpgrade }) || next === undefined || !isBehind(current, next)) {
    return { version: current, heldBy: "control plane" };
  }
  return input.upgrading >= input.concurrency ? { version: current, heldBy: "concurrency" } : { version: next };
}
