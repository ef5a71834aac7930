// Checks the limits on a resource as it is sent and stored.
import type { DescField, DescMessage } from "@bufbuild/protobuf";
import type { Entry } from "../../api/kinds.js";
import { describeMessage, VALUE } from "../../api/schema.js";
import type { Field } from "../manifest/field.js";
import {
  APPLY_TOO_LARGE,
  MAX_APPLY_BYTES,
  MAX_MESSAGE_DEPTH,
  MAX_RESOURCE_BYTES,
  RESOURCE_TOO_LARGE,
} from "../manifest/limits.js";

type Path = (string | number)[];

/** Free-form data travels as a Value, with two messages for each level of lists and three for each level of maps. */
function depthOfValue(value: unknown): number {
  if (typeof value !== "object" || value === null) return 1;
  const deepest = Object.values(value).reduce<number>((max, item) => Math.max(max, depthOfValue(item)), 0);
  return deepest + (Array.isArray(value) ? 2 : 3);
}

/** Lists the items of a field, each with the path that leads to it. */
function itemsOf(field: DescField, value: unknown): [Path, unknown][] {
  const name = field.jsonName;
  if (field.fieldKind === "list") return (value as unknown[]).map((item, index) => [[name, index], item]);
  if (field.fieldKind === "map") return Object.entries(value as object).map(([key, item]) => [[name, key], item]);
  return [[[name], value]];
}

/** Returns the path of the first part that needs more than `room` levels of messages. */
function findTooDeep(type: DescMessage, message: unknown, room: number): Path | undefined {
  if (type.typeName === VALUE) return depthOfValue(message) > room ? [] : undefined;
  if (room < 1) return [];
  for (const field of type.fields) {
    const value = (message as Record<string, unknown>)[field.jsonName];
    if (field.message === undefined || value === undefined) continue;
    // Each entry of a map is a message of its own.
    const roomInside = room - (field.fieldKind === "map" ? 2 : 1);
    for (const [path, item] of itemsOf(field, value)) {
      const found = findTooDeep(field.message, item, roomInside);
      if (found) return [...path, ...found];
    }
  }
  return undefined;
}

/** Reports a message that nests too deeply. `levelsAbove` is how deep the message itself lies in a resource. */
export function checkDepth(typeName: string, message: object, field: Field, levelsAbove = 0): void {
  const path = findTooDeep(describeMessage(typeName), message, MAX_MESSAGE_DEPTH - levelsAbove);
  if (path) field.at(...path).report("is nested too deeply to be sent or stored; flatten it to 25 levels or fewer");
}

/** Reports each resource that is too deep or too large, and the one with which the apply becomes too large. */
export function checkSizes(entries: readonly Entry[], rootOf: (index: number) => Field): void {
  let total = 0;
  for (const [index, { kind, resource }] of entries.entries()) {
    checkDepth(kind.typeName, resource, rootOf(index));
    const bytes = kind.encode(resource).length;
    if (bytes > MAX_RESOURCE_BYTES) rootOf(index).report(RESOURCE_TOO_LARGE);
    if (total <= MAX_APPLY_BYTES && total + bytes > MAX_APPLY_BYTES) rootOf(index).report(APPLY_TOO_LARGE);
    total += bytes;
  }
}
