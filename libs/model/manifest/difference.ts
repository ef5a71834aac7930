import { type AnyResource, type Kind, kinds } from "../../api/kinds.js";
import { redactResource } from "../../api/redaction/redact.js";
import { listSome } from "../../base/text.js";
import { childPath } from "./field.js";
import { printResource } from "./print.js";

/** `change` is what happened at the path, such as `added` or `1 → 3`. */
type FieldChange = Readonly<{ path: string; change: string }>;

const MAX_VALUES_LENGTH = 80;
const MAX_CHANGES_SHOWN = 8;

const isCollection = (value: unknown): value is object => typeof value === "object" && value !== null;

function describeChange(before: unknown, after: unknown): string {
  if (before === undefined) return "added";
  if (after === undefined) return "removed";
  const oldText = JSON.stringify(before);
  const newText = JSON.stringify(after);
  return oldText.length + newText.length > MAX_VALUES_LENGTH ? "changed" : `${oldText} → ${newText}`;
}

function findChanges(before: unknown, after: unknown, path: string): FieldChange[] {
  if (before === after) return [];
  if (!isCollection(before) || !isCollection(after)) return [{ path, change: describeChange(before, after) }];

  const oldItems = new Map(Object.entries(before));
  const newItems = new Map(Object.entries(after));
  const keys = new Set([...oldItems.keys(), ...newItems.keys()]);
  return [...keys].flatMap((key) => {
    const step = Array.isArray(after) ? Number(key) : key;
    return findChanges(oldItems.get(key), newItems.get(key), childPath(path, step));
  });
}

function findDeclaredChanges(kind: Kind, before: AnyResource, after: AnyResource): FieldChange[] {
  const declaredPart = (resource: AnyResource): object => {
    const { labels, annotations } = resource.metadata;
    return { metadata: { labels, annotations }, spec: printResource({ kind, resource }).spec };
  };
  return findChanges(declaredPart(before), declaredPart(after), "");
}

/** Describes in one line the fields that an update changes. It shows no value of a Secret. */
export function describeDifference(kind: Kind, before: AnyResource, after: AnyResource): string {
  // A plan ends up in logs and reviews, so it shows no value that a viewer would not see.
  const redactedChanges = findDeclaredChanges(kind, redactResource(kind, before), redactResource(kind, after));
  const shownByPath = new Map(redactedChanges.map(({ path, change }) => [path, change]));

  const changes = findDeclaredChanges(kind, before, after);
  const phrases = changes.map(({ path }) => `${path} ${shownByPath.get(path) ?? "changed"}`);
  if (kind.name === kinds.secret.name && before.metadata.generation !== after.metadata.generation) {
    phrases.push("spec.data changed");
  }
  return listSome(phrases, MAX_CHANGES_SHOWN);
}
