import { type DescMessage, equals, fromBinary, toBinary } from "@bufbuild/protobuf";
import { isReflectMessage, type ReflectList, type ReflectMessage, reflect } from "@bufbuild/protobuf/reflect";

/** An item of a list is the same one if it has the same name, or else if all that is known of it is equal. */
function earlierItem(item: ReflectMessage, earlier: ReflectList): unknown {
  const name = item.desc.field.name;
  return [...earlier]
    .filter((other) => isReflectMessage(other))
    .find((other) =>
      name && item.get(name) ? other.get(name) === item.get(name) : equals(item.desc, item.message, other.message),
    );
}

/** Returns whether there were any. */
function copyUnknown(from: unknown, to: unknown): boolean {
  if (!isReflectMessage(from) || !isReflectMessage(to)) return false;
  const own = from.getUnknown() ?? [];
  to.setUnknown(own);
  const nested = to.fields.flatMap((field): boolean[] => {
    if (field.message === undefined || !from.isSet(field) || !to.isSet(field)) return [];
    if (field.fieldKind === "map")
      return [...to.get(field)].map(([key, value]) => copyUnknown(from.get(field).get(key), value));
    if (field.fieldKind !== "list") return [copyUnknown(from.get(field), to.get(field))];
    return [...to.get(field)].map(
      (item) => isReflectMessage(item) && copyUnknown(earlierItem(item, from.get(field)), item),
    );
  });
  return own.length > 0 || nested.includes(true);
}

/** The new body with the fields of the old one that this release does not know. Undefined if there are none. */
export function withUnknownFields(type: DescMessage, old: Uint8Array, body: Uint8Array): Uint8Array | undefined {
  const from = fromBinary(type, old);
  const to = fromBinary(type, body);
  return copyUnknown(reflect(type, from), reflect(type, to)) ? toBinary(type, to) : undefined;
}
