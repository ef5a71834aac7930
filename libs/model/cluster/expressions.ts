// Checks and evaluates the CEL expressions of a class's patches, and the conditions of profiles.
import {
  type CelInput,
  type CelResult,
  celEnv,
  isCelError,
  isCelList,
  isCelMap,
  isCelUint,
  parse,
  plan,
} from "@bufbuild/cel";
import { strings } from "@bufbuild/cel/ext";
import type { Schema } from "../../api/index.js";
import { entryOf } from "../../api/labels.js";
import { messageOf } from "../../base/errors.js";
import { isObject } from "../../base/objects.js";
import { charge, isMetered } from "./cost.js";
import { chargeValue, expressionsIn, meteredEnvironment, meterLoops } from "./metered-cel.js";

const MAX_LENGTH = 8_192;
const MAX_LOOPS = 2;
const STEPS_TO_PARSE_CHARACTER = 20;
const MAX_KEPT_PROGRAMS = 1_000;

const environment = celEnv({ funcs: strings });
const metered = meteredEnvironment(environment);

type Program = (scope: Readonly<Record<string, CelInput>>) => CelResult;

/**
 * Programs are cached, because parsing takes far longer than running, and each pass over a cluster runs the same ones.
 */
const programs = new Map<string, Program>();

/** Returns why the text cannot be used as an expression, or undefined if it can. */
export function expressionProblem(expression: string): string | undefined {
  if (expression.includes("{{")) return "is a Go template; write CEL, such as size > 2";
  if (expression.length > MAX_LENGTH) return `is limited to ${MAX_LENGTH} characters`;
  charge(expression.length * STEPS_TO_PARSE_CHARACTER);
  try {
    const parts = [...expressionsIn(parse(expression).expr)];
    const loops = parts.filter(({ exprKind }) => exprKind.case === "comprehensionExpr");
    return loops.length > MAX_LOOPS ? `may use map, filter, all and exists ${MAX_LOOPS} times in all` : undefined;
  } catch (error) {
    return `is not CEL: ${messageOf(error).replace(/^<input>:/, "at ")}`;
  }
}

function programOf(expression: string): Program {
  const key = `${isMetered()} ${expression}`;
  const known = programs.get(key);
  if (known) return known;
  const parsed = parse(expression);
  if (isMetered() && parsed.expr) meterLoops(parsed.expr);
  const program = plan(isMetered() ? metered : environment, parsed);
  if (programs.size >= MAX_KEPT_PROGRAMS) programs.clear();
  programs.set(key, program);
  return program;
}

/** Converts plain data for CEL. CEL keeps whole numbers and fractions apart, and the schema says which a number is. */
export function toCel(value: unknown, schema?: Schema): CelInput {
  if (typeof value === "number") return Number.isInteger(value) && schema?.type !== "number" ? BigInt(value) : value;
  if (Array.isArray(value)) return value.map((item) => toCel(item, schema?.items));
  if (!isObject(value)) return value as CelInput;
  const schemaOf = (name: string): Schema | undefined =>
    entryOf(schema?.properties ?? {}, name) ?? schema?.additionalProperties;
  return new Map(Object.entries(value).map(([name, field]) => [name, toCel(field, schemaOf(name))]));
}

function fromCel(value: unknown): unknown {
  if (typeof value === "bigint") return Number(value);
  if (isCelUint(value)) return Number(value.value);
  if (isCelList(value)) return [...value].map(fromCel);
  if (isCelMap(value)) return Object.fromEntries([...value].map(([key, item]) => [String(key), fromCel(item)]));
  if (typeof value === "object" && value !== null) {
    throw new Error("it gives neither text, a number, true or false, a list nor a map");
  }
  return value;
}

/**
 * Returns an expression's value as plain data. It throws if the expression fails, with the message `whenUnset` if that
 * is because a name is not set.
 */
export function evaluate(
  expression: string,
  scope: Readonly<Record<string, CelInput>>,
  whenUnset = "it uses a variable that is not set; test for that with has(variables.NAME)",
): unknown {
  charge(expression.length);
  const result = programOf(expression)(scope);
  // An operator such as `||` may have swallowed the error that the limit caused, so the result is always charged.
  if (isMetered()) chargeValue(result);
  if (!isCelError(result)) return fromCel(result);
  const isUnknown = result.message === "unresolved attribute";
  throw new Error(isUnknown ? whenUnset : result.message);
}
