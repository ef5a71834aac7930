import { type CelInput, celEnv, isCelError, isCelList, isCelMap, isCelUint, parse, plan } from "@bufbuild/cel";
import { strings } from "@bufbuild/cel/ext";
import type { Schema } from "../api/index.js";
import { entryOf } from "../api/labels.js";
import { messageOf } from "../base/errors.js";
import { isObject } from "./schemas.js";

const LONGEST = 8_192;
/** The one way in which a short expression can take long. */
const MOST_LOOPS = 2;

const environment = celEnv({ funcs: strings });

function loopsIn(node: unknown): number {
  if (typeof node !== "object" || node === null) return 0;
  return Object.values(node).reduce<number>(
    (sum, child) => sum + loopsIn(child),
    Number((node as { case?: unknown }).case === "comprehensionExpr"),
  );
}

export function expressionProblem(expression: string): string | undefined {
  if (expression.includes("{{")) return "is a Go template; write CEL, such as size > 2";
  if (expression.length > LONGEST) return `is limited to ${LONGEST} characters`;
  try {
    return loopsIn(parse(expression).expr) > MOST_LOOPS
      ? `may use map, filter, all and exists ${MOST_LOOPS} times in all`
      : undefined;
  } catch (error) {
    return `is not CEL: ${messageOf(error).replace(/^<input>:/, "at ")}`;
  }
}

/** CEL keeps whole numbers and fractions apart, and the schema says which a value is. */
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
  if (typeof value === "object" && value !== null)
    throw new Error("it gives neither text, a number, true or false, a list nor a map");
  return value;
}

export function evaluate(expression: string, scope: Readonly<Record<string, CelInput>>): unknown {
  const result = plan(environment, parse(expression))(scope);
  if (!isCelError(result)) return fromCel(result);
  const isUnknown = result.message === "unresolved attribute";
  throw new Error(
    isUnknown ? "it uses a variable that is not set; test for that with has(variables.NAME)" : result.message,
  );
}
