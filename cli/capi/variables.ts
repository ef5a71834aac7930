// Converts a class's variables with their schemas, and a cluster's values for them.
import { byName, Carried, carry, type DraftFields } from "./draft.js";
import type { InputNode } from "./input-node.js";

const SAME_KEYWORDS = [
  "description",
  "example",
  "default",
  "enum",
  "required",
  "minItems",
  "maxItems",
  "uniqueItems",
  "format",
  "minLength",
  "maxLength",
  "pattern",
  "minimum",
  "maximum",
  "exclusiveMinimum",
  "exclusiveMaximum",
];

/** Oakum needs a type where Kubernetes can do without. */
function typeOf(schema: InputNode): unknown {
  if (schema.at("type").exists) return schema.at("type").take();
  const type = schema.at("x-kubernetes-int-or-string").take() ? "string" : "object";
  schema.addNote("changed", `has no type, and is given the type ${type}`);
  return type;
}

function schemaOf(schema: InputNode): DraftFields | undefined {
  if (!schema.exists) return undefined;
  const others = schema.at("additionalProperties");
  const isSwitch = typeof others.value === "boolean";
  const properties = schema.at("properties").entries();
  return {
    type: typeOf(schema),
    ...Object.fromEntries(SAME_KEYWORDS.map((keyword) => [keyword, carry(schema.at(keyword))])),
    properties: byName(properties.map(([name, property]) => [name, carry(property, schemaOf(property))])),
    additionalProperties: isSwitch ? undefined : carry(others, schemaOf(others)),
    items: schemaOf(schema.at("items")),
    preserveUnknownFields: carry(isSwitch ? others : schema.at("x-kubernetes-preserve-unknown-fields")),
  };
}

export function variablesOf(list: InputNode): unknown[] {
  return list.items().map((item) =>
    carry(item, {
      name: item.at("name").text(),
      required: carry(item.at("required")),
      schema: schemaOf(item.at("schema.openAPIV3Schema")),
    }),
  );
}

/**
 * An object's fields can be left out one by one. A list is carried as a whole, because patches read its items by
 * position.
 */
function fieldsOf(value: InputNode): unknown {
  const fields = value.entries();
  if (fields.length === 0) return value.take() ?? null;
  return Object.fromEntries(fields.map(([name, field]) => [name, new Carried(field, fieldsOf(field))]));
}

export function valuesOf(list: InputNode): DraftFields {
  return byName(list.items().map((item) => [item.at("name").text(), carry(item, fieldsOf(item.at("value")))]));
}
