// The single values that read-message.ts accepts, as an editor's YAML parser hands them over: as text or as numbers.
import { type DescField, ScalarType } from "@bufbuild/protobuf";
import { DURATION, isSize, PORT_RANGE } from "../../api/schema.js";

export type JsonSchema = Readonly<Record<string, unknown>>;

/** JSON Schema's patterns take no flags. */
export function inAnyCase(words: readonly string[]): JsonSchema {
  const spell = (word: string): string =>
    word
      .replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
      .replace(/[a-z]/gi, (letter) => `[${letter.toUpperCase()}${letter.toLowerCase()}]`);
  return { type: "string", pattern: `^(${words.map(spell).join("|")})$` };
}

/** Editors offer the first branch, and accept the second. */
export function oneOfWords(words: readonly string[], descriptions: readonly string[], accepted = words): JsonSchema {
  const others = { ...inAnyCase(accepted), patternErrorMessage: `Expected one of ${words.join(", ")}.` };
  return { anyOf: [{ enum: words, enumDescriptions: descriptions }, others] };
}

function written(expected: string, pattern: RegExp, unquoted: JsonSchema & { type: string }): JsonSchema {
  const patternErrorMessage = `Expected ${expected}.`;
  return { ...unquoted, type: [unquoted.type, "string"], pattern: pattern.source, patternErrorMessage };
}

const TEXT = { type: ["string", "number", "boolean"] };
const BOOLEAN = {
  ...inAnyCase(["true", "false", "yes", "no", "on", "off"]),
  type: ["boolean", "string"],
  patternErrorMessage: "Expected true or false.",
};
const NUMBER = written("a number", /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/, { type: "number" });
const WHOLE = { type: "integer", minimum: 0, maximum: 999_999_999 };
const WHOLE_NUMBER = written("a whole number", /^(0|[1-9]\d{0,8})$/, WHOLE);
const SIGNED_NUMBER = written("a whole number", /^(0|-?[1-9]\d{0,8})$/, { ...WHOLE, minimum: -WHOLE.maximum });
const PORTS = written("a port or a range, such as 80 or 8000-8080", /^(0|[1-9]\d{0,8})( ?[-:] ?[1-9]\d{0,8})?$/, WHOLE);
const SIZE = written("a size, such as 512MiB or 2GiB", /^\d{1,16}(\.\d{1,9})? ?([KMGTPkmgtp][Ii]?)?[Bb]?$/, {
  type: "number",
  minimum: 0,
});
const TIME_SPAN = written("a duration, such as 90s or 1h30m", /^(0|(\d+(\.\d+)? ?(ms|[dhms]) ?)+)$/, {
  ...WHOLE,
  maximum: 0,
});

/** Undefined for a message that is written as keys and values. Enums are the caller's. */
export function wordSchema(field: DescField): JsonSchema | undefined {
  if (field.message?.typeName === PORT_RANGE) return PORTS;
  if (field.message?.typeName === DURATION) return TIME_SPAN;
  if (field.message) return undefined;
  // YAML reads an unquoted {} as an empty map, which is how a file's check names its draft.
  if (field.name === "check") return { type: [...TEXT.type, "object"], maxProperties: 0 };
  if (field.scalar === ScalarType.STRING) return TEXT;
  if (field.scalar === ScalarType.BOOL) return BOOLEAN;
  if (field.scalar === ScalarType.DOUBLE) return NUMBER;
  if (field.scalar === ScalarType.INT32) return SIGNED_NUMBER;
  return isSize(field) ? SIZE : WHOLE_NUMBER;
}
