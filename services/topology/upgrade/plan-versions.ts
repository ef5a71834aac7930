import { count, listSome } from "../../../libs/base/text.js";
import { controlPlaneSteps, workerStops } from "../../../libs/kubernetes/upgrade-path.js";
import { compareVersions, highest, isBehind, lowest } from "../../../libs/kubernetes/versions.js";
import { isBackedUpFor } from "../backups/plan-backups.js";
import { type GroupState, isBeingUpgraded } from "../cluster/observe.js";
import type { Pass } from "../cluster/pass.js";
import { passesGroupPreflight, passesPreflight } from "./preflight.js";
import { type ControlPlaneStep, isStable, trackControlPlane, trackWorker, type WorkerStep } from "./trackers.js";

export type GroupVersion = WorkerStep;

const LISTS = ["deployments", "pools"] as const;

const takenBy = (groups: readonly GroupState[]): string | undefined =>
  highest(
    groups
      .flatMap(({ members }) =>
        members.flatMap(({ machine, claim }) => [machine.spec.versions?.kubelet ?? "", claim?.version ?? ""]),
      )
      .filter(Boolean),
  );

/** A step that no machine has taken is taken back once the target is below it. */
function standingVersion(group: GroupState, target: string): string | undefined {
  const version = group.record?.spec.version;
  if (version === undefined || compareVersions(version, target) <= 0) return version;
  return takenBy([group]) ?? target;
}

/** A group that is being removed counts too: it takes no more steps, so its kubelets could fall out of the skew. */
function isUpgrading({ record, members, wanted }: GroupState): boolean {
  return members.some((member) => !wanted || isBeingUpgraded(member) || member.version !== record?.spec.version);
}

function isScaling({ record, members, replicas, isOutdated }: GroupState): boolean {
  return (
    record?.spec.replicas !== replicas ||
    members.length !== replicas ||
    members.some((member) => !member.available || isOutdated(member))
  );
}

/** The remaining steps of each list. Deferred and pinned groups count only where the skew forces a stop. */
function workerPlans(
  pass: Pass,
  workers: readonly GroupState[],
  controlPlane: string,
  steps: readonly string[],
): string[][] {
  const target = steps.at(-1) ?? controlPlane;
  const versionsOf = (groups: readonly GroupState[]): string[] =>
    groups.flatMap((group) => standingVersion(group, pass.targetOf(group)) ?? []);
  const stops = workerStops(lowest(versionsOf(workers)) ?? target, controlPlane, steps);
  return LISTS.map((list) => {
    const own = workers.filter(({ wanted }) => wanted?.list === list);
    const following = own.filter(({ wanted }) => !wanted?.deferred && !wanted?.topology.version);
    const forced = workerStops(lowest(versionsOf(own)) ?? target, controlPlane, steps);
    const needs = (step: string): boolean =>
      forced.includes(step) || versionsOf(following).some((version) => isBehind(version, step));
    return [...new Set([...stops, ...forced, target])].filter(needs).sort(compareVersions);
  });
}

function explainControlPlane(
  pass: Pass,
  step: ControlPlaneStep,
  controlPlane: GroupState,
  workers: readonly GroupState[],
): void {
  if (!step.pendingUpgrade) return;
  const busy = step.provisioning || step.upgrading || step.scaling;
  const causes = busy
    ? [controlPlane]
    : workers.filter(
        (group) =>
          isUpgrading(group) ||
          (step.waitingForWorkers && isBehind(group.record?.spec.version ?? step.version, step.version)),
      );
  if (causes.length === 0) return;
  const what = busy
    ? `it has settled on ${step.version}`
    : `${listSome(causes.map(({ name }) => name))} must first ${step.waitingForWorkers ? `reach ${step.version}` : "finish upgrading"}`;
  const resting = !busy && causes.every((group) => group.wanted?.deferred && !isUpgrading(group));
  const message = `the control plane goes on to ${pass.cluster.spec.version}${busy ? " once" : ", but"} ${what}`;
  pass.wait(pass.subject, resting ? "UpgradeDeferred" : "ControlPlaneUpgradePending", message, {
    causes: causes.flatMap((group) => group.reference ?? []),
    resting,
  });
}

function explainWorker(
  pass: Pass,
  group: GroupState,
  { version, pendingCreate, heldBy }: WorkerStep,
  others: readonly GroupState[],
  controlPlane: GroupState,
): void {
  const subject = group.reference ?? pass.subject;
  const prefix = group.wanted?.list === "pools" ? "MachinePools" : "MachineDeployments";
  const causes = controlPlane.reference ? [controlPlane.reference] : [];
  if (pendingCreate)
    pass.wait(subject, `${prefix}CreatePending`, `${group.name} is made once the control plane is settled`, { causes });
  else if (heldBy === "deferral") {
    const holder = others.find(({ wanted }) => wanted?.topology.holdUpgradeSequence)?.name;
    const mark = group.wanted?.topology.deferUpgrade
      ? `deferUpgrade from ${group.name}`
      : `holdUpgradeSequence from ${holder}`;
    const message = `${group.name} stays on ${version}, because of ${mark.replace(" from ", " on ")}`;
    pass.wait(subject, `${prefix}UpgradeDeferred`, message, { release: `remove ${mark}`, resting: true });
  } else if (heldBy === "concurrency") {
    const busy = others.filter(isUpgrading);
    const message = `${group.name} upgrades next; ${count(pass.cluster.spec.upgradeConcurrency ?? 1, "group")} of its list may at once`;
    pass.wait(subject, `${prefix}UpgradePending`, message, {
      causes: busy.flatMap((other) => other.reference ?? []),
      release: "raise upgradeConcurrency",
    });
  } else if (heldBy) {
    const resting = pass.waits.some((wait) => wait.subject === pass.subject && wait.resting);
    pass.wait(
      subject,
      `${prefix}UpgradePending`,
      `${group.name} upgrades after the control plane${heldBy === "hook" ? "'s hooks" : ""}`,
      { causes, resting },
    );
  }
}

/** Runs both trackers, and with them the hooks of an upgrade. */
export function planVersions(
  pass: Pass,
  controlPlane: GroupState,
  workers: readonly GroupState[],
): Map<GroupState, GroupVersion> {
  const { spec } = pass.cluster;
  const specVersion = standingVersion(controlPlane, spec.version);
  if (specVersion !== controlPlane.record?.spec.version)
    pass.status.owedHooks = pass.status.owedHooks.filter((hook) => !/ControlPlaneUpgrade|Workers/.test(hook));
  const path = controlPlaneSteps(specVersion ?? spec.version, spec.version, pass.blueprint.pattern.versions);
  const steps = Array.isArray(path) ? path : spec.unsafeSkipVersionChecks ? [spec.version] : [];
  if ("problem" in path && steps.length === 0)
    pass.wait(pass.subject, "UnsupportedChange", path.problem, {
      release: `set version to ${specVersion} or the next minor`,
    });

  function mayStart(next: string, isFirst: boolean): boolean {
    if (isFirst && spec.holdUpgrade) {
      pass.wait(pass.subject, "UpgradeHeld", `the upgrade to ${spec.version} does not start, because of holdUpgrade`, {
        release: "remove holdUpgrade",
        resting: true,
      });
      return false;
    }
    return passesPreflight(pass, steps.slice(steps.indexOf(next)));
  }
  const plans = workerPlans(pass, workers, specVersion ?? spec.version, steps);
  const statusVersion =
    controlPlane.record?.status.initializedAt &&
    lowest(controlPlane.members.flatMap(({ node, version }) => (node ? version : [])));
  const current =
    specVersion === undefined
      ? undefined
      : { specVersion, statusVersion: statusVersion || undefined, scaling: isScaling(controlPlane) };
  const input = {
    target: spec.version,
    current,
    steps,
    workerPlans: plans,
    workersUpgrading: workers.some(isUpgrading),
    owedHooks: pass.status.owedHooks,
    mayStart,
    isBackedUp: (version: string) => isBackedUpFor(pass, version),
  };
  const step = trackControlPlane(input, (hook, version) =>
    pass.ask(hook, version, hook.startsWith("BeforeC") ? specVersion : undefined),
  );
  pass.status.owedHooks = step.owedHooks;
  if (step.startingUpgrade) pass.status.previousVersion = specVersion ?? "";
  explainControlPlane(pass, step, controlPlane, workers);

  const versions = new Map<GroupState, GroupVersion>([
    [controlPlane, { version: step.version, ...(step.pendingUpgrade && { heldBy: "control plane" }) }],
  ]);
  let unfinished = !isStable(step) || workers.some(isUpgrading);
  for (const [index, list] of LISTS.entries()) {
    const own = workers.filter(({ wanted }) => wanted?.list === list);
    let upgrading = own.filter(isUpgrading).length;
    for (const group of own) {
      const [target, isPinned] = [pass.targetOf(group), Boolean(group.wanted?.topology.version)];
      const standing = standingVersion(group, target);
      // Never past the control plane, which the other list may be keeping at an earlier stop.
      const plan = isPinned
        ? [lowest([target, step.version]) ?? target]
        : (plans[index] ?? []).filter((version) => compareVersions(version, step.version) <= 0);
      const deferred = group.wanted?.deferred ?? false;
      const others = upgrading - Number(isUpgrading(group));
      const result = trackWorker({
        current: standing,
        target,
        plan,
        deferred,
        controlPlane: step,
        gateShut: step.gateShut,
        upgrading: others,
        concurrency: spec.upgradeConcurrency ?? 1,
        isNewCluster: pass.observed.initializedAt === undefined && spec.adopt === "",
      });
      const starts = standing !== undefined && result.version !== standing;
      if (starts) [upgrading, unfinished] = [others + 1, true];
      if (starts && !passesGroupPreflight(pass, group, result.version)) {
        versions.set(group, { version: standing, heldBy: "preflight" });
        continue;
      }
      unfinished ||= !deferred && !isPinned && Boolean(result.pendingCreate ?? result.heldBy);
      explainWorker(pass, group, result, own, controlPlane);
      versions.set(group, result);
    }
  }
  const isLastOwed = step.owedHooks.every((hook) => !/Upgrade$/.test(hook) || hook === "AfterClusterUpgrade");
  if (!unfinished && isLastOwed) pass.settleHook("AfterClusterUpgrade");
  return versions;
}
