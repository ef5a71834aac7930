import { deepEqual } from "fast-equals";
import { renderTemplate } from "../../../libs/admission/group-template.js";
import { conditionOf, isReady, READY } from "../../../libs/api/conditions.js";
import { type InfrastructureSpec, MachineGroupSpec, type MachineSpec } from "../../../libs/api/index.js";
import { CLUSTER_FINALIZER, kinds, MEMBER_FINALIZER, referenceTo } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../libs/api/labels.js";
import { messageOf } from "../../../libs/base/errors.js";
import { count } from "../../../libs/base/text.js";
import { rollingLimits } from "../../../libs/blueprint/amounts.js";
import { clusterLimit } from "../../../libs/disruption/budgets.js";
import { durationMs } from "../../../libs/manifest/units.js";
import { liftFinalizer, update } from "../../../libs/store/writes.js";
import { planBackups } from "../backups/plan-backups.js";
import { planRestore } from "../backups/plan-restore.js";
import { planEtcdAlarms, wantedQuotaBytes } from "../etcd/plan-alarms.js";
import { GroupEditor } from "../groups/group-editor.js";
import { planControlPlane } from "../groups/plan-control-plane.js";
import { planWorkers } from "../groups/plan-workers.js";
import { mayAdopt } from "../nodes/adoption.js";
import { planServingRequests } from "../nodes/plan-serving-requests.js";
import { planTasks } from "../nodes/plan-tasks.js";
import { provisioners } from "../provisioners/registry.js";
import { waitsForNodes } from "../upgrade/node-support.js";
import { type GroupVersion, planVersions } from "../upgrade/plan-versions.js";
import { planAddons } from "./addons.js";
import { groupWrites } from "./group-status.js";
import { noteIngresses } from "./ingresses.js";
import type { ClusterState, GroupState, Member } from "./observe.js";
import { type HookSource, Pass } from "./pass.js";
import { planMember } from "./plan-member.js";

/** The class and the cluster do not fit together. Admission finds that first, except for a version on the way. */
class BlueprintError extends Error {}

function fromBlueprint<T>(render: () => T): T {
  try {
    return render();
  } catch (cause) {
    throw new BlueprintError(messageOf(cause), { cause });
  }
}

/** A group that waits for its upgrade keeps its template, so that it is replaced once. Its profiles need not wait. */
function heldTemplate(stored: MachineSpec | undefined, render: () => MachineSpec): MachineSpec | undefined {
  try {
    return stored && { ...stored, profiles: render().profiles };
  } catch (error) {
    // The class may fit only the version that is still to come.
    if (error instanceof BlueprintError) return stored;
    throw error;
  }
}

function specOf(
  pass: Pass,
  group: GroupState,
  { version, heldBy }: GroupVersion,
  infrastructure: InfrastructureSpec,
): MachineGroupSpec {
  const { wanted, record, replicas, settings } = group;
  if (wanted === undefined) return MachineGroupSpec.fromPartial({ ...record?.spec, replicas });
  const render = (): MachineSpec =>
    fromBlueprint(() => renderTemplate(pass.blueprint, wanted, version, replicas, infrastructure));
  let template = heldBy && record ? heldTemplate(record.spec.template, render) : render();
  // But an upgrade that waits for fitter nodes may need such a change. Only kubeadm's settings go with the version.
  if (heldBy && heldBy !== "deferral" && record && waitsForNodes(pass))
    template = { ...render(), bootstrap: template?.bootstrap };
  const maxUnavailable = settings.strategy.maxUnavailable
    ? rollingLimits(settings.strategy, replicas).cappedUnavailable
    : 0;
  return { replicas, template, version, maxUnavailable, drainRules: settings.drainRules };
}

/** Returns whether machines may be made. */
function planInfrastructure(pass: Pass, spec: InfrastructureSpec): boolean {
  const { infrastructure: stored, groups } = pass.state;
  const { project, name } = pass.cluster.metadata;
  if (stored === undefined && groups.length === 0 && !pass.ask("BeforeClusterCreate")) return false;
  if (!deepEqual(stored?.spec, spec)) {
    pass.infrastructure = kinds.clusterInfrastructure.complete({
      metadata: { project, name, labels: { [CLUSTER_LABEL]: name }, owner: pass.subject },
      spec,
    });
  }
  if (stored && isReady(stored)) return true;
  const cause = (stored && conditionOf(stored, READY)?.message) || "it is being prepared";
  pass.wait(pass.subject, "InfrastructureNotReady", `no machine is made before the infrastructure is ready: ${cause}`, {
    causes: stored ? [referenceTo(kinds.clusterInfrastructure, stored)] : [],
  });
  return false;
}

/** Returns the machines that have more steps to take. */
function planGroup(pass: Pass, group: GroupState, spec: MachineGroupSpec, mayChange: boolean): Member[] {
  const editor = new GroupEditor(pass, group);
  const { record, currentSet, isControlPlane, members } = group;
  if (mayChange && group.wanted) editor.ensureRecords(spec);
  if (record === undefined) {
    if (mayChange && isControlPlane) pass.status.owedHooks = ["AfterControlPlaneInitialized"];
    return [];
  }
  // Machines follow what is stored, so a group whose spec changes in this pass moves in the next.
  const mayMove = mayChange && deepEqual(record.spec, spec) && (currentSet !== undefined || !group.wanted);
  if (mayMove) (isControlPlane ? planControlPlane : planWorkers)(pass, group, editor);
  if (pass.observed.isKubernetes) planTasks(pass, group, editor, mayMove);
  const busy = members.filter((member) => planMember({ pass, group, editor, member }));
  for (const { machine } of group.settings.minReady ? members : [])
    pass.hasPassed(Number(machine.status.firstReadyAt ?? 0) + durationMs(group.settings.minReady));
  if (
    isControlPlane &&
    record.status.initializedAt === undefined &&
    members.some(({ node, leaving }) => node && !leaving)
  ) {
    editor.status.initializedAt = new Date(pass.nowMs);
  }
  pass.writes.push(...groupWrites(pass, group, spec, editor));
  return busy;
}

function planLife(pass: Pass): void {
  const { groups, initializedAt, view } = pass.observed;
  const infrastructure = fromBlueprint(() => pass.blueprint.infrastructure());
  const mayChange = mayAdopt(pass) && planInfrastructure(pass, infrastructure);
  if (planEtcdAlarms(pass, (group) => fromBlueprint(() => wantedQuotaBytes(pass, group)))) return;
  if (planRestore(pass)) return;
  const controlPlane = groups.find(({ isControlPlane }) => isControlPlane);
  if (initializedAt) pass.settleHook("AfterControlPlaneInitialized");
  if (initializedAt && view === undefined) {
    const causes = controlPlane?.members.map(({ reference }) => reference) ?? [];
    pass.wait(
      pass.subject,
      "ControlPlaneSilent",
      "no agent of the control plane can see the cluster, so nothing is disrupted",
      { causes },
    );
  }
  const workers = groups.filter((group) => group !== controlPlane);
  const versions = controlPlane && planVersions(pass, controlPlane, workers);
  const specs = groups.map((group) => specOf(pass, group, versions?.get(group) ?? { version: "" }, infrastructure));
  pass.budgetLimit = clusterLimit(pass.cluster, specs);

  const canSee = initializedAt === undefined || view !== undefined;
  const busy = groups.flatMap((group, at) =>
    planGroup(
      pass,
      group,
      specs[at] ?? MachineGroupSpec.create(),
      mayChange && canSee && !versions?.get(group)?.pendingCreate,
    ),
  );
  planAddons(pass);
  planServingRequests(pass);
  planBackups(pass);
  pass.operations.removeUnused(busy);
  noteIngresses(pass);
}

/** With the whole cluster going, nothing is drained and no budget applies. */
function planDeletion(pass: Pass): void {
  const { cluster, status, observed } = pass;
  const unowned = pass.state.operations.filter(({ metadata }) => metadata.owner === undefined);
  if (!status.deletionAgreed) status.deletionAgreed = pass.ask("BeforeClusterDelete");
  else if (observed.members.length === 0 && unowned.length > 0) pass.operations.remove.push(...unowned);
  else if (observed.members.length === 0) {
    pass.writes.push(liftFinalizer(kinds.cluster, cluster, CLUSTER_FINALIZER));
    pass.events.push({
      subject: pass.subject,
      reason: "Deleted",
      message: status.releasing ? "it has been released" : "its last machine is gone",
    });
  } else {
    const provisioner = provisioners.get(pass.blueprint.pattern.provisioner);
    const left = observed.groups
      .flatMap((group) => group.members.map((member) => ({ pass, group, member })))
      .filter(({ member }) => member.machine.metadata.finalizers.includes(MEMBER_FINALIZER));
    const ready = left.filter((work) => provisioner.disband(work).done);
    // A node that is not yet released would shut out those that are no longer members.
    if (!status.releasing || ready.length === left.length)
      pass.destroy.push(...ready.map(({ member }) => member.machine));
  }
  const causes = observed.members.slice(0, 3).map(({ reference }) => reference);
  if (status.deletionAgreed)
    pass.wait(pass.subject, "Deleting", `${count(observed.members.length, "machine")} left`, { causes });
}

/** The next steps from what a cluster has towards what it should have. The controller and `plan` both use it. */
export function planCluster(state: ClusterState, hooks: HookSource, nowMs: number): Pass {
  let pass = new Pass(state, hooks, nowMs);
  const { name, deletingSince } = state.cluster.metadata;
  try {
    if (deletingSince) planDeletion(pass);
    else if (state.cluster.spec.paused) {
      pass.status.blockingHooks = state.cluster.status.blockingHooks;
      pass.wait(pass.subject, "Paused", "the cluster is paused", { release: `oakum resume ${name}`, resting: true });
    } else if (state.budget === undefined) pass.wait(pass.subject, "Starting", "its budget is being set up");
    else {
      planLife(pass);
      pass.writes.push(
        update(kinds.disruptionBudget, state.budget, { spec: { ...state.budget.spec, claims: pass.claims } }),
      );
    }
  } catch (error) {
    if (!(error instanceof BlueprintError)) throw error;
    // Nothing of a pass that could not be worked out to its end is kept.
    pass = new Pass(state, hooks, nowMs);
    pass.wait(pass.subject, "InvalidConfiguration", error.message, { release: "correct the class or the cluster" });
  }
  return pass;
}
