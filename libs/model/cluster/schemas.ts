// Checks the schemas of a class's variables, and the values that clusters give for them.

import { Ajv, type ErrorObject, type ValidateFunction } from "ajv";
import formats from "ajv-formats";
import { RE2JS } from "re2js";
import type { Schema } from "../../api/index.js";
import { entryOf } from "../../api/labels.js";
import { parseNumber } from "../../api/units.js";
import { messageOf } from "../../base/errors.js";
import { isObject } from "../../base/objects.js";
import { quote, suggest } from "../../base/text.js";
import type { Field } from "../manifest/field.js";
import { parseBoolean } from "../manifest/scalar-forms.js";
import { charge, chargeData, isMetered, patternSize, stepsForText } from "./cost.js";
import { parsePointer } from "./json-pointer.js";

/** Compiles a pattern with RE2, which takes time in proportion to the text whatever the pattern is. */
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

/** The keywords that each type of schema may have. */
const KEYWORDS: Readonly<Record<string, readonly (keyof Schema)[]>> = {
  object: ["properties", "additionalProperties", "preserveUnknownFields", "required"],
  array: ["items", "minItems", "maxItems", "uniqueItems"],
  string: ["format", "minLength", "maxLength", "pattern"],
  number: ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"],
  integer: ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"],
  boolean: [],
};

function toJsonSchema(schema: Schema): object {
  const { additionalProperties } = schema;
  const properties = Object.entries(schema.properties).map(([name, part]) => [name, toJsonSchema(part)]);
  return {
    type: schema.type,
    required: schema.required,
    minItems: schema.minItems,
    maxItems: schema.maxItems,
    uniqueItems: schema.uniqueItems,
    minLength: schema.minLength,
    maxLength: schema.maxLength,
    properties: Object.fromEntries(properties),
    additionalProperties: additionalProperties ? toJsonSchema(additionalProperties) : schema.preserveUnknownFields,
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

/** Charges in advance for reading and validating one value, because Ajv cannot be stopped once it has begun. */
function chargeCheck(schema: Schema, value: unknown): void {
  if (!isMetered()) return;
  charge(STEPS_PER_VALUE + Object.keys(schema.properties).length + schema.required.length);
  if (schema.enum.length > 0) chargeData(schema.enum);
  if (typeof value === "string") charge(stepsForText(value.length * (1 + patternSize(schema.pattern))));
  // Ajv finds repeated scalars by look-up, but it compares lists and maps in pairs.
  if (schema.uniqueItems && Array.isArray(value) && ["object", "array"].includes(schema.items?.type ?? "")) {
    chargeData(value, stepsForText(value.length));
  }
  if (schema.preserveUnknownFields) chargeData(value);
}

/** Counts a schema and all the schemas inside it, each of which Ajv compiles. */
function countParts({ properties, items, additionalProperties }: Schema): number {
  const inner = [...Object.values(properties), items, additionalProperties];
  return inner.reduce((sum, part) => sum + (part ? countParts(part) : 0), 1);
}

function conformScalar(type: string, value: unknown): unknown {
  if (type === "string") return typeof value === "number" || typeof value === "boolean" ? String(value) : value;
  if (typeof value !== "string") return value;
  const parsed = type === "boolean" ? parseBoolean(value) : parseNumber(value);
  return parsed ?? value;
}

/** As in a manifest, a single value stands for a list of one, and a bare key for an empty list. */
function conformList({ items }: Schema, value: unknown): unknown[] {
  if (value === null) return [];
  const list: unknown[] = Array.isArray(value) ? value : [value];
  return list.map((item) => (items ? conform(items, item) : item));
}

function conformObject({ properties, additionalProperties }: Schema, value: unknown): unknown {
  if (value !== null && !isObject(value)) return value;
  const withDefaults = Object.entries(properties).filter(([, part]) => part.default !== undefined);
  const defaults = Object.fromEntries(withDefaults.map(([name, part]) => [name, part.default]));
  const fields = Object.entries({ ...defaults, ...value }).map(([name, field]) => {
    const part = entryOf(properties, name) ?? additionalProperties;
    return [name, part ? conform(part, field) : field];
  });
  return Object.fromEntries(fields);
}

/**
 * Converts a value to its schema's type as a manifest's reader would, and fills in the defaults of the objects that
 * are present. A value that cannot be converted is returned as it is, for validation to report.
 */
export function conform(schema: Schema, value: unknown): unknown {
  chargeCheck(schema, value);
  if (["string", "number", "integer", "boolean"].includes(schema.type)) return conformScalar(schema.type, value);
  return schema.type === "array" ? conformList(schema, value) : conformObject(schema, value);
}

function validatorFor(schema: Schema): ValidateFunction {
  const known = validators.get(schema);
  if (known) return known;
  const jsonSchema = toJsonSchema(schema);
  const validate = ajv.compile(jsonSchema);
  // Ajv would otherwise keep every schema that it has ever compiled.
  ajv.removeSchema(jsonSchema);
  validators.set(schema, validate);
  return validate;
}

function reportViolation(
  { instancePath, keyword, params, message = "", parentSchema }: ErrorObject,
  root: Field,
): void {
  const steps = parsePointer(instancePath).map((part) => (/^\d+$/.test(part) ? Number(part) : part));
  const field = root.at(...steps);
  if (keyword === "additionalProperties") {
    const name = String(params.additionalProperty);
    field.at(name).report(`unknown field; ${suggest(name, Object.keys(parentSchema?.properties ?? {}))}`);
  } else if (keyword === "enum") {
    field.report(`must be one of ${JSON.stringify(params.allowedValues)}`);
  } else {
    field.report(message);
  }
}

/** Returns the value as `conform` converts it, and reports each way in which it breaks the schema. */
export function admitValue(schema: Schema, given: unknown, field: Field): unknown {
  const validate = validatorFor(schema);
  const value = conform(schema, given);
  if (validate(value)) return value;
  for (const violation of validate.errors ?? []) reportViolation(violation, field);
  return value;
}

function isSet(value: unknown): boolean {
  if (typeof value === "object") return Object.keys(value ?? {}).length > 0;
  return value !== undefined && value !== "" && value !== false;
}

function checkKeywords(schema: Schema, field: Field): void {
  const allowed = entryOf(KEYWORDS, schema.type);
  for (const keyword of new Set(Object.values(KEYWORDS).flat())) {
    if (allowed && !allowed.includes(keyword) && isSet(schema[keyword])) {
      field.at(keyword).report(`is not for the type ${schema.type}; remove it`);
    }
  }
  if (schema.type === "array" && schema.items === undefined) field.at("items").report("is required for an array");

  const { format } = schema;
  if (format !== "" && !Object.hasOwn(ajv.formats, format)) {
    field.at("format").report(`${quote(format)} is not a format; ${suggest(format, Object.keys(ajv.formats))}`);
  }
  try {
    linearRegExp(schema.pattern);
  } catch (error) {
    field.at("pattern").report(`is not a pattern in RE2's syntax: ${messageOf(error)}`);
  }
}

/** Checks a schema, and converts its `enum` and its `default` to its type. */
export function admitSchema(schema: Schema, field: Field): void {
  charge(STEPS_TO_COMPILE_PART + 4 * patternSize(schema.pattern));
  const problemsBefore = field.problemCount;
  schema.type = field.at("type").choose(schema.type, Object.keys(KEYWORDS));
  checkKeywords(schema, field);

  for (const [name, part] of Object.entries(schema.properties)) admitSchema(part, field.at("properties", name));
  if (schema.items) admitSchema(schema.items, field.at("items"));
  if (schema.additionalProperties) admitSchema(schema.additionalProperties, field.at("additionalProperties"));
  if (field.problemCount > problemsBefore) return;

  schema.enum = schema.enum.map((value) => conform(schema, value));
  if (schema.default !== undefined) {
    // Checking a default compiles its part of the schema once more.
    charge(STEPS_TO_COMPILE_PART * countParts(schema));
    schema.default = admitValue(schema, schema.default, field.at("default"));
  }
}
