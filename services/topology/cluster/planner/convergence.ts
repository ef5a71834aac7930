// Plans for a cluster that is neither paused nor being deleted.

import type { InfrastructureSpec } from "../../../../libs/api/index.js";
import { clusterLimit } from "../../../../libs/model/disruption/budgets.js";
import { planAddons } from "./addons.js";
import { planEtcdAlarms } from "./etcd/plan-alarms.js";
import { planBackups } from "./etcd/plan-backups.js";
import { recordRecovery } from "./etcd/plan-recovery.js";
import { planRestore } from "./etcd/plan-restore.js";
import { fromBlueprint } from "./facts/configuration.js";
import { type Facts, type Member, referencesTo } from "./facts/facts.js";
import { groupSpecOf } from "./groups/group-spec.js";
import type { Budget } from "./groups/moves.js";
import { planGroup } from "./groups/plan-group.js";
import { prepareInfrastructure } from "./infrastructure.js";
import { waitForSharedAddresses } from "./ingress-waits.js";
import { waitForFollowers } from "./peer-waits.js";
import { planServingRequests } from "./serving-requests.js";
import { type Combined, combine, type Decision, NOTHING } from "./steps/decision.js";
import { askPendingHook } from "./steps/hooks.js";
import { DONE, type Progress, waitFor } from "./steps/progress.js";
import { removeUnusedOperations } from "./steps/unused-operations.js";
import { reportUnsupportedNodes, waitsForSupportedNodes } from "./versions/node-support.js";
import { planVersions, type Versions } from "./versions/plan-versions.js";

type GroupsInputs = Readonly<{
  infrastructure: InfrastructureSpec;
  versions: Versions["byGroup"];
  mayChange: boolean;
  soFar: Combined;
  newUid(): string;
}>;

/** A step that is done unless the cluster is initialised and no agent can see it. */
function awaitView({ initializedAt, view, controlPlane, reference }: Facts): Progress {
  if (initializedAt === undefined || view !== undefined) return DONE;
  const message = "no agent of the control plane can see the cluster, so nothing is disrupted";
  return waitFor(reference, "ControlPlaneSilent", message, { causes: referencesTo(controlPlane?.members ?? []) });
}

function planHooksAndVersions(facts: Facts): Versions {
  const { controlPlane, initializedAt } = facts;
  const { owedHooks } = facts.cluster.status;
  if (controlPlane === undefined) return { byGroup: new Map(), decision: NOTHING };
  if (initializedAt === undefined) return planVersions(facts, controlPlane, owedHooks);

  const afterInit = askPendingHook(facts, owedHooks, "AfterControlPlaneInitialized");
  const { byGroup, decision } = planVersions(facts, controlPlane, afterInit.pendingHooks);
  return { byGroup, decision: combine([afterInit, decision]) };
}

/** Adds the groups to the plan so far. They draw on the budget in order, so the control plane is served first. */
function withGroups(facts: Facts, inputs: GroupsInputs): Readonly<{ soFar: Combined; busy: readonly Member[] }> {
  const { infrastructure, newUid } = inputs;
  const waitsForNodes = waitsForSupportedNodes(inputs.soFar);
  const groups = facts.groups.map((group) => {
    const version = inputs.versions.get(group) ?? { version: "" };
    const spec = groupSpecOf(facts, group, { version, infrastructure, waitsForSupportedNodes: waitsForNodes });
    return { group, spec, mayChange: inputs.mayChange && !version.pendingCreate };
  });

  const specs = groups.map(({ spec }) => spec);
  const disrupted = facts.members.filter(({ isDisrupted }) => isDisrupted);
  let budget: Budget = { limit: clusterLimit(facts.cluster, specs), disrupted };
  let { soFar } = inputs;
  let busy: readonly Member[] = [];
  for (const { group, spec, mayChange } of groups) {
    const plan = planGroup(facts, group, { spec, mayChange, budget, soFar, newUid });
    budget = plan.budget;
    soFar = combine([soFar, plan.decision]);
    busy = [...busy, ...plan.busy];
  }
  return { soFar, busy };
}

export function planConvergence(facts: Facts, newUid: () => string): Combined {
  const infrastructure = fromBlueprint(() => facts.blueprint.infrastructure());
  const prepared = prepareInfrastructure(facts, infrastructure);
  const baseline = combine([prepared, recordRecovery(facts)]);
  const emergency = planEtcdAlarms(facts) ?? planRestore(facts);
  if (emergency) return combine([baseline, emergency]);

  const view = awaitView(facts);
  const versions = planHooksAndVersions(facts);
  const { soFar, busy } = withGroups(facts, {
    infrastructure,
    versions: versions.byGroup,
    mayChange: prepared.isDone && view.isDone,
    soFar: combine([baseline, view, versions.decision]),
    newUid,
  });

  const planned: Decision = combine([
    // This comes ahead of the groups' waits, so that the cluster's Ready condition names the cause.
    reportUnsupportedNodes(facts, soFar),
    soFar,
    planAddons(facts, soFar),
    planServingRequests(facts),
    planBackups(facts, soFar),
  ]);
  return combine([
    planned,
    removeUnusedOperations(facts, planned, busy),
    waitForSharedAddresses(facts),
    waitForFollowers(facts),
  ]);
}
