import { count } from "../../../../../libs/base/text.js";
import { compareVersions, lowest } from "../../../../../libs/model/kubernetes/versions.js";
import type { Facts, GroupFacts } from "../facts/facts.js";
import { combine, type Decision, NOTHING, wait } from "../steps/decision.js";
import { currentVersionOf, followsCluster, isPinned, isUpgrading, targetVersionOf } from "./group-versions.js";
import { checkGroupUpgrade } from "./preflight.js";
import { type ControlPlaneVersion, type GroupVersion, trackWorker } from "./trackers.js";

/** The deployments or the pools. Each list upgrades by itself, in the order of the cluster's spec. */
export type WorkerList = Readonly<{
  /** Begins the reasons of the list's waits. */
  reasonPrefix: "MachineDeployments" | "MachinePools";
  groups: readonly GroupFacts[];
  /** The versions that its groups have yet to go through. */
  path: string[];
}>;

export type ListVersions = Readonly<{
  versions: ReadonlyMap<GroupFacts, GroupVersion>;
  /** This is false if a group is about to upgrade, or follows the cluster and has yet to. */
  isFinished: boolean;
  decision: Decision;
}>;

function concurrencyOf({ cluster }: Facts): number {
  return cluster.spec.upgradeConcurrency ?? 1;
}

function explainDeferral(facts: Facts, list: WorkerList, group: GroupFacts, version: string): Decision {
  const isOwn = group.wanted?.topology.deferUpgrade;
  const field = isOwn ? "deferUpgrade" : "holdUpgradeSequence";
  const marked = isOwn ? group : list.groups.find(({ wanted }) => wanted?.topology.holdUpgradeSequence);
  const message = `${group.name} stays on ${version}, because of ${field} on ${marked?.name}`;
  const remedy = `remove ${field} from ${marked?.name}`;
  return wait(group.reference ?? facts.reference, `${list.reasonPrefix}UpgradeDeferred`, message, {
    remedy,
    resting: true,
  });
}

function explainConcurrency(facts: Facts, list: WorkerList, group: GroupFacts): Decision {
  const message = `${group.name} upgrades next; ${count(concurrencyOf(facts), "group")} of its list may at once`;
  return wait(group.reference ?? facts.reference, `${list.reasonPrefix}UpgradePending`, message, {
    causes: list.groups.filter(isUpgrading).flatMap(({ reference }) => reference ?? []),
    remedy: "raise upgradeConcurrency",
  });
}

function explain(
  facts: Facts,
  list: WorkerList,
  group: GroupFacts,
  { version, pendingCreate, heldBy }: GroupVersion,
  controlPlane: ControlPlaneVersion,
): Decision {
  const subject = group.reference ?? facts.reference;
  const causes = facts.controlPlane?.reference && [facts.controlPlane.reference];
  if (pendingCreate) {
    const message = `${group.name} is made once the control plane is settled`;
    return wait(subject, `${list.reasonPrefix}CreatePending`, message, { causes });
  }
  if (heldBy === undefined) return NOTHING;
  if (heldBy === "deferral") return explainDeferral(facts, list, group, version);
  if (heldBy === "concurrency") return explainConcurrency(facts, list, group);

  const message = `${group.name} upgrades after the control plane${heldBy === "hook" ? "'s hooks" : ""}`;
  // A group rests for as long as the control plane that it waits for does.
  const resting = controlPlane.decision.waits?.some((each) => each.resting) ?? false;
  return wait(subject, `${list.reasonPrefix}UpgradePending`, message, { causes, resting });
}

/** No group goes past the control plane, which the other list may be keeping at an earlier stop. */
function pathOf(facts: Facts, list: WorkerList, group: GroupFacts, controlPlaneVersion: string): string[] {
  if (!isPinned(group)) return list.path.filter((version) => compareVersions(version, controlPlaneVersion) <= 0);
  const target = targetVersionOf(facts, group);
  return [lowest([target, controlPlaneVersion]) ?? target];
}

export function planListVersions(facts: Facts, list: WorkerList, controlPlane: ControlPlaneVersion): ListVersions {
  const versions = new Map<GroupFacts, GroupVersion>();
  const decisions: Decision[] = [];
  const upgrading = new Set(list.groups.filter(isUpgrading));
  let isFinished = true;
  for (const group of list.groups) {
    const target = targetVersionOf(facts, group);
    const current = currentVersionOf(group, target);
    const next = trackWorker({
      current,
      target,
      path: pathOf(facts, list, group, controlPlane.version),
      controlPlane,
      deferred: group.wanted?.deferred ?? false,
      upgrading: upgrading.size - Number(upgrading.has(group)),
      concurrency: concurrencyOf(facts),
      isNewCluster: facts.initializedAt === undefined && facts.cluster.spec.adopt === "",
    });

    if (current !== undefined && next.version !== current) {
      // A group has its place among those that upgrade while it is checked, so that the order of the list is kept.
      upgrading.add(group);
      isFinished = false;
      const check = checkGroupUpgrade(facts, group, next.version);
      versions.set(group, check.isDone ? next : { version: current, heldBy: "preflight" });
      decisions.push(check);
    } else {
      if (followsCluster(group) && (next.pendingCreate || next.heldBy)) isFinished = false;
      versions.set(group, next);
      decisions.push(explain(facts, list, group, next, controlPlane));
    }
  }
  return { versions, isFinished, decision: combine(decisions) };
}
