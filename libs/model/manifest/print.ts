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

type Fields = Record<string, unknown>;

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
      return field.message && printFields(field.message, value as Fields, keepDefaults);
  }
}

function printFields(message: DescMessage, fields: Fields, keepDefaults: boolean): Fields {
  const printed: Fields = {};
  for (const field of message.fields) {
    const value = fields[field.jsonName];
    if (value === undefined || value instanceof Uint8Array) continue;
    const print = (item: unknown): unknown => printValue(field, item, keepDefaults);
    if (field.fieldKind === "list") {
      if (keepDefaults || (value as unknown[]).length > 0) printed[field.jsonName] = (value as unknown[]).map(print);
    } else if (field.fieldKind === "map") {
      const entries = sortedEntries(value as Fields).map(([key, item]) => [key, print(item)]);
      if (keepDefaults || entries.length > 0) printed[field.jsonName] = Object.fromEntries(entries);
    } else if (keepDefaults || value || field.proto.proto3Optional || field.message)
      printed[field.jsonName] = print(value);
  }
  return printed;
}

/** Any message in the spelling of manifests, with every field, so that scripts need no test for absence. */
export function printMessage(typeName: string, message: object): Fields {
  return printFields(describeMessage(typeName), message as Fields, true);
}

/** Any message as a manifest would write it. */
export function printSection(typeName: string, message: object): Fields {
  return printFields(describeMessage(typeName), message as Fields, false);
}

/** A resource as a manifest that can be read again. A Secret's values are left out. */
export function printResource(entry: Entry): Fields {
  const { kind, resource } = entry;
  const part = (name: keyof typeof resource, keepDefaults: boolean): Fields => {
    const message = describeMessage(kind.typeName).field[name]?.message;
    return message ? printFields(message, resource[name] as Fields, keepDefaults) : {};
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
