// During an upgrade, an older release writes resources that a newer one has added fields to. It must keep those fields.
import { type DescField, type DescMessage, equals, fromBinary, toBinary } from "@bufbuild/protobuf";
import { isReflectMessage, type ReflectList, type ReflectMessage, reflect } from "@bufbuild/protobuf/reflect";

/** Finds an item in the earlier form of its list: by its name if it has one, and otherwise by all its known fields. */
function findEarlierItem(item: ReflectMessage, earlier: ReflectList): ReflectMessage | undefined {
  const nameField = item.desc.field.name;
  const candidates = [...earlier].filter((other) => isReflectMessage(other));
  if (nameField && item.get(nameField)) return candidates.find((other) => other.get(nameField) === item.get(nameField));
  return candidates.find((other) => equals(item.desc, item.message, other.message));
}

/** Pairs each message in a field of `to` with its counterpart in `from`, which is undefined if it has none. */
function pairMessages(field: DescField, from: ReflectMessage, to: ReflectMessage): [from: unknown, to: unknown][] {
  if (field.message === undefined || !from.isSet(field) || !to.isSet(field)) return [];
  switch (field.fieldKind) {
    case "map":
      return [...to.get(field)].map(([key, value]) => [from.get(field).get(key), value]);
    case "list": {
      const items = [...to.get(field)].filter((item) => isReflectMessage(item));
      return items.map((item) => [findEarlierItem(item, from.get(field)), item]);
    }
    default:
      return [[from.get(field), to.get(field)]];
  }
}

/** Copies the unknown fields of one message to another, at every depth. Returns how many it has copied. */
function copyUnknownFields(from: unknown, to: unknown): number {
  if (!isReflectMessage(from) || !isReflectMessage(to)) return 0;
  const unknownFields = from.getUnknown() ?? [];
  to.setUnknown(unknownFields);

  let copied = unknownFields.length;
  for (const field of to.fields) {
    for (const [nestedFrom, nestedTo] of pairMessages(field, from, to))
      copied += copyUnknownFields(nestedFrom, nestedTo);
  }
  return copied;
}

/**
 * Returns the new body with those fields of the old one that this release does not know, or undefined if it has none.
 */
export function withUnknownFields(type: DescMessage, old: Uint8Array, body: Uint8Array): Uint8Array | undefined {
  const from = fromBinary(type, old);
  const to = fromBinary(type, body);
  const copied = copyUnknownFields(reflect(type, from), reflect(type, to));
  return copied > 0 ? toBinary(type, to) : undefined;
}
