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

/** What patches can read: the variables' values, and `builtin`. */
export type Scope = Readonly<{
  values: Readonly<Record<string, unknown>>;
  builtin: object;
  declared: readonly Variable[];
}>;

type Branch = Record<string, unknown>;

export const stepsOf = (pointer: string): string[] =>
  pointer
    .split("/")
    .slice(1)
    .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));

export function matchesName(pattern: string, name: string): boolean {
  if (pattern.endsWith("*")) return name.startsWith(pattern.slice(0, -1));
  return pattern.startsWith("*") ? name.endsWith(pattern.slice(1)) : pattern === name;
}

/** A patch that has run has the whole section read again, which costs this many steps for each value in it. */
const STEPS_TO_READ_VALUE = 10;

/** All the expressions of a section see the same variables, which can be large. */
const celScopes = new WeakMap<Scope, Record<string, CelInput>>();

function toCelScope({ values, builtin, declared }: Scope): Record<string, CelInput> {
  const { toCel } = engines();
  const variables = new Map(
    declared.flatMap(({ name, schema }) =>
      Object.hasOwn(values, name) ? [[name, toCel(values[name], schema)] as const] : [],
    ),
  );
  return { ...Object.fromEntries(variables), variables, builtin: toCel(builtin) };
}

function evaluate(expression: string, scope: Scope): unknown {
  const celScope = celScopes.get(scope) ?? toCelScope(scope);
  celScopes.set(scope, celScope);
  return engines().evaluate(expression, celScope);
}

function copy(value: unknown): unknown {
  chargeData(value, STEPS_TO_READ_VALUE);
  return structuredClone(value);
}

function valueFor({ value, valueFrom }: PatchOperation, scope: Scope): unknown {
  if (valueFrom === undefined) return copy(value);
  if (valueFrom.expression !== "") return evaluate(valueFrom.expression, scope);
  const found = valueFrom.variable
    .split(/[.[\]]+/)
    .filter(Boolean)
    .reduce<unknown>((at, step) => (typeof at === "object" && at ? entryOf(at as Branch, step) : undefined), {
      ...scope.values,
      builtin: scope.builtin,
    });
  if (found === undefined)
    throw new Error(`${quote(valueFrom.variable)} is not set; set it, give it a default, or add enabledIf`);
  return copy(found);
}

function applyOperation(section: Branch, operation: PatchOperation, scope: Scope): void {
  const { op } = operation;
  const steps = stepsOf(operation.path);
  charge(steps.length);
  let parent = section;
  for (const [at, step] of steps.entries()) {
    const existing = entryOf(parent, step);
    const next = steps[at + 1];
    if (Array.isArray(parent)) {
      if (op !== "add" || next !== undefined || !/^[0-]$/.test(step))
        throw new Error("a list can only be added to, at 0 or -");
      parent.splice(step === "0" ? 0 : parent.length, 0, valueFor(operation, scope));
    } else if (existing === undefined && op !== "add")
      throw new Error(`there is nothing to ${op} there; use add, or enabledIf`);
    else if (next === undefined && op === "remove") delete parent[step];
    else if (next === undefined) parent[step] = valueFor(operation, scope);
    else {
      // What is empty is not written, so a missing parent is as good as an empty one.
      const child = existing ?? (/^[0-]$/.test(next) ? [] : {});
      if (typeof child !== "object" || child === null) throw new Error(`${step} has no fields`);
      parent[step] = child;
      parent = child as Branch;
    }
  }
}

const NOWHERE = { file: "", line: 0, column: 0 };

function toTree(value: unknown): Tree {
  const at = NOWHERE;
  if (value === null || value === undefined) return { at, type: "empty" };
  if (Array.isArray(value)) return { at, type: "list", items: value.map(toTree) };
  if (typeof value !== "object") return { at, type: "text", text: String(value) };
  return {
    at,
    type: "map",
    entries: new Map(Object.entries(value).map(([key, item]) => [key, { at, value: toTree(item) }])),
  };
}

/** Runs patches on a section as a manifest would write it, and reads the result as a manifest is read. Throws what is wrong. */
export function patchSection(typeName: string, message: object, patches: readonly Patch[], scope: Scope): object {
  if (patches.length === 0) return message;
  const section = structuredClone(printSection(typeName, message));
  let result = message;
  for (const { name, enabledIf, operations } of patches) {
    let place = "enabledIf";
    try {
      const enabled = enabledIf === "" || evaluate(enabledIf, scope);
      if (typeof enabled !== "boolean") throw new Error("it must give true or false");
      if (!enabled) continue;
      for (const operation of operations) {
        place = `${operation.op} ${operation.path}`;
        applyOperation(section, operation, scope);
      }
      chargeData(section, STEPS_TO_READ_VALUE);
      const problems: ManifestProblem[] = [];
      result = new MessageReader(problems).message(describeMessage(typeName), toTree(section), "");
      place = problems[0]?.field ?? "";
      if (problems[0]) throw new Error(problems[0].message);
    } catch (cause) {
      throw new Error(`the patch ${name}, ${place}: ${messageOf(cause)}`, { cause });
    }
  }
  return result;
}
