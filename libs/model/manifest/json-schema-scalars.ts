// The JSON Schemas of the values in scalar-forms.ts. An editor's YAML parser gives each as text or as a number.
import { type DescField, ScalarType } from "@bufbuild/protobuf";
import { DURATION, isSize, PORT_RANGE } from "../../api/schema.js";

export type JsonSchema = Readonly<Record<string, unknown>>;

/** Matches the words in any case. The patterns of JSON Schema take no flags, so each letter is spelt both ways. */
export function inAnyCase(words: readonly string[]): JsonSchema {
  const spell = (word: string): string =>
    word
      .replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
      .replace(/[a-z]/gi, (letter) => `[${letter.toUpperCase()}${letter.toLowerCase()}]`);
  return { type: "string", pattern: `^(${words.map(spell).join("|")})$` };
}

/** Makes a schema of two branches: editors offer the words of the first, and accept those of the second in any case. */
export function oneOfWords(words: readonly string[], descriptions: readonly string[], accepted = words): JsonSchema {
  const others = { ...inAnyCase(accepted), patternErrorMessage: `Expected one of ${words.join(", ")}.` };
  return { anyOf: [{ enum: words, enumDescriptions: descriptions }, others] };
}

/** Makes the schema of a value that is either text that matches the pattern, or an unquoted number. */
function textOrNumber(expected: string, pattern: RegExp, unquoted: JsonSchema & { type: string }): JsonSchema {
  const patternErrorMessage = `Expected ${expected}.`;
  return { ...unquoted, type: [unquoted.type, "string"], pattern: pattern.source, patternErrorMessage };
}

const TEXT = { type: ["string", "number", "boolean"] };
const BOOLEAN = {
  ...inAnyCase(["true", "false", "yes", "no", "on", "off"]),
  type: ["boolean", "string"],
  patternErrorMessage: "Expected true or false.",
};
const NUMBER = textOrNumber("a number", /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/, { type: "number" });
const WHOLE = { type: "integer", minimum: 0, maximum: 999_999_999 };
const WHOLE_NUMBER = textOrNumber("a whole number", /^(0|[1-9]\d{0,8})$/, WHOLE);
const SIGNED_NUMBER = textOrNumber("a whole number", /^(0|-?[1-9]\d{0,8})$/, { ...WHOLE, minimum: -WHOLE.maximum });
const PORTS = textOrNumber(
  "a port or a range, such as 80 or 8000-8080",
  /^(0|[1-9]\d{0,8})( ?[-:] ?[1-9]\d{0,8})?$/,
  WHOLE,
);
const SIZE = textOrNumber("a size, such as 512MiB or 2GiB", /^\d{1,16}(\.\d{1,9})? ?([KMGTPkmgtp][Ii]?)?[Bb]?$/, {
  type: "number",
  minimum: 0,
});
const TIME_SPAN = textOrNumber("a duration, such as 90s or 1h30m", /^(0|(\d+(\.\d+)? ?(ms|[dhms]) ?)+)$/, {
  ...WHOLE,
  maximum: 0,
});

/** Returns undefined for a message that is written as keys and values. The caller handles enums. */
export function scalarSchema(field: DescField): JsonSchema | undefined {
  if (field.message?.typeName === PORT_RANGE) return PORTS;
  if (field.message?.typeName === DURATION) return TIME_SPAN;
  if (field.message) return undefined;
  // YAML reads an unquoted {} as an empty map, but in a file's check it stands for the path of the new file.
  if (field.name === "check") return { type: [...TEXT.type, "object"], maxProperties: 0 };
  if (field.scalar === ScalarType.STRING) return TEXT;
  if (field.scalar === ScalarType.BOOL) return BOOLEAN;
  if (field.scalar === ScalarType.DOUBLE) return NUMBER;
  if (field.scalar === ScalarType.INT32) return SIGNED_NUMBER;
  return isSize(field) ? SIZE : WHOLE_NUMBER;
}
