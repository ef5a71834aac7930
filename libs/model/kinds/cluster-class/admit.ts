import type { ClusterClass, ClusterClassSpec, GroupClass, Patch, PatchOperation } from "../../../api/index.js";
import { kinds, type Whole } from "../../../api/kinds.js";
import { CONTROL_PLANE, WORKER } from "../../../api/labels.js";
import { quote, suggest } from "../../../base/text.js";
import { definesCheck, type GroupList } from "../../cluster/blueprint.js";
import { fitsCost } from "../../cluster/cost.js";
import { engines } from "../../cluster/engines.js";
import { matchesName, stepsOf } from "../../cluster/patches.js";
import { isBehind, isVersion, minorOf } from "../../kubernetes/versions.js";
import type { Field } from "../../manifest/field.js";
import { MAX_COST_STEPS, TOO_COSTLY } from "../../manifest/limits.js";
import { checkNodeSoftware } from "../../rules/addons.js";
import { admitGroupSettings, admitSection, admitVersion, ONLY_KUBERNETES } from "../../rules/groups.js";

const CLUSTER_PROVISIONERS = ["plain", "kubeadm"] as const;
export type ClusterProvisioner = (typeof CLUSTER_PROVISIONERS)[number];

function admitGroupClass(group: GroupClass, list: GroupList, isPlain: boolean, field: Field): void {
  if (list !== "controlPlane") field.at("name").requireName(group.name);
  else if (group.name !== "") field.at("name").report("the control plane has none; remove it");
  admitSection(group, list, field);
  admitGroupSettings(group, list, field);
  if (isPlain && group.bootstrap) field.at("bootstrap").report(ONLY_KUBERNETES);
  if (isPlain && group.drainRules.length > 0) field.at("drainRules").report(ONLY_KUBERNETES);
  if (group.healthCheck && (group.healthCheck.enable !== undefined || !definesCheck(group.healthCheck))) {
    field.at("healthCheck").report("a class defines a check by its unhealthyConditions, and only a cluster has enable");
  }
  if (list !== "controlPlane") {
    if (group.roles.length > 0) field.at("roles").report("is only for the control plane; remove it");
    return;
  }
  const roles = group.roles.map((role, at) => field.at("roles", at).choose(role, [CONTROL_PLANE, WORKER]));
  if (roles.length > 0 && !roles.includes(CONTROL_PLANE)) field.at("roles").report(`must have ${CONTROL_PLANE}`);
  group.roles = [...new Set([CONTROL_PLANE, ...roles])];
}

function admitVersions(spec: ClusterClassSpec, field: Field): void {
  spec.versions = spec.versions.map((version, at) => admitVersion(version || "?", field.at(at)));
  for (const [at, version] of spec.versions.entries()) {
    const before = spec.versions[at - 1];
    if (before === undefined || !isVersion(before) || !isVersion(version)) continue;
    if (!isBehind(before, version)) field.at(at).report(`must be higher than ${before}, which comes before it`);
    else if (minorOf(version) - minorOf(before) > 1)
      field.at(at).report(`skips a minor after ${before}; list a version of each`);
  }
}

function admitVariables({ variables }: ClusterClassSpec, field: Field): void {
  field.requireDistinct(
    variables.map(({ name }) => name),
    "name",
  );
  for (const [at, { name, schema }] of variables.entries()) {
    if (!/^[A-Za-z][\w-]{0,62}$/.test(name) || ["builtin", "variables"].includes(name)) {
      field
        .at(at, "name")
        .report(
          `${quote(name)} cannot name a variable: use letters, digits, _ and -, and neither builtin nor variables`,
        );
    }
    if (schema) engines().admitSchema(schema, field.at(at, "schema"));
    else field.at(at, "schema").report("is required, such as {type: string}");
  }
}

function checkExpression(expression: string, field: Field): void {
  const problem = expression !== "" && engines().expressionProblem(expression);
  if (problem) field.report(problem);
}

function admitOperation(
  operation: PatchOperation,
  roots: readonly string[],
  { variables }: ClusterClassSpec,
  field: Field,
): void {
  const { path, value, valueFrom } = operation;
  operation.op = field.at("op").choose(operation.op, ["add", "replace", "remove"]);
  const steps = stepsOf(path);
  if (
    !path.startsWith("/") ||
    !roots.includes(steps[0] ?? "") ||
    steps.some((step) => step === "" || step === "__proto__")
  ) {
    field.at("path").report(`${quote(path)} is not a path under ${roots.map((root) => `/${root}`).join(", ")}`);
  } else if (
    steps.some(
      (step, at) => /^(\d+|-)$/.test(step) && (operation.op !== "add" || at < steps.length - 1 || !/^[0-]$/.test(step)),
    )
  ) {
    field.at("path").report("a position in a list is only for add, at the path's end: 0 for the front, - for the end");
  }
  const sources = [value ?? undefined, valueFrom?.variable || undefined, valueFrom?.expression || undefined].filter(
    (given) => given !== undefined,
  );
  if (operation.op === "remove" ? sources.length > 0 : sources.length !== 1) {
    field.report(
      operation.op === "remove"
        ? "remove takes no value"
        : "needs exactly one of value, valueFrom.variable and valueFrom.expression",
    );
  }
  checkExpression(valueFrom?.expression ?? "", field.at("valueFrom", "expression"));
  const [name = ""] = (valueFrom?.variable || "builtin").split(/[.[]/);
  const known = ["builtin", ...variables.map((variable) => variable.name)];
  if (!known.includes(name))
    field.at("valueFrom", "variable").report(`${quote(name)} is not declared; ${suggest(name, known)}`);
}

function admitPatch({ name, enabledIf, target, operations }: Patch, spec: ClusterClassSpec, field: Field): void {
  if (!/^[A-Za-z0-9][\w.-]{0,62}$/.test(name) || name === "inline")
    field.at("name").report("is required: letters, digits and _ . -, and not inline");
  checkExpression(enabledIf, field.at("enabledIf"));
  for (const list of ["deployments", "pools"] as const) {
    const names = (spec.workers?.[list] ?? []).map((group) => group.name);
    for (const [at, pattern] of (target?.[list] ?? []).entries()) {
      if (/^(\*[^*]*|[^*]*\*)$/.test(pattern) || names.some((name) => matchesName(pattern, name))) continue;
      field
        .at("target", list, at)
        .report(`${quote(pattern)} is none of the class's ${list}; ${suggest(pattern, names)}`);
    }
  }
  if (target?.controlPlane && !spec.controlPlane)
    field.at("target", "controlPlane").report("the class has no control plane");
  const aimsAtGroups = Boolean(target?.controlPlane || target?.deployments.length || target?.pools.length);
  if (aimsAtGroups === Boolean(target?.infrastructure))
    field.at("target").report("needs either infrastructure, or some of controlPlane, deployments and pools");
  if (operations.length === 0) field.at("operations").report("needs at least one");
  const roots = aimsAtGroups
    ? ["machine", "profiles", "bootstrap"]
    : ["provider", "endpoint", "network", "zones", "addons", "unmanaged"];
  for (const [at, operation] of operations.entries())
    admitOperation(operation, roots, spec, field.at("operations", at));
}

export function admitClusterClass({ spec }: Whole<ClusterClass>, field: Field): void {
  spec.provisioner = field.at("provisioner").choose(spec.provisioner, CLUSTER_PROVISIONERS);
  const isPlain = spec.provisioner === "plain";
  if (spec.controlPlane && isPlain) field.at("controlPlane").report(ONLY_KUBERNETES);
  else if (spec.controlPlane) admitGroupClass(spec.controlPlane, "controlPlane", isPlain, field.at("controlPlane"));
  else if (spec.provisioner === "kubeadm") field.at("controlPlane").report("is required, with machine.provider");
  if (isPlain && spec.versions.length > 0) field.at("versions").report(ONLY_KUBERNETES);
  for (const name of ["endpoint", "network"] as const)
    if (isPlain && spec.infrastructure?.[name]) field.at("infrastructure", name).report(ONLY_KUBERNETES);
  for (const name of ["addons", "unmanaged"] as const) {
    if (isPlain && Object.keys(spec.infrastructure?.[name] ?? {}).length > 0)
      field.at("infrastructure", name).report(ONLY_KUBERNETES);
  }
  if (spec.infrastructure) checkNodeSoftware(spec.infrastructure, field.at("infrastructure"));
  if (spec.infrastructure?.imageRepository)
    field.at("infrastructure", "imageRepository").report("follows controlPlane.bootstrap.imageRepository; set that");
  if (spec.infrastructure?.ingresses.length)
    field.at("infrastructure", "ingresses").report("lead to a cluster's groups; declare them in the Cluster");
  if (spec.infrastructure?.provider)
    field.at("infrastructure", "provider").refersTo(kinds.provider, spec.infrastructure.provider);

  spec.workers ??= { deployments: [], pools: [] };
  for (const list of ["deployments", "pools"] as const) {
    const items = field.at("workers", list);
    items.requireDistinct(
      spec.workers[list].map(({ name }) => name),
      "name",
    );
    for (const [at, group] of spec.workers[list].entries()) admitGroupClass(group, list, isPlain, items.at(at));
  }
  admitVersions(spec, field.at("versions"));
  field.at("patches").requireDistinct(
    spec.patches.map(({ name }) => name),
    "name",
  );
  const fits = fitsCost(MAX_COST_STEPS, () => {
    admitVariables(spec, field.at("variables"));
    for (const [at, patch] of spec.patches.entries()) admitPatch(patch, spec, field.at("patches", at));
  });
  if (!fits) field.report(TOO_COSTLY);
}
