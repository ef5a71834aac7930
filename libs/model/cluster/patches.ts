// Applies a class's patches to one of its sections: a group, or the infrastructure.

import type { CelInput } from "@bufbuild/cel";
import type { Patch, PatchOperation, Variable } from "../../api/index.js";
import { entryOf } from "../../api/labels.js";
import { describeMessage } from "../../api/schema.js";
import { messageOf } from "../../base/errors.js";
import { quote } from "../../base/text.js";
import { printSection } from "../manifest/print.js";
import { MessageReader } from "../manifest/read-message.js";
import type { ManifestProblem } from "../manifest/source.js";
import type { Tree } from "../manifest/tree.js";
import { charge, chargeData } from "./cost.js";
import { engines } from "./engines.js";
import { isListEnd, parsePointer } from "./json-pointer.js";

/** What patches can read: the values of the variables, and `builtin`. */
export type PatchScope = Readonly<{
  values: Readonly<Record<string, unknown>>;
  builtin: object;
  declared: readonly Variable[];
}>;

/** A map or a list inside a section. */
type Container = Record<string, unknown>;

/** After each patch the whole section is read again, which costs this many steps for each value in it. */
const STEPS_TO_READ_VALUE = 10;

/** Matches a name against a pattern of a patch's target, which may have `*` at its start or its end. */
export function matchesName(pattern: string, name: string): boolean {
  if (pattern.endsWith("*")) return name.startsWith(pattern.slice(0, -1));
  return pattern.startsWith("*") ? name.endsWith(pattern.slice(1)) : pattern === name;
}

/** A scope is converted only once, as all the expressions of a section see the same variables, which can be large. */
const celScopes = new WeakMap<PatchScope, Record<string, CelInput>>();

function toCelScope({ values, builtin, declared }: PatchScope): Record<string, CelInput> {
  const { toCel } = engines();
  const withValues = declared.filter(({ name }) => Object.hasOwn(values, name));
  const variables = new Map(withValues.map(({ name, schema }) => [name, toCel(values[name], schema)]));
  return { ...Object.fromEntries(variables), variables, builtin: toCel(builtin) };
}

function evaluate(expression: string, scope: PatchScope): unknown {
  const celScope = celScopes.get(scope) ?? toCelScope(scope);
  celScopes.set(scope, celScope);
  return engines().evaluate(expression, celScope);
}

function copy(value: unknown): unknown {
  chargeData(value, STEPS_TO_READ_VALUE);
  return structuredClone(value);
}

/** Looks up a path such as `proxy.hosts[0]` or `builtin.cluster.name`. */
function lookUpVariable(path: string, scope: PatchScope): unknown {
  let value: unknown = { ...scope.values, builtin: scope.builtin };
  for (const part of path.split(/[.[\]]+/).filter(Boolean)) {
    value = typeof value === "object" && value !== null ? entryOf(value as Container, part) : undefined;
  }
  if (value === undefined) throw new Error(`${quote(path)} is not set; set it, give it a default, or add enabledIf`);
  return value;
}

function valueFor({ value, valueFrom }: PatchOperation, scope: PatchScope): unknown {
  if (valueFrom === undefined) return copy(value);
  if (valueFrom.expression !== "") return evaluate(valueFrom.expression, scope);
  return copy(lookUpVariable(valueFrom.variable, scope));
}

const ONLY_AT_LIST_ENDS = "a list can only be added to, at 0 or -";

function requireExisting(parent: Container, key: string, op: string): void {
  if (op !== "add" && entryOf(parent, key) === undefined) {
    throw new Error(`there is nothing to ${op} there; use add, or enabledIf`);
  }
}

/** Returns the map or list that holds the last part of a path. For `add`, it makes the parents that are missing. */
function findParent(section: Container, parts: readonly string[], op: string): Container {
  let parent = section;
  for (const [index, part] of parts.slice(0, -1).entries()) {
    if (Array.isArray(parent)) throw new Error(ONLY_AT_LIST_ENDS);
    requireExisting(parent, part, op);

    // A manifest leaves out what is empty, so a missing parent is treated as an empty one.
    const emptyChild = isListEnd(parts[index + 1] ?? "") ? [] : {};
    const child = entryOf(parent, part) ?? emptyChild;
    if (typeof child !== "object") throw new Error(`${part} has no fields`);
    parent[part] = child;
    parent = child as Container;
  }
  return parent;
}

function applyOperation(section: Container, operation: PatchOperation, scope: PatchScope): void {
  const { op } = operation;
  const parts = parsePointer(operation.path);
  charge(parts.length);
  const key = parts.at(-1);
  if (key === undefined) return;

  const parent = findParent(section, parts, op);
  if (Array.isArray(parent)) {
    if (op !== "add" || !isListEnd(key)) throw new Error(ONLY_AT_LIST_ENDS);
    parent.splice(key === "0" ? 0 : parent.length, 0, valueFor(operation, scope));
    return;
  }
  requireExisting(parent, key, op);
  if (op === "remove") delete parent[key];
  else parent[key] = valueFor(operation, scope);
}

function isEnabled({ enabledIf }: Patch, scope: PatchScope): boolean {
  if (enabledIf === "") return true;
  const enabled = evaluate(enabledIf, scope);
  if (typeof enabled !== "boolean") throw new Error("it must give true or false");
  return enabled;
}

const NO_POSITION = { file: "", line: 0, column: 0 };

function toTree(value: unknown): Tree {
  const at = NO_POSITION;
  if (value === null || value === undefined) return { at, type: "empty" };
  if (Array.isArray(value)) return { at, type: "list", items: value.map(toTree) };
  if (typeof value !== "object") return { at, type: "text", text: String(value) };
  const entries = new Map(Object.entries(value).map(([key, item]) => [key, { at, value: toTree(item) }]));
  return { at, type: "map", entries };
}

/**
 * Prints a section as a manifest would write it, applies the patches to that, and reads the result as a manifest is
 * read. It throws an error that names the patch that failed, and the place in it.
 */
export function patchSection(typeName: string, message: object, patches: readonly Patch[], scope: PatchScope): object {
  if (patches.length === 0) return message;
  const section = structuredClone(printSection(typeName, message));
  let result = message;
  for (const patch of patches) {
    let place = "enabledIf";
    try {
      if (!isEnabled(patch, scope)) continue;
      for (const operation of patch.operations) {
        place = `${operation.op} ${operation.path}`;
        applyOperation(section, operation, scope);
      }

      // The section is read after each patch, so that a problem is blamed on the patch that caused it.
      chargeData(section, STEPS_TO_READ_VALUE);
      const problems: ManifestProblem[] = [];
      result = new MessageReader(problems).message(describeMessage(typeName), toTree(section), "");
      const [problem] = problems;
      if (problem) {
        place = problem.field;
        throw new Error(problem.message);
      }
    } catch (cause) {
      throw new Error(`the patch ${patch.name}, ${place}: ${messageOf(cause)}`, { cause });
    }
  }
  return result;
}
