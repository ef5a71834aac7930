import { Ajv, type ValidateFunction } from "ajv";
import formats from "ajv-formats";
import { RE2JS } from "re2js";
import type { Schema } from "../../api/index.js";
import { entryOf } from "../../api/labels.js";
import { parseNumber } from "../../api/units.js";
import { messageOf } from "../../base/errors.js";
import { quote, suggest } from "../../base/text.js";
import type { Field } from "../manifest/field.js";
import { charge, chargeData, isMetered, patternSize, stepsForText } from "./cost.js";

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** RE2 takes time in proportion to the text, whatever the pattern. */
function linearRegExp(pattern: string): Readonly<{ test(text: string): boolean; toString(): string }> {
  const compiled = RE2JS.compile(pattern);
  return { test: (text) => compiled.matcher(text).find(), toString: () => pattern };
}

const ajv = new Ajv({
  allErrors: true,
  strict: false,
  verbose: true,
  logger: false,
  code: { regExp: Object.assign(linearRegExp, { code: "" }) },
});
formats.default(ajv);
const validators = new WeakMap<Schema, ValidateFunction>();

const KEYWORDS: Readonly<Record<string, readonly (keyof Schema)[]>> = {
  object: ["properties", "additionalProperties", "preserveUnknownFields", "required"],
  array: ["items", "minItems", "maxItems", "uniqueItems"],
  string: ["format", "minLength", "maxLength", "pattern"],
  number: ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"],
  integer: ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"],
  boolean: [],
};

function toJsonSchema(schema: Schema): object {
  const {
    type,
    required,
    minItems,
    maxItems,
    uniqueItems,
    minLength,
    maxLength,
    additionalProperties: others,
  } = schema;
  return {
    type,
    required,
    minItems,
    maxItems,
    uniqueItems,
    minLength,
    maxLength,
    properties: Object.fromEntries(Object.entries(schema.properties).map(([name, part]) => [name, toJsonSchema(part)])),
    additionalProperties: others ? toJsonSchema(others) : schema.preserveUnknownFields,
    items: schema.items && toJsonSchema(schema.items),
    enum: schema.enum.length > 0 ? schema.enum : undefined,
    format: schema.format || undefined,
    pattern: schema.pattern || undefined,
    [schema.exclusiveMinimum ? "exclusiveMinimum" : "minimum"]: schema.minimum,
    [schema.exclusiveMaximum ? "exclusiveMaximum" : "maximum"]: schema.maximum,
  };
}

/** Ajv writes and compiles a program for each schema, which is slow. */
const STEPS_TO_COMPILE_PART = 200;
const STEPS_PER_VALUE = 4;

/** Charges for reading one value and for validating it, which Ajv does with no way to stop it. */
function chargeCheck(schema: Schema, value: unknown): void {
  if (!isMetered()) return;
  charge(STEPS_PER_VALUE + Object.keys(schema.properties).length + schema.required.length);
  if (schema.enum.length > 0) chargeData(schema.enum);
  if (typeof value === "string") charge(stepsForText(value.length * (1 + patternSize(schema.pattern))));
  // Lists and maps are compared in pairs, where single values are looked up.
  if (schema.uniqueItems && Array.isArray(value) && ["object", "array"].includes(schema.items?.type ?? ""))
    chargeData(value, stepsForText(value.length));
  if (schema.preserveUnknownFields) chargeData(value);
}

/** The parts that Ajv compiles for a schema. */
function partsIn({ properties, items, additionalProperties }: Schema): number {
  const inner = [...Object.values(properties), items, additionalProperties];
  return inner.reduce((sum, part) => sum + (part ? partsIn(part) : 0), 1);
}

/** Reads a value as its schema's type, as manifests are read, and fills in the defaults of objects that are present. */
export function conform(schema: Schema, value: unknown): unknown {
  const { type, items, properties, additionalProperties } = schema;
  chargeCheck(schema, value);
  if (type === "string") return typeof value === "number" || typeof value === "boolean" ? String(value) : value;
  if (type === "number" || type === "integer")
    return (typeof value === "string" ? parseNumber(value) : undefined) ?? value;
  if (type === "boolean")
    return typeof value === "string" && /^(true|yes|on|false|no|off)$/i.test(value) ? /^(t|y|on)/i.test(value) : value;
  if (type === "array")
    return (Array.isArray(value) ? value : value === null ? [] : [value]).map((item) =>
      items ? conform(items, item) : item,
    );
  if (value !== null && !isObject(value)) return value;
  const defaults = Object.entries(properties).flatMap(([name, part]) =>
    part.default === undefined ? [] : [[name, part.default] as const],
  );
  const fields = Object.entries({ ...Object.fromEntries(defaults), ...value }).map(([name, field]) => {
    const part = entryOf(properties, name) ?? additionalProperties;
    return [name, part ? conform(part, field) : field];
  });
  return Object.fromEntries(fields);
}

/** Returns the value as `conform` reads it, and reports each way in which it breaks the schema. */
export function admitValue(schema: Schema, given: unknown, field: Field): unknown {
  let validate = validators.get(schema);
  if (validate === undefined) {
    const plain = toJsonSchema(schema);
    validate = ajv.compile(plain);
    ajv.removeSchema(plain);
    validators.set(schema, validate);
  }
  const value = conform(schema, given);
  for (const { instancePath, keyword, params, message = "", parentSchema } of validate(value)
    ? []
    : (validate.errors ?? [])) {
    const steps = instancePath.split("/").slice(1);
    const place = field.at(
      ...steps.map((step) => (/^\d+$/.test(step) ? Number(step) : step.replaceAll("~1", "/").replaceAll("~0", "~"))),
    );
    const unknown = String(params.additionalProperty);
    if (keyword === "additionalProperties")
      place.at(unknown).report(`unknown field; ${suggest(unknown, Object.keys(parentSchema?.properties ?? {}))}`);
    else place.report(keyword === "enum" ? `must be one of ${JSON.stringify(params.allowedValues)}` : message);
  }
  return value;
}

const isSet = (value: unknown): boolean =>
  typeof value === "object"
    ? Object.keys(value ?? {}).length > 0
    : value !== undefined && value !== "" && value !== false;

/** Returns whether the schema can be used. */
export function admitSchema(schema: Schema, field: Field): boolean {
  charge(STEPS_TO_COMPILE_PART + 4 * patternSize(schema.pattern));
  const problemsBefore = field.problemCount;
  schema.type = field.at("type").choose(schema.type, Object.keys(KEYWORDS));
  const own = entryOf(KEYWORDS, schema.type);
  for (const keyword of new Set(Object.values(KEYWORDS).flat())) {
    if (own && !own.includes(keyword) && isSet(schema[keyword]))
      field.at(keyword).report(`is not for the type ${schema.type}; remove it`);
  }
  if (schema.type === "array" && schema.items === undefined) field.at("items").report("is required for an array");
  if (schema.format !== "" && !Object.hasOwn(ajv.formats, schema.format)) {
    field
      .at("format")
      .report(`${quote(schema.format)} is not a format; ${suggest(schema.format, Object.keys(ajv.formats))}`);
  }
  try {
    linearRegExp(schema.pattern);
  } catch (error) {
    field.at("pattern").report(`is not a pattern in RE2's syntax: ${messageOf(error)}`);
  }
  for (const [name, part] of Object.entries(schema.properties)) admitSchema(part, field.at("properties", name));
  for (const name of ["items", "additionalProperties"] as const)
    if (schema[name]) admitSchema(schema[name], field.at(name));
  if (field.problemCount > problemsBefore) return false;
  schema.enum = schema.enum.map((value) => conform(schema, value));
  if (schema.default === undefined) return true;
  // Checking a default compiles its part of the schema once more.
  charge(STEPS_TO_COMPILE_PART * partsIn(schema));
  schema.default = admitValue(schema, schema.default, field.at("default"));
  return true;
}
