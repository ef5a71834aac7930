// Makes the JSON Schema that editors use to complete and check manifests.
import type { DescEnum, DescField, DescMessage } from "@bufbuild/protobuf";
import { declaredKinds, type Kind } from "../../api/kinds.js";
import {
  API_VERSION,
  describeMessage,
  isOutputOnly,
  mustNotBeEmpty,
  spellingOf,
  TEXT_LIST,
  VALUE,
  WRITTEN_AS_TEXT,
} from "../../api/schema.js";
import { readComments } from "./json-schema-comments.js";
import { inAnyCase, type JsonSchema, oneOfWords, scalarSchema } from "./json-schema-scalars.js";

const BARE_KEY = { type: "null" };
/** The fields that oakum sets are allowed, so that what `oakum get -o yaml` prints is a valid manifest. */
const IGNORED = { description: "Set by oakum, and ignored in a manifest.", readOnly: true, doNotSuggest: true };

const definition = (name: string): JsonSchema => ({ $ref: `#/definitions/${name}` });
// biome-ignore lint/suspicious/noThenProperty: `then` is a keyword of JSON Schema
const ifThen = (condition: JsonSchema, consequence: JsonSchema): JsonSchema => ({ if: condition, then: consequence });

/** Collects a definition for each message that it meets. It must accept what MessageReader accepts. */
class Definitions {
  readonly byName = new Map<string, JsonSchema>();
  readonly #comments = readComments();

  commentOn(...name: string[]): string {
    return this.#comments.get(name.join(".")) ?? "";
  }

  resource(kind: Kind): JsonSchema {
    const own = { apiVersion: {}, kind: {}, status: IGNORED };
    const properties = { ...own, ...this.#properties(describeMessage(kind.typeName)) };
    this.byName.set(kind.name, { title: kind.name, type: "object", properties, additionalProperties: false });
    return definition(kind.name);
  }

  #message(message: DescMessage): JsonSchema {
    if (!this.byName.has(message.typeName)) {
      // The message is entered before its fields are visited, because it can contain itself.
      this.byName.set(message.typeName, {});
      const properties = this.#properties(message);
      this.byName.set(message.typeName, { type: ["object", "null"], properties, additionalProperties: false });
    }
    return definition(message.typeName);
  }

  #properties({ typeName, fields }: DescMessage): Record<string, JsonSchema> {
    const described = (field: DescField): JsonSchema => {
      const description = this.commentOn(typeName, field.name);
      const schema = this.#field(field);
      // Draft 7 ignores whatever stands beside a $ref.
      return { description, ...("$ref" in schema ? { allOf: [schema] } : schema) };
    };
    return Object.fromEntries(
      fields.map((field) => [field.jsonName, isOutputOnly(field) ? IGNORED : described(field)]),
    );
  }

  #field(field: DescField): JsonSchema {
    const value = this.#value(field);
    if (field.fieldKind === "map") return { type: ["object", "null"], additionalProperties: value };
    if (field.fieldKind !== "list") return value;
    const list = { type: "array", items: value };
    return { anyOf: mustNotBeEmpty(field) ? [{ ...list, minItems: 1 }, value] : [list, value, BARE_KEY] };
  }

  #value(field: DescField): JsonSchema {
    if (field.enum) return this.#enum(field.enum);
    if (field.message?.typeName === VALUE) return {};
    const items = field.message?.typeName === TEXT_LIST ? field.message.field.items : undefined;
    if (items) return { anyOf: [{ type: "array", items: this.#value(items) }, this.#value(items)] };
    const content = WRITTEN_AS_TEXT.includes(field.message?.typeName ?? "") ? field.message?.field.content : undefined;
    if (content && field.message) return { anyOf: [this.#message(field.message), this.#value(content)] };
    return scalarSchema(field) ?? (field.message ? this.#message(field.message) : {});
  }

  #enum({ typeName, values }: DescEnum): JsonSchema {
    const named = values.filter(({ number }) => number !== 0);
    return oneOfWords(
      named.map(spellingOf),
      named.map(({ name }) => this.commentOn(typeName, name)),
    );
  }
}

/**
 * Returns the schema of one document of a manifest, in JSON Schema draft 7. It checks the document's form, and not the
 * rules of admission.
 */
export function manifestSchema(): JsonSchema {
  const definitions = new Definitions();
  const wordsFor = ({ name, plural }: Kind): string[] => [name, plural];
  const kindNames = oneOfWords(
    declaredKinds.map(({ name }) => name),
    declaredKinds.map(({ typeName }) => definitions.commentOn(typeName)),
    declaredKinds.flatMap(wordsFor),
  );
  const resource = {
    type: ["object", "null"],
    required: ["apiVersion", "kind", "metadata"],
    properties: {
      apiVersion: { description: "The version of the manifest's format.", ...oneOfWords([API_VERSION], [""]) },
      kind: { description: "What the resource is.", ...kindNames },
      metadata: { type: "object", required: ["name"] },
    },
    allOf: declaredKinds.map((kind) =>
      ifThen(
        { type: "object", required: ["kind"], properties: { kind: inAnyCase(wordsFor(kind)) } },
        definitions.resource(kind),
      ),
    ),
  };
  const resources = { ...ifThen({ type: "array" }, { items: definition("resource") }), else: definition("resource") };
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "oakum manifest",
    ...ifThen(
      { type: "object", required: ["items"] },
      { properties: { items: definition("resources") }, additionalProperties: false },
    ),
    else: definition("resources"),
    definitions: { resource, resources, ...Object.fromEntries(definitions.byName) },
  };
}
