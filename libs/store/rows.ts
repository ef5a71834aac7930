import { type AnyResource, type Entry, type Kind, storedKinds } from "../api/kinds.js";
import type { NewEvent, Write } from "./writes.js";

/** The revision has a column of its own, because it is not known when the body is encoded. */
export type Row = Readonly<{ kind: string; revision: string; body: Buffer }>;

export function decodeRow<T extends AnyResource>(kind: Kind<T>, row: Omit<Row, "kind">): T {
  const resource = kind.decode(row.body);
  resource.metadata.revision = Number(row.revision);
  return resource;
}

export function decodeEntry(row: Row): Entry {
  const kind = storedKinds.find(({ name }) => name === row.kind);
  if (kind === undefined) throw new Error(`the database holds the unknown kind ${row.kind}; upgrade oakum`);
  return { kind, resource: decodeRow(kind, row) };
}

export function useKey(kind: string, project: string, name: string): string {
  return `${kind}/${project}/${name}`;
}

export function base64Of({ buffer, byteOffset, length }: Uint8Array): string {
  return Buffer.from(buffer, byteOffset, length).toString("base64");
}

export function encodeWrite({ op, kind, resource }: Write): object {
  const { project, name, uid, revision, generation, labels, owner, finalizers, deletingSince } = resource.metadata;
  const identity = { op, kind: kind.name, project, name, uid, revision, generation };
  if (op === "unused") return { ...identity, useKey: useKey(kind.name, project, name) };
  if (op !== "create" && op !== "update") return identity;

  const uses = kind
    .uses(resource)
    .map((target) => useKey(target.kind, target.kind === "Project" ? "" : project || name, target.name));
  if (kind.inProject) uses.push(useKey("Project", "", project));
  return {
    ...identity,
    labels,
    ownerUid: owner?.uid,
    uses: [...new Set(uses)],
    hasFinalizers: finalizers.length > 0,
    deleting: deletingSince !== undefined,
    body: base64Of(kind.encode(resource)),
  };
}

export function encodeEvent({ subject, reason, message, warning = false }: NewEvent, actor: string): object {
  // Messages quote programs' output, and Postgres text holds neither NUL nor half a surrogate pair.
  const text = Buffer.from(message.slice(0, 2_000)).toString().replaceAll("\0", "\uFFFD");
  return { ...subject, reason, message: text, actor, warning };
}
