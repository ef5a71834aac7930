// Decides the version of every group, and with that the order of an upgrade and its hooks.
import type { GroupList } from "../../../../../libs/model/cluster/blueprint.js";
import type { Facts, GroupFacts } from "../facts/facts.js";
import { combine, type Decision, NOTHING } from "../steps/decision.js";
import { askPendingHook } from "../steps/hooks.js";
import {
  HOOKS_OF_ONE_VERSION,
  planControlPlaneVersion,
  type UpgradePath,
  upgradePathOf,
} from "./control-plane-version.js";
import { currentVersionOf, followsCluster, isUpgrading, targetVersionOf } from "./group-versions.js";
import { type GroupVersion, isStable } from "./trackers.js";
import { workerPath } from "./worker-paths.js";
import { planListVersions, type WorkerList } from "./worker-versions.js";

export type Versions = Readonly<{
  /** A group that is being removed has no entry, and neither has any group of a plain cluster. */
  byGroup: ReadonlyMap<GroupFacts, GroupVersion>;
  decision: Decision;
}>;

function workerListsOf(facts: Facts, workers: readonly GroupFacts[], path: UpgradePath): WorkerList[] {
  function versionsOf(groups: readonly GroupFacts[]): string[] {
    return groups.flatMap((group) => currentVersionOf(group, targetVersionOf(facts, group)) ?? []);
  }
  function listOf(name: GroupList, reasonPrefix: WorkerList["reasonPrefix"]): WorkerList {
    const groups = workers.filter(({ wanted }) => wanted?.list === name);
    const versions = {
      all: versionsOf(workers),
      inList: versionsOf(groups),
      following: versionsOf(groups.filter(followsCluster)),
    };
    return { reasonPrefix, groups, path: workerPath(versions, path.from ?? facts.cluster.spec.version, path.versions) };
  }
  return [listOf("deployments", "MachineDeployments"), listOf("pools", "MachinePools")];
}

/** `pendingHooks` are the hooks that the cluster still has to call. The decision stores what is left of them. */
export function planVersions(facts: Facts, controlPlane: GroupFacts, pendingHooks: readonly string[]): Versions {
  const workers = facts.groups.filter((group) => group !== controlPlane);
  const path = upgradePathOf(facts, controlPlane);
  const lists = workerListsOf(facts, workers, path);
  const workerPaths = lists.map((list) => list.path);
  const controlPlanePlan = planControlPlaneVersion(facts, controlPlane, { path, workerPaths, pendingHooks });
  const listPlans = lists.map((list) => planListVersions(facts, list, controlPlanePlan));

  const isUpgradeOver =
    isStable(controlPlanePlan) &&
    !workers.some(isUpgrading) &&
    listPlans.every(({ isFinished }) => isFinished) &&
    !controlPlanePlan.pendingHooks.some((hook) => HOOKS_OF_ONE_VERSION.includes(hook));
  const lastHook = isUpgradeOver
    ? askPendingHook(facts, controlPlanePlan.pendingHooks, "AfterClusterUpgrade")
    : undefined;
  const owedHooks = [...(lastHook ?? controlPlanePlan).pendingHooks];

  const { version, pendingUpgrade } = controlPlanePlan;
  const byGroup = new Map(listPlans.flatMap(({ versions }) => [...versions]));
  byGroup.set(controlPlane, pendingUpgrade ? { version, heldBy: "control plane" } : { version });
  const decisions = [controlPlanePlan, ...listPlans].map(({ decision }) => decision);
  return { byGroup, decision: combine([...decisions, lastHook ?? NOTHING, { clusterStatus: { owedHooks } }]) };
}
