import { type AnyResource, type Kind, kinds } from "../../api/kinds.js";
import { redactResource } from "../../api/redaction/redact.js";
import { listSome } from "../../base/text.js";
import { childPath } from "./field.js";
import { printResource } from "./print.js";

type Difference = Readonly<{ path: string; what: string }>;

const isBranch = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

function differences(before: unknown, after: unknown, path: string): Difference[] {
  if (isBranch(before) && isBranch(after)) {
    const was = new Map(Object.entries(before));
    const is = new Map(Object.entries(after));
    return [...new Set([...was.keys(), ...is.keys()])].flatMap((key) =>
      differences(was.get(key), is.get(key), childPath(path, Array.isArray(after) ? Number(key) : key)),
    );
  }
  if (before === after) return [];
  if (before === undefined || after === undefined) return [{ path, what: before === undefined ? "added" : "removed" }];
  const was = JSON.stringify(before);
  const is = JSON.stringify(after);
  return [{ path, what: was.length + is.length > 80 ? "changed" : `${was} → ${is}` }];
}

/** The fields that an update changes, in one line. It shows no value of a Secret. */
export function describeDifference(kind: Kind, before: AnyResource, after: AnyResource): string {
  const declared = (resource: AnyResource): object => {
    const { labels, annotations } = resource.metadata;
    return { metadata: { labels, annotations }, spec: printResource({ kind, resource }).spec };
  };
  const newValues = kind.name === kinds.secret.name && before.metadata.generation !== after.metadata.generation;
  // A plan ends up in logs and reviews, so it shows no value that a viewer would not see.
  const redacted = differences(declared(redactResource(kind, before)), declared(redactResource(kind, after)), "");
  const shown = new Map(redacted.map(({ path, what }) => [path, what]));
  const lines = differences(declared(before), declared(after), "").map(
    ({ path }) => `${path} ${shown.get(path) ?? "changed"}`,
  );
  return listSome([...lines, ...(newValues ? ["spec.data changed"] : [])], 8);
}
