// Checks that a cluster asks only for what its class offers: groups, variables and versions.
import { quote, suggest } from "../../../base/text.js";
import type { Blueprint, WantedGroup } from "../../cluster/blueprint.js";
import { engines } from "../../cluster/engines.js";
import { unlisted } from "../../kubernetes/upgrade-path.js";
import { compareVersions, isWithinSkew, skewUnder } from "../../kubernetes/versions.js";
import type { Field } from "../../manifest/field.js";
import { ONLY_KUBERNETES } from "../../rules/groups.js";

const KUBERNETES_FIELDS = ["version", "controlPlane", "endpoint", "network", "holdUpgrade", "backup", "adopt"] as const;
const KUBERNETES_GROUP_FIELDS = ["version", "deferUpgrade", "holdUpgradeSequence"] as const;

/** The defaults are not stored with the values, so that a cluster goes on following those of its class. */
function checkVariables({ classSpec }: Blueprint, values: Readonly<Record<string, unknown>>, field: Field): void {
  for (const [name, value] of Object.entries(values)) {
    const schema = classSpec.variables.find((variable) => variable.name === name)?.schema;
    if (schema) {
      engines().admitValue(schema, value, field.at(name));
    } else {
      const declared = classSpec.variables.map((variable) => variable.name);
      field.at(name).report(`the class declares no such variable; ${suggest(name, declared)}`);
    }
  }
}

function checkRequiredVariables({ classSpec, cluster }: Blueprint, field: Field): void {
  for (const { name, required, schema } of classSpec.variables) {
    const hasValue = Object.hasOwn(cluster.spec.variables, name) || schema?.default !== undefined;
    if (required && !hasValue) field.at(name).report("is required by the class");
  }
}

function checkGroupVersion({ classSpec, cluster }: Blueprint, { topology }: WantedGroup, field: Field): void {
  const clusterVersion = cluster.spec.version;
  if (topology.version === "" || clusterVersion === "") return;

  if (!isWithinSkew(topology.version, clusterVersion) || compareVersions(topology.version, clusterVersion) > 0) {
    const skew = skewUnder(clusterVersion);
    field.report(`must be at most the cluster's ${clusterVersion}, and at most ${skew} minors below it`);
    return;
  }
  const problem = unlisted(topology.version, classSpec.versions);
  if (problem) field.report(problem);
}

function checkPlainGroup({ topology }: WantedGroup, field: Field): void {
  for (const name of KUBERNETES_GROUP_FIELDS) {
    if (topology[name]) field.at(name).report(ONLY_KUBERNETES);
  }
  if (topology.drainRules.length > 0) field.at("drainRules").report(ONLY_KUBERNETES);
}

function checkGroup(blueprint: Blueprint, group: WantedGroup, className: string, field: Field): void {
  const { classSpec } = blueprint;
  const { list, topology, groupClass } = group;
  if (groupClass === undefined && list !== "controlPlane") {
    const offered = (classSpec.workers?.[list] ?? []).map(({ name }) => name);
    const noun = list === "pools" ? "pool" : "deployment";
    const advice = suggest(topology.class, offered);
    field.at("class").report(`${className} has no ${noun} named ${quote(topology.class)}; ${advice}`);
  }
  checkVariables(blueprint, topology.variables, field.at("variables"));

  const { healthCheck, strategy } = blueprint.settingsOf(group);
  if (topology.healthCheck?.enable && !healthCheck) {
    field.at("healthCheck", "enable").report("neither the class nor this defines a check; add unhealthyConditions");
  }
  if (list === "controlPlane" && strategy.maxSurge === "0" && (topology.replicas ?? 1) < 3) {
    field.at("replicas").report("must be at least 3 with maxSurge 0, which removes a machine before it adds one");
  }

  if (classSpec.controlPlane) checkGroupVersion(blueprint, group, field.at("version"));
  else checkPlainGroup(group, field);
}

/** `className` is what the messages call the class. */
export function checkFitsClass(blueprint: Blueprint, className: string, field: Field): void {
  const { classSpec } = blueprint;
  const { spec } = blueprint.cluster;
  if (classSpec.controlPlane) {
    const problem = spec.version === "" ? "is required, such as 1.34.3" : unlisted(spec.version, classSpec.versions);
    if (problem) field.at("version").report(problem);
  } else {
    for (const name of KUBERNETES_FIELDS) {
      if (spec[name]) field.at(name).report(ONLY_KUBERNETES);
    }
  }

  checkVariables(blueprint, spec.variables, field.at("variables"));
  checkRequiredVariables(blueprint, field.at("variables"));
  for (const group of blueprint.groups) checkGroup(blueprint, group, className, field.at(...group.path));
}
