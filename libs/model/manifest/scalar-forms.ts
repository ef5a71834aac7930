// How a manifest writes the values that are one YAML scalar: numbers, sizes, durations, ports and enums.
import { type DescEnum, type DescField, ScalarType } from "@bufbuild/protobuf";
import { DURATION, isSize, PORT_RANGE, spellingOf } from "../../api/schema.js";
import { parseDurationMs, parseNumber, parsePortRange, parseSize, toDuration } from "../../api/units.js";
import { nearest, suggest } from "../../base/text.js";

export type ScalarForm = Readonly<{
  /** What the value must be, in the words of an error message. */
  expected: string;
  /** Returns undefined for text that is not of this form. */
  parse(text: string): unknown;
  /** Returns what to add to the error message about such text. */
  hint?(text: string): string;
}>;

const BOOLEANS = new Map(Object.entries({ true: true, yes: true, on: true, false: false, no: false, off: false }));

export function parseBoolean(text: string): boolean | undefined {
  return BOOLEANS.get(text.toLowerCase());
}

const TEXT: ScalarForm = { expected: "text", parse: (text) => text };
const BOOLEAN: ScalarForm = { expected: "true or false", parse: parseBoolean };
const NUMBER: ScalarForm = { expected: "a number", parse: parseNumber };
const SIZE: ScalarForm = { expected: "a size, such as 512MiB or 2GiB", parse: parseSize };
const PORTS: ScalarForm = { expected: "a port or a range, such as 80 or 8000-8080", parse: parsePortRange };

const TIME_SPAN: ScalarForm = {
  expected: "a duration, such as 90s or 1h30m",
  parse(text) {
    const ms = parseDurationMs(text);
    return ms === undefined ? undefined : toDuration(ms);
  },
};

// A leading zero is refused because the versions of YAML disagree on whether it means octal.
const WHOLE_NUMBER: ScalarForm = {
  expected: "a whole number from 0 to 999999999, with no leading zero",
  parse: (text) => (/^(0|[1-9]\d{0,8})$/.test(text) ? Number(text) : undefined),
};
const SIGNED_NUMBER: ScalarForm = {
  expected: "a whole number of up to nine digits, such as 10 or -10",
  parse: (text) => (/^(0|-?[1-9]\d{0,8})$/.test(text) ? Number(text) : undefined),
};

function enumForm({ values }: DescEnum): ScalarForm {
  // Zero means that the field is not set, and has no spelling.
  const choices = values.filter(({ number }) => number !== 0);
  const spellings = choices.map(spellingOf);
  return {
    expected: `one of ${spellings.join(", ")}`,
    parse: (text) => choices.find((choice) => spellingOf(choice).toLowerCase() === text.toLowerCase())?.number,
    hint: (text) => (nearest(text, spellings) ? `; ${suggest(text, spellings)}` : ""),
  };
}

/** Returns the form of a field's values, or undefined for a message that is written as keys and values. */
export function scalarFormOf(field: DescField): ScalarForm | undefined {
  if (field.enum) return enumForm(field.enum);
  if (field.message?.typeName === PORT_RANGE) return PORTS;
  if (field.message?.typeName === DURATION) return TIME_SPAN;
  if (field.message) return undefined;
  if (field.scalar === ScalarType.STRING) return TEXT;
  if (field.scalar === ScalarType.BOOL) return BOOLEAN;
  if (field.scalar === ScalarType.DOUBLE) return NUMBER;
  if (isSize(field)) return SIZE;
  return field.scalar === ScalarType.INT32 ? SIGNED_NUMBER : WHOLE_NUMBER;
}
