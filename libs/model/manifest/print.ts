// Turns messages into plain data as a manifest writes it. It is the inverse of read-message.ts.
import type { DescField, DescMessage } from "@bufbuild/protobuf";
import type { Duration, PortRange, TextList } from "../../api/index.js";
import { type Entry, isKind, kinds } from "../../api/kinds.js";
import {
  API_VERSION,
  DURATION,
  describeMessage,
  isSize,
  PORT_RANGE,
  spellingOf,
  TEXT_LIST,
  TIMESTAMP,
  VALUE,
} from "../../api/schema.js";
import { durationMs, formatDuration, formatPortRange, formatSize } from "../../api/units.js";
import { sortedEntries } from "../../base/order.js";

type PrintedFields = Record<string, unknown>;

function printValue(field: DescField, value: unknown, keepDefaults: boolean): unknown {
  if (field.enum) {
    const known = field.enum.values.find(({ number }) => number === value);
    return known ? spellingOf(known) : value;
  }
  switch (field.message?.typeName) {
    case undefined:
      return isSize(field) ? formatSize(value as number) : value;
    case TIMESTAMP:
      return (value as Date).toISOString();
    case DURATION:
      return formatDuration(durationMs(value as Duration));
    case VALUE:
      return value;
    case TEXT_LIST:
      return (value as TextList).items;
    case PORT_RANGE: {
      const range = value as PortRange;
      return range.first === range.last ? range.first : formatPortRange(range);
    }
    default:
      return field.message && printFields(field.message, value as PrintedFields, keepDefaults);
  }
}

function printField(field: DescField, value: unknown, keepDefaults: boolean): unknown {
  const print = (item: unknown): unknown => printValue(field, item, keepDefaults);
  if (field.fieldKind === "list") return (value as unknown[]).map(print);
  if (field.fieldKind !== "map") return print(value);
  return Object.fromEntries(sortedEntries(value as PrintedFields).map(([key, item]) => [key, print(item)]));
}

/** Whether a field that is present has the value that it would have if it were left out. */
function isDefault(field: DescField, value: unknown): boolean {
  if (field.fieldKind === "list" || field.fieldKind === "map") return Object.keys(value as object).length === 0;
  return !value && !field.proto.proto3Optional && field.message === undefined;
}

function printFields(message: DescMessage, fields: PrintedFields, keepDefaults: boolean): PrintedFields {
  const printed: PrintedFields = {};
  for (const field of message.fields) {
    const value = fields[field.jsonName];
    if (value === undefined || value instanceof Uint8Array) continue;
    if (keepDefaults || !isDefault(field, value)) printed[field.jsonName] = printField(field, value, keepDefaults);
  }
  return printed;
}

/** Prints a message with all its fields, even those at their defaults, so that scripts need not test for absence. */
export function printMessage(typeName: string, message: object): PrintedFields {
  return printFields(describeMessage(typeName), message as PrintedFields, true);
}

/** Prints a message as a manifest would write it, without the fields that are at their defaults. */
export function printSection(typeName: string, message: object): PrintedFields {
  return printFields(describeMessage(typeName), message as PrintedFields, false);
}

/** Prints a resource as a manifest that can be read again. A Secret's values are left out. */
export function printResource(entry: Entry): PrintedFields {
  const { kind, resource } = entry;
  const part = (name: keyof typeof resource, keepDefaults: boolean): PrintedFields => {
    const message = describeMessage(kind.typeName).field[name]?.message;
    return message ? printFields(message, resource[name] as PrintedFields, keepDefaults) : {};
  };
  const wasStored = resource.metadata.uid !== "";
  return {
    apiVersion: API_VERSION,
    kind: kind.name,
    metadata: part("metadata", false),
    spec: isKind(entry, kinds.secret) ? {} : part("spec", false),
    status: part("status", wasStored),
  };
}
