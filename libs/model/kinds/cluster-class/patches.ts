// Admits a class's variables and patches. The engines must have been loaded for that class.
import type { ClusterClassSpec, Patch, PatchOperation, PatchTarget } from "../../../api/index.js";
import { quote, suggest } from "../../../base/text.js";
import { WORKER_LISTS } from "../../cluster/blueprint.js";
import { engines } from "../../cluster/engines.js";
import { isListEnd, parsePointer } from "../../cluster/json-pointer.js";
import { matchesName } from "../../cluster/patches.js";
import type { Field } from "../../manifest/field.js";

/** Expressions have these two names for their own use. */
const RESERVED_VARIABLE_NAMES = ["builtin", "variables"];

// The top-level fields that a patch may change, in a group and in the infrastructure.
const GROUP_ROOTS = ["machine", "profiles", "bootstrap"];
const INFRASTRUCTURE_ROOTS = ["provider", "endpoint", "network", "zones", "addons", "unmanaged", "cloudController"];

export function admitVariables({ variables }: ClusterClassSpec, field: Field): void {
  field.requireDistinctNames(variables);
  for (const [index, { name, schema }] of variables.entries()) {
    const item = field.at(index);
    if (!/^[A-Za-z][\w-]{0,62}$/.test(name) || RESERVED_VARIABLE_NAMES.includes(name)) {
      const form = "use letters, digits, _ and -, and neither builtin nor variables";
      item.at("name").report(`${quote(name)} cannot name a variable: ${form}`);
    }
    if (schema) engines().admitSchema(schema, item.at("schema"));
    else item.at("schema").report("is required, such as {type: string}");
  }
}

function checkExpression(expression: string, field: Field): void {
  if (expression === "") return;
  const problem = engines().expressionProblem(expression);
  if (problem) field.report(problem);
}

function checkOperationPath({ op, path }: PatchOperation, roots: readonly string[], field: Field): void {
  const parts = parsePointer(path);
  const isUnderRoot = path.startsWith("/") && roots.includes(parts[0] ?? "");
  if (!isUnderRoot || parts.includes("") || parts.includes("__proto__")) {
    field.report(`${quote(path)} is not a path under ${roots.map((root) => `/${root}`).join(", ")}`);
    return;
  }

  const addsToList = op === "add" && isListEnd(parts.at(-1) ?? "");
  const otherParts = addsToList ? parts.slice(0, -1) : parts;
  if (otherParts.some((part) => /^(\d+|-)$/.test(part))) {
    field.report("a position in a list is only for add, at the path's end: 0 for the front, - for the end");
  }
}

function checkOperationValue({ op, value, valueFrom }: PatchOperation, spec: ClusterClassSpec, field: Field): void {
  const { variable = "", expression = "" } = valueFrom ?? {};
  const hasValue = value !== undefined && value !== null;
  const sourceCount = [hasValue, variable !== "", expression !== ""].filter(Boolean).length;
  if (op === "remove" && sourceCount > 0) field.report("remove takes no value");
  if (op !== "remove" && sourceCount !== 1) {
    field.report("needs exactly one of value, valueFrom.variable and valueFrom.expression");
  }

  checkExpression(expression, field.at("valueFrom", "expression"));
  if (variable === "") return;
  const [name = ""] = variable.split(/[.[]/);
  const known = ["builtin", ...spec.variables.map((declared) => declared.name)];
  if (!known.includes(name)) {
    field.at("valueFrom", "variable").report(`${quote(name)} is not declared; ${suggest(name, known)}`);
  }
}

function targetsGroups(target: PatchTarget | undefined): boolean {
  return target !== undefined && (target.controlPlane || target.deployments.length > 0 || target.pools.length > 0);
}

/** A pattern with a wildcard may match nothing, but a plain name must be that of a group. */
function checkTargetPatterns(patterns: readonly string[], names: readonly string[], list: string, field: Field): void {
  for (const [index, pattern] of patterns.entries()) {
    const hasWildcard = /^(\*[^*]*|[^*]*\*)$/.test(pattern);
    if (!hasWildcard && !names.some((name) => matchesName(pattern, name))) {
      field.at(index).report(`${quote(pattern)} is none of the class's ${list}; ${suggest(pattern, names)}`);
    }
  }
}

function checkTarget(target: PatchTarget | undefined, spec: ClusterClassSpec, field: Field): void {
  for (const list of WORKER_LISTS) {
    const names = (spec.workers?.[list] ?? []).map((group) => group.name);
    checkTargetPatterns(target?.[list] ?? [], names, list, field.at(list));
  }
  if (target?.controlPlane && !spec.controlPlane) field.at("controlPlane").report("the class has no control plane");
  if (targetsGroups(target) === Boolean(target?.infrastructure)) {
    field.report("needs either infrastructure, or some of controlPlane, deployments and pools");
  }
}

export function admitPatch({ name, enabledIf, target, operations }: Patch, spec: ClusterClassSpec, field: Field): void {
  if (!/^[A-Za-z0-9][\w.-]{0,62}$/.test(name) || name === "inline") {
    field.at("name").report("is required: letters, digits and _ . -, and not inline");
  }
  checkExpression(enabledIf, field.at("enabledIf"));
  checkTarget(target, spec, field.at("target"));

  if (operations.length === 0) field.at("operations").report("needs at least one");
  const roots = targetsGroups(target) ? GROUP_ROOTS : INFRASTRUCTURE_ROOTS;
  for (const [index, operation] of operations.entries()) {
    const item = field.at("operations", index);
    operation.op = item.at("op").choose(operation.op, ["add", "replace", "remove"]);
    checkOperationPath(operation, roots, item.at("path"));
    checkOperationValue(operation, spec, item);
  }
}
