// Turns one JSON patch on a KubeadmConfigSpec into operations on `bootstrap`.
import { isListEnd, parsePointer } from "../../libs/model/cluster/json-pointer.js";
import {
  CONTROL_PLANE_SETTINGS,
  convertItems,
  convertSetting,
  flagOf,
  type Setting,
  WORKER_SETTINGS,
} from "./bootstrap.js";
import { type DraftFields, layOut } from "./draft.js";
import type { InputNode } from "./input-node.js";
import { whyNotFlag } from "./platform.js";

/** The converted operations, or the reason why the operation cannot be converted. */
type Conversion = DraftFields[] | string;

/** The built-in variables that mean the same in both tools. */
const SAME_BUILTINS =
  /^builtin\.(cluster\.(name|topology\.class|network\.(pods|services|serviceDomain))|\w+\.(replicas|class|topologyName|metadata\b.*))$/;
const VERSION_BUILTINS = /^builtin\.(cluster\.topology|controlPlane|machineDeployment|machinePool)\.version$/;

const startsWith = (steps: readonly string[], start: readonly string[]): boolean =>
  start.every((step, index) => steps[index] === step);

function pointerTo(steps: readonly string[]): string {
  return ["", "bootstrap", ...steps].map((step) => step.replaceAll("~", "~0").replaceAll("/", "~1")).join("/");
}

function add(steps: readonly string[], value: unknown): DraftFields {
  return { op: "add", path: pointerTo(steps), value };
}

function addVariable(steps: readonly string[], variable: string): Conversion {
  const from = (valueFrom: DraftFields): DraftFields[] => [{ op: "add", path: pointerTo(steps), valueFrom }];
  if (variable === "builtin.cluster.namespace") return from({ variable: "builtin.cluster.project" });
  if (VERSION_BUILTINS.test(variable)) return from({ expression: `"v" + ${variable}` });
  if (/^builtin\b/.test(variable) && !SAME_BUILTINS.test(variable)) return `${variable} has no equivalent`;
  return from({ variable });
}

/** Returns the steps of an operation's path within the KubeadmConfigSpec, or undefined if the path leads elsewhere. */
export function stepsInSpec(operation: InputNode, isControlPlane: boolean): string[] | undefined {
  const start = ["spec", "template", "spec", ...(isControlPlane ? ["kubeadmConfigSpec"] : [])];
  const steps = parsePointer(operation.at("path").text() ?? "");
  return startsWith(steps, start) ? steps.slice(start.length) : undefined;
}

/** An operation at or above settings replaces each of them, and so clears those that its value lacks. */
function replaceSettings(operation: InputNode, settings: readonly Setting[], depth: number): Conversion {
  const variable = operation.at("valueFrom.variable").text();
  if (variable !== undefined) {
    const [only] = settings;
    const hasSameForm = only?.from.length === depth && only.form !== "files";
    return hasSameForm ? addVariable(only.to, variable) : `the variable ${variable} would need another form here`;
  }
  // If both registrations give a setting, that of joining nodes counts, as it comes first in the table.
  const distinct = settings.filter((each) => each === settings.find(({ to }) => to.join() === each.to.join()));
  return distinct.map(({ from, to, form }) => {
    const value = convertSetting(form, operation.at("value").descend(from.slice(depth)));
    return add(to, layOut(value).value ?? "");
  });
}

/** Converts an operation on one key of a map. */
function changeEntry(operation: InputNode, { to, form }: Setting, key: string): Conversion {
  const steps = [...to, key];
  const variable = operation.at("valueFrom.variable").text();
  const reason = form === "flags" ? whyNotFlag(key, undefined) : undefined;
  if (reason) {
    operation.leaveOut(`${key}: ${reason}`);
    return [];
  }
  if (operation.at("op").value === "remove") return [{ op: "remove", path: pointerTo(steps) }];
  if (variable !== undefined) return addVariable(steps, variable);
  if (form === "map") return [add(steps, operation.at("value").take())];
  const flag = flagOf(key, operation.at("value"), operation);
  return flag ? [add(steps, flag.value)] : [];
}

/** Converts an operation that adds to the front or the end of a list. Files and flags are maps in oakum. */
function addItem(operation: InputNode, { to, form }: Setting, end: string): Conversion {
  const variable = operation.at("valueFrom.variable").text();
  if (variable !== undefined) {
    const staysList = form === "list" || form === "taints";
    return staysList ? addVariable([...to, end], variable) : `the variable ${variable} would need another form here`;
  }
  const converted = layOut(convertItems(form, [operation.at("value")])).value as DraftFields | unknown[];
  if (Array.isArray(converted)) return converted.map((item) => add([...to, end], item));
  return Object.entries(converted).map(([key, value]) => add([...to, key], value));
}

/** Converts an operation on one item or key of a setting. It returns undefined if there is no equivalent. */
function convertInsideSetting(operation: InputNode, setting: Setting, key: string): Conversion | undefined {
  const { form } = setting;
  if (form === "text") return undefined;
  if (operation.at("op").value === "add" && isListEnd(key)) return addItem(operation, setting, key);
  const isEntry = (form === "flags" || form === "map") && !/^(\d+|-)$/.test(key);
  return isEntry ? changeEntry(operation, setting, key) : undefined;
}

export function convertOperation(operation: InputNode, isControlPlane: boolean): Conversion {
  if (operation.at("valueFrom.template").exists) return "it has a Go template; write it again with a CEL expression";
  const op = operation.at("op").text() ?? "";
  const steps = stepsInSpec(operation, isControlPlane);
  const noEquivalent = `${op} ${operation.at("path").text()} has no equivalent`;
  const hasValue = operation.at("value", "valueFrom.variable").exists;
  const isWellFormed = op === "remove" ? !hasValue : ["add", "replace"].includes(op) && hasValue;
  if (steps === undefined || !isWellFormed) return noEquivalent;

  const settings = isControlPlane ? CONTROL_PLANE_SETTINGS : WORKER_SETTINGS;
  const replaced = settings.filter(({ from }) => startsWith(from, steps));
  const setsTaints = ({ from, form }: Setting): boolean =>
    form === "taints" &&
    (from.length === steps.length || operation.at("value").descend(from.slice(steps.length)).exists);
  if (isControlPlane && replaced.some(setsTaints)) {
    return "it replaces the control plane's taints, which depend on the group's roles here";
  }
  if (replaced.length > 0) return replaceSettings(operation, replaced, steps.length);

  const parent = settings.find(({ from }) => from.length === steps.length - 1 && startsWith(steps, from));
  return (parent && convertInsideSetting(operation, parent, steps.at(-1) ?? "")) ?? noEquivalent;
}
