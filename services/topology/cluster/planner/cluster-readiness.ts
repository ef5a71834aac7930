// The two conditions of a cluster, which follow from what its plan waits for.
import { conditionFalse, conditionTrue, type Verdict } from "../../../../libs/api/conditions.js";
import { NodeAction, type Wait } from "../../../../libs/api/index.js";
import { kinds } from "../../../../libs/api/kinds.js";
import { knownReason, type Reason, severityOf, urgencyOf } from "../../../../libs/api/reasons.js";
import { count } from "../../../../libs/base/text.js";
import type { Facts } from "./facts/facts.js";
import type { Combined } from "./steps/decision.js";

/** The waits of a group whose turn to upgrade has not come, or has been put off. */
const GROUP_STAYS: readonly string[] = [
  "MachineDeploymentsUpgradePending",
  "MachineDeploymentsUpgradeDeferred",
  "MachinePoolsUpgradePending",
  "MachinePoolsUpgradeDeferred",
] satisfies Reason[];

/**
 * The reasons for which a cluster's groups do not yet say what its spec does, in the order in which they are reported.
 */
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

function verdictOf({ reason, message }: Wait): Verdict {
  return conditionFalse(knownReason(reason), message);
}

export function isOfMachine({ subject }: Wait): boolean {
  return subject?.kind === kinds.machine.name;
}

/** Whether the plan changes something, though it may have nothing to wait for yet. */
function isTakingStep({ snapshot }: Facts, plan: Combined): boolean {
  const machines = [...plan.createMachines, ...plan.updateMachines, ...plan.destroyMachines];
  if (plan.infrastructure || machines.length > 0 || plan.writes.some(({ op }) => op === "create")) return true;
  // A backup changes nothing, and so leaves a cluster Ready.
  const operations = [...plan.startOperations, ...plan.removeOperations];
  if (operations.some(({ spec }) => spec.node?.action !== NodeAction.SNAPSHOT)) return true;
  // Machines follow a group's new spec only in the next plan.
  const generations = new Map(snapshot.groups.map(({ resource: { metadata } }) => [metadata.uid, metadata.generation]));
  return plan.writes.some(
    ({ resource: { metadata } }) => metadata.generation > (generations.get(metadata.uid) ?? Number.POSITIVE_INFINITY),
  );
}

export function clusterReadiness(facts: Facts, plan: Combined): Verdict {
  const { waits } = plan;
  // A group's own wait sums up those of its machines, so a machine's is quoted only if there is no other.
  const summaries = waits.filter((wait) => !isOfMachine(wait));
  const active = summaries.filter(({ resting }) => !resting).sort((a, b) => urgencyOf(a.reason) - urgencyOf(b.reason));
  const mostUrgent = active[0] ?? waits.find(({ resting }) => !resting);
  if (mostUrgent) return verdictOf(mostUrgent);

  const pendingHooks = plan.clusterStatus.owedHooks ?? facts.cluster.status.owedHooks;
  const isAboutToCallHook = pendingHooks.length > 0 && waits.length === 0;
  if (isTakingStep(facts, plan) || isAboutToCallHook) return conditionFalse("Converging", "it is taking its next step");

  // A group whose upgrade is deferred is as it was asked to be, and leaves the cluster Ready.
  const stopped = summaries.find(({ reason }) => !GROUP_STAYS.includes(reason));
  if (stopped)
    return severityOf(stopped.reason) === "resting" ? verdictOf(stopped) : conditionFalse("Held", stopped.message);
  const remarks = summaries.map(({ message }) => message);
  return conditionTrue("MachinesReady", [`${count(facts.members.length, "machine")} ready`, ...remarks].join("; "));
}

export function topologyReconciled(waits: readonly Wait[]): Verdict {
  const [first] = NOT_RECONCILED.flatMap((reason) => waits.find((wait) => wait.reason === reason) ?? []);
  return first ? verdictOf(first) : conditionTrue("Reconciled");
}
