import { listSome } from "../../../../../libs/base/text.js";
import { controlPlaneSteps } from "../../../../../libs/model/kubernetes/upgrade-path.js";
import { isBehind, lowest } from "../../../../../libs/model/kubernetes/versions.js";
import { backUpBeforeUpgrade } from "../etcd/plan-backups.js";
import type { Facts, GroupFacts } from "../facts/facts.js";
import { combine, type Decision, NOTHING, wait } from "../steps/decision.js";
import { askHook } from "../steps/hooks.js";
import { waitFor } from "../steps/progress.js";
import { currentVersionOf, isScaling, isUpgrading } from "./group-versions.js";
import { checkUpgradePath } from "./preflight.js";
import { type ControlPlaneVersion, isBusy, trackControlPlane, type UpgradeGates } from "./trackers.js";

/** The hooks that belong to one version on the path, and not to the upgrade as a whole. */
export const HOOKS_OF_ONE_VERSION = ["AfterControlPlaneUpgrade", "BeforeWorkersUpgrade", "AfterWorkersUpgrade"];

export type UpgradePath = Readonly<{
  /** The control plane's present version. It is undefined while the control plane is not stored. */
  from: string | undefined;
  /** The versions that the control plane has yet to go through. */
  versions: readonly string[];
  /** Holds a wait if there is no path to the target. */
  decision: Decision;
}>;

export function upgradePathOf(facts: Facts, controlPlane: GroupFacts): UpgradePath {
  const { version: target, unsafeSkipVersionChecks } = facts.cluster.spec;
  const from = currentVersionOf(controlPlane, target);
  const path = controlPlaneSteps(from ?? target, target, facts.snapshot.classSpec.versions);
  if (Array.isArray(path)) return { from, versions: path, decision: NOTHING };
  if (unsafeSkipVersionChecks) return { from, versions: [target], decision: NOTHING };
  const remedy = `set version to ${from} or the next minor`;
  return { from, versions: [], decision: wait(facts.reference, "UnsupportedChange", path.problem, { remedy }) };
}

function gatesOf(facts: Facts, path: UpgradePath): UpgradeGates {
  const { holdUpgrade, version: target } = facts.cluster.spec;
  return {
    check(isFirst) {
      if (!isFirst || !holdUpgrade) return checkUpgradePath(facts, path.versions);
      const message = `the upgrade to ${target} does not start, because of holdUpgrade`;
      return waitFor(facts.reference, "UpgradeHeld", message, { remedy: "remove holdUpgrade", resting: true });
    },
    askHook(hook, to) {
      // The hooks that come afterwards are told the version that the cluster's status has kept as the previous one.
      const comesBefore = hook === "BeforeClusterUpgrade" || hook === "BeforeControlPlaneUpgrade";
      return askHook(facts, hook, { from: comesBefore ? path.from : undefined, to });
    },
    backUp: (next) => backUpBeforeUpgrade(facts, next),
  };
}

/** Returns the lowest version among the control plane's Nodes, or undefined until it has come up. */
function runningVersionOf({ record, members }: GroupFacts): string | undefined {
  if (record?.status.initializedAt === undefined) return undefined;
  return lowest(members.filter(({ node }) => node !== undefined).map(({ version }) => version)) || undefined;
}

function explainPendingUpgrade(
  facts: Facts,
  controlPlane: GroupFacts,
  workers: readonly GroupFacts[],
  state: ControlPlaneVersion,
): Decision {
  const { version, waitingForWorkers } = state;
  const goal = `the control plane goes on to ${facts.cluster.spec.version}`;
  if (isBusy(state)) {
    const causes = controlPlane.reference && [controlPlane.reference];
    return wait(facts.reference, "ControlPlaneUpgradePending", `${goal} once it has settled on ${version}`, { causes });
  }

  const lags = ({ record }: GroupFacts): boolean =>
    waitingForWorkers && isBehind(record?.spec.version ?? version, version);
  const awaited = workers.filter((group) => isUpgrading(group) || lags(group));
  if (awaited.length === 0) return NOTHING;
  const names = listSome(awaited.map(({ name }) => name));
  const message = `${goal}, but ${names} must first ${waitingForWorkers ? `reach ${version}` : "finish upgrading"}`;
  const causes = awaited.flatMap(({ reference }) => reference ?? []);
  const resting = awaited.every((group) => group.wanted?.deferred && !isUpgrading(group));
  return wait(facts.reference, resting ? "UpgradeDeferred" : "ControlPlaneUpgradePending", message, {
    causes,
    resting,
  });
}

export function planControlPlaneVersion(
  facts: Facts,
  controlPlane: GroupFacts,
  upgrade: Readonly<{ path: UpgradePath; workerPaths: readonly string[][]; pendingHooks: readonly string[] }>,
): ControlPlaneVersion {
  const { path, workerPaths } = upgrade;
  const workers = facts.groups.filter((group) => group !== controlPlane);
  const isTakenBack = path.from !== controlPlane.record?.spec.version;
  const pendingHooks = upgrade.pendingHooks.filter((hook) => !isTakenBack || !HOOKS_OF_ONE_VERSION.includes(hook));
  const current =
    path.from === undefined
      ? undefined
      : { specVersion: path.from, statusVersion: runningVersionOf(controlPlane), scaling: isScaling(controlPlane) };

  const input = {
    target: facts.cluster.spec.version,
    current,
    path: path.versions,
    workerPaths,
    workersUpgrading: workers.some(isUpgrading),
    pendingHooks,
  };
  const state = trackControlPlane(input, gatesOf(facts, path));
  const decision = combine([
    path.decision,
    state.decision,
    state.startingUpgrade ? { clusterStatus: { previousVersion: path.from ?? "" } } : NOTHING,
    state.pendingUpgrade ? explainPendingUpgrade(facts, controlPlane, workers, state) : NOTHING,
  ]);
  return { ...state, decision };
}
