// Admits a ClusterClass by itself.
import type { ClusterClass, ClusterClassSpec, GroupClass, InfrastructureSpec } from "../../../api/index.js";
import { kinds, type Whole } from "../../../api/kinds.js";
import { CONTROL_PLANE, WORKER } from "../../../api/labels.js";
import { definesCheck, type GroupList, WORKER_LISTS } from "../../cluster/blueprint.js";
import { fitsCost } from "../../cluster/cost.js";
import { isBehind, isVersion, minorOf } from "../../kubernetes/versions.js";
import type { Field } from "../../manifest/field.js";
import { MAX_COST_STEPS, TOO_COSTLY } from "../../manifest/limits.js";
import { checkNodeSoftware } from "../../rules/addons.js";
import { admitGroupSettings, admitSection, admitVersion, ONLY_KUBERNETES } from "../../rules/groups.js";
import { admitPatch, admitVariables } from "./patches.js";

const CLUSTER_PROVISIONERS = ["plain", "kubeadm"] as const;
export type ClusterProvisioner = (typeof CLUSTER_PROVISIONERS)[number];

/** Whether the class makes fleets of hosts that run no Kubernetes. */
const isPlain = ({ provisioner }: ClusterClassSpec): boolean => provisioner === "plain";

function admitGroupClass(group: GroupClass, list: GroupList, spec: ClusterClassSpec, field: Field): void {
  admitSection(group, list, field);
  admitGroupSettings(group, list, field);
  if (isPlain(spec) && group.bootstrap) field.at("bootstrap").report(ONLY_KUBERNETES);
  if (isPlain(spec) && group.drainRules.length > 0) field.at("drainRules").report(ONLY_KUBERNETES);

  const { healthCheck } = group;
  if (healthCheck && (healthCheck.enable !== undefined || !definesCheck(healthCheck))) {
    field.at("healthCheck").report("a class defines a check by its unhealthyConditions, and only a cluster has enable");
  }
}

function admitControlPlane(spec: ClusterClassSpec, field: Field): void {
  const group = spec.controlPlane;
  if (group === undefined) {
    if (spec.provisioner === "kubeadm") field.report("is required, with machine.provider");
    return;
  }
  if (isPlain(spec)) {
    field.report(ONLY_KUBERNETES);
    return;
  }

  if (group.name !== "") field.at("name").report("the control plane has none; remove it");
  admitGroupClass(group, "controlPlane", spec, field);

  const roles = group.roles.map((role, index) => field.at("roles", index).choose(role, [CONTROL_PLANE, WORKER]));
  if (roles.length > 0 && !roles.includes(CONTROL_PLANE)) field.at("roles").report(`must have ${CONTROL_PLANE}`);
  group.roles = [...new Set([CONTROL_PLANE, ...roles])];
}

function admitWorkers(spec: ClusterClassSpec, field: Field): void {
  spec.workers ??= { deployments: [], pools: [] };
  for (const list of WORKER_LISTS) {
    field.at(list).requireDistinctNames(spec.workers[list]);
    for (const [index, group] of spec.workers[list].entries()) {
      const item = field.at(list, index);
      item.at("name").requireName(group.name);
      admitGroupClass(group, list, spec, item);
      if (group.roles.length > 0) item.at("roles").report("is only for the control plane; remove it");
    }
  }
}

function checkPlainInfrastructure(infrastructure: InfrastructureSpec, field: Field): void {
  const { endpoint, network, addons, unmanaged, cloudController } = infrastructure;
  if (endpoint) field.at("endpoint").report(ONLY_KUBERNETES);
  if (network) field.at("network").report(ONLY_KUBERNETES);
  if (Object.keys(addons).length > 0) field.at("addons").report(ONLY_KUBERNETES);
  if (unmanaged.length > 0) field.at("unmanaged").report(ONLY_KUBERNETES);
  if (cloudController) field.at("cloudController").report(ONLY_KUBERNETES);
}

function checkInfrastructure(spec: ClusterClassSpec, field: Field): void {
  const { infrastructure } = spec;
  if (infrastructure === undefined) return;
  if (isPlain(spec)) checkPlainInfrastructure(infrastructure, field);
  checkNodeSoftware(infrastructure, field);

  const { imageRepository, ingresses, provider } = infrastructure;
  if (imageRepository) field.at("imageRepository").report("follows controlPlane.bootstrap.imageRepository; set that");
  if (ingresses.length > 0) field.at("ingresses").report("lead to a cluster's groups; declare them in the Cluster");
  if (provider) field.at("provider").refersTo(kinds.provider, provider);
}

/** The versions must rise, and have one of each minor, as an upgrade cannot skip a minor. */
function admitVersions(spec: ClusterClassSpec, field: Field): void {
  // `admitVersion` allows the empty string, which this list must not hold.
  spec.versions = spec.versions.map((version, index) => admitVersion(version || "?", field.at(index)));
  for (const [index, version] of spec.versions.entries()) {
    const previous = spec.versions[index - 1];
    if (previous === undefined || !isVersion(previous) || !isVersion(version)) continue;
    if (!isBehind(previous, version)) {
      field.at(index).report(`must be higher than ${previous}, which comes before it`);
    } else if (minorOf(version) - minorOf(previous) > 1) {
      field.at(index).report(`skips a minor after ${previous}; list a version of each`);
    }
  }
}

export function admitClusterClass({ spec }: Whole<ClusterClass>, field: Field): void {
  spec.provisioner = field.at("provisioner").choose(spec.provisioner, CLUSTER_PROVISIONERS);
  admitControlPlane(spec, field.at("controlPlane"));
  if (isPlain(spec) && spec.versions.length > 0) field.at("versions").report(ONLY_KUBERNETES);
  checkInfrastructure(spec, field.at("infrastructure"));
  admitWorkers(spec, field.at("workers"));
  admitVersions(spec, field.at("versions"));

  field.at("patches").requireDistinctNames(spec.patches);
  const fits = fitsCost(MAX_COST_STEPS, () => {
    admitVariables(spec, field.at("variables"));
    for (const [index, patch] of spec.patches.entries()) admitPatch(patch, spec, field.at("patches", index));
  });
  if (!fits) field.report(TOO_COSTLY);
}
