// Copies messages with their possible passwords hidden. The copy follows the descriptors, so it reaches every place
// where a type occurs: a class, its revisions, the groups and machines made from it, and their operations.
import type { DescField, DescMessage } from "@bufbuild/protobuf";
import type { Metadata } from "../index.js";
import { type AnyResource, type Kind, kinds } from "../kinds.js";
import { describeMessage } from "../schema.js";
import { hideInUrls } from "./hide.js";
import { PRIVATE_FIELDS } from "./private-fields.js";

type MessageFields = Readonly<Record<string, unknown>>;

/** Says whether the reader may see everything in a project. */
export type IsTrusted = (project: string) => boolean;

/** Returns the project of a resource, or undefined for a message that is not a resource. */
function projectOf(type: DescMessage, message: MessageFields): string | undefined {
  if (type.field.metadata?.message?.typeName !== "oakum.common.v1.Metadata") return undefined;
  const metadata = message.metadata as Metadata | undefined;
  return type.typeName === kinds.project.typeName ? metadata?.name : metadata?.project;
}

function redactItem(field: DescField, item: unknown, isTrusted: IsTrusted): unknown {
  if (field.message === undefined) return typeof item === "string" ? hideInUrls(item) : item;
  // Times and free-form values are not plain objects with their message's fields.
  if (field.message.typeName.startsWith("google.")) return item;
  return redactMessage(field.message, item as MessageFields, isTrusted);
}

function redactField(field: DescField, value: unknown, message: MessageFields, isTrusted: IsTrusted): unknown {
  const rule = PRIVATE_FIELDS[`${field.parent.typeName}.${field.name}`];
  if (rule) return rule(value, message);
  const redact = (item: unknown): unknown => redactItem(field, item, isTrusted);
  if (field.fieldKind === "list") return (value as unknown[]).map(redact);
  if (field.fieldKind !== "map") return redact(value);
  return Object.fromEntries(Object.entries(value as MessageFields).map(([key, item]) => [key, redact(item)]));
}

/** Returns a redacted copy of a message. Resources of trusted projects are left as they are. */
export function redactMessage<T extends object>(type: DescMessage, given: T, isTrusted: IsTrusted = () => false): T {
  const message = given as MessageFields;
  const project = projectOf(type, message);
  if (project !== undefined && isTrusted(project)) return given;

  const copy = { ...message };
  for (const field of type.fields) {
    const key = field.oneof?.localName ?? field.jsonName;
    if (message[key] === undefined) continue;
    if (field.oneof === undefined) {
      copy[key] = redactField(field, message[key], message, isTrusted);
      continue;
    }
    const { $case, value } = message[key] as Readonly<{ $case: string; value: unknown }>;
    if ($case === field.jsonName) copy[key] = { $case, value: redactField(field, value, message, isTrusted) };
  }
  return copy as T;
}

export function redactResource<T extends AnyResource>(kind: Kind<T>, resource: T): T {
  return redactMessage(describeMessage(kind.typeName), resource);
}
