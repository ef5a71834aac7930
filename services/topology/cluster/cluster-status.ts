import {
  conditionOf,
  fails,
  holds,
  isReady,
  READY,
  type Verdict,
  withConditions,
} from "../../../libs/api/conditions.js";
import type { ClusterMembership, Wait } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { isFailure, knownReason, type Reason, severityOf, urgencyOf } from "../../../libs/api/reasons.js";
import { count } from "../../../libs/base/text.js";
import { lowest } from "../../../libs/kubernetes/versions.js";
import { changesAnything, updateStatus } from "../../../libs/store/writes.js";
import { mergeHooks } from "../hooks/replies.js";
import { readyOfWanted } from "./group-status.js";
import type { Pass } from "./pass.js";

const MOST_WAITS = 30;
/** The waits of a group whose turn to upgrade has not come, or has been put off. */
const GROUP_STAYS: readonly string[] = [
  "MachineDeploymentsUpgradePending",
  "MachineDeploymentsUpgradeDeferred",
  "MachinePoolsUpgradePending",
  "MachinePoolsUpgradeDeferred",
] satisfies Reason[];
/** In the order in which they are reported. */
const NOT_RECONCILED: readonly Reason[] = [
  "Deleting",
  "Paused",
  "InvalidConfiguration",
  "UnsupportedChange",
  "UnsupportedNodes",
  "LifecycleHookFailed",
  "LifecycleHookBlocking",
  "UpgradeHeld",
  "ControlPlaneUpgradePending",
  "MachineDeploymentsUpgradePending",
  "MachineDeploymentsCreatePending",
  "MachineDeploymentsUpgradeDeferred",
  "MachinePoolsUpgradePending",
  "MachinePoolsCreatePending",
  "MachinePoolsUpgradeDeferred",
];

const verdictOf = ({ reason, message }: Wait): Verdict => fails(knownReason(reason), message);

/** A wait keeps its `since` while this stays the same. A step that names something else to wait for has moved on. */
function identityOf({ subject, reason, message }: Wait): string {
  return `${subject?.uid} ${reason} ${reason === "Unfinished" ? message : ""}`;
}

function noteHooks(pass: Pass): void {
  for (const failed of [true, false]) {
    const hooks = pass.status.blockingHooks
      .filter((hook) => hook.failed === failed)
      .map((hook) => ({ ...hook, retryAfterSeconds: 1 }));
    const release = "an answer from the hook's server that lets it go on";
    if (hooks.length > 0)
      pass.wait(
        pass.subject,
        failed ? "LifecycleHookFailed" : "LifecycleHookBlocking",
        `the hook ${mergeHooks(hooks).message}`,
        { release },
      );
  }
}

function noteMembership(pass: Pass, membership: Whole<ClusterMembership> | undefined): void {
  const names = pass.observed.members.map(({ name }) => name).sort();
  if (membership && isReady(membership) && membership.spec.members.map(({ name }) => name).join() === names.join())
    return;
  const detail = membership && !isReady(membership) && conditionOf(membership, READY)?.message;
  pass.wait(pass.subject, "MembersSpreading", detail || "the hosts are learning who the cluster's members are");
}

function readiness(pass: Pass, waits: readonly Wait[]): Verdict {
  // A group's own wait sums up those of its machines.
  const summaries = waits.filter(({ subject }) => subject?.kind !== kinds.machine.name);
  const active = summaries.filter(({ resting }) => !resting).sort((a, b) => urgencyOf(a.reason) - urgencyOf(b.reason));
  const first = active[0] ?? waits.find(({ resting }) => !resting);
  if (first) return verdictOf(first);
  // Machines follow a group's new spec only in the next pass, so this one has found nothing to wait for.
  const givesNewSpec = pass.state.groups.some(({ resource: { metadata } }) =>
    pass.writes.some(
      ({ resource }) => resource.metadata.uid === metadata.uid && resource.metadata.generation > metadata.generation,
    ),
  );
  if (
    pass.asksForChange ||
    givesNewSpec ||
    pass.writes.some(({ op }) => op === "create") ||
    (pass.status.owedHooks.length > 0 && waits.length === 0)
  ) {
    return fails("Converging", "it is taking its next step");
  }
  // A deferred group is as it was asked to be.
  const stopped = summaries.find(({ reason }) => !GROUP_STAYS.includes(reason));
  if (stopped) return severityOf(stopped.reason) === "resting" ? verdictOf(stopped) : fails("Held", stopped.message);
  return holds(
    "MachinesReady",
    [`${count(pass.observed.members.length, "machine")} ready`, ...summaries.map(({ message }) => message)].join("; "),
  );
}

/** Adds the cluster's own status to a pass's writes. */
export function reportCluster(pass: Pass, membership: Whole<ClusterMembership> | undefined): void {
  const { cluster, observed, state } = pass;
  if (pass.writes.some(({ kind }) => kind === kinds.cluster)) return;
  if (!cluster.spec.paused) noteHooks(pass);
  if (pass.waits.every(({ resting }) => resting) && !cluster.spec.paused) noteMembership(pass, membership);
  const now = new Date(pass.nowMs);
  const earlier = new Map(cluster.status.waits.map((wait) => [identityOf(wait), wait.since]));
  const isOfMachine = ({ subject }: Wait): number => Number(subject?.kind === kinds.machine.name);
  // Only so many are stored, and a machine's failure must be among them.
  const isDispensable = (wait: Wait): number => Number(isOfMachine(wait) && !isFailure(wait.reason));
  const kept = new Set(
    pass.waits
      .toSorted((a, b) => isDispensable(a) - isDispensable(b) || isOfMachine(a) - isOfMachine(b))
      .slice(0, MOST_WAITS),
  );
  const waits = pass.waits
    .filter((wait) => kept.has(wait))
    .sort((a, b) => isOfMachine(a) - isOfMachine(b))
    .map((wait) => ({ ...wait, since: earlier.get(identityOf(wait)) ?? now }));
  const [unreconciled] = NOT_RECONCILED.flatMap((reason) => pass.waits.find((wait) => wait.reason === reason) ?? []);
  const ready = readiness(pass, pass.waits);
  const verdicts = {
    [READY]: ready,
    TopologyReconciled: unreconciled ? verdictOf(unreconciled) : holds("Reconciled"),
  };
  const machines = observed.members.map(({ machine }) => machine);
  const wantedGroups = cluster.metadata.deletingSince ? [] : observed.groups;

  const write = updateStatus(kinds.cluster, cluster, {
    ...pass.status,
    waits,
    conditions: withConditions(cluster.status.conditions, verdicts, now),
    observedGeneration: cluster.metadata.generation,
    classRevision: state.revision,
    wantedMachines: wantedGroups.reduce((sum, { replicas }) => sum + replicas, 0),
    machines: machines.length,
    // Counted by group, so that an extra machine in one does not hide a missing one in another.
    readyMachines: wantedGroups.reduce((sum, { members, replicas }) => sum + readyOfWanted(members, replicas), 0),
    simulated: machines.some(({ status }) => status.simulated),
    version:
      lowest(
        observed.groups.flatMap(({ isControlPlane, members }) =>
          isControlPlane ? members.flatMap(({ machine }) => machine.status.version || []) : [],
        ),
      ) ?? "",
  });
  pass.writes.push(write);
  if (changesAnything(write) && isReady(write.resource) && !isReady(cluster))
    pass.events.push({ subject: pass.subject, reason: "Ready", message: ready.message });
}
