import { type AnyResource, type Entry, type Kind, storedKinds } from "../api/kinds.js";
import type { NewEvent, Write } from "./writes.js";

/** A stored resource. The revision has a column of its own, because it is not yet known when the body is encoded. */
export type Row = Readonly<{ kind: string; revision: string; body: Buffer }>;

const MAX_EVENT_MESSAGE_LENGTH = 2_000;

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

/** Returns the text by which a resource is named in the `uses` column of those that use it. */
export function useKey(kind: string, project: string, name: string): string {
  return `${kind}/${project}/${name}`;
}

export function base64Of({ buffer, byteOffset, length }: Uint8Array): string {
  return Buffer.from(buffer, byteOffset, length).toString("base64");
}

/** Returns the keys of all that a resource uses. Every resource of a project uses that Project. */
function useKeysOf(kind: Kind, resource: AnyResource): string[] {
  // What a Project itself uses is inside that project.
  const project = resource.metadata.project || resource.metadata.name;
  const keys = kind
    .uses(resource)
    .map((target) => useKey(target.kind, target.kind === "Project" ? "" : project, target.name));
  if (kind.inProject) keys.push(useKey("Project", "", resource.metadata.project));
  return [...new Set(keys)];
}

/** Returns a write in the form that `oakum.commit_one` reads. */
export function encodeWrite({ op, kind, resource }: Write): object {
  const { project, name, uid, revision, generation, labels, owner, finalizers, deletingSince } = resource.metadata;
  const identity = { op, kind: kind.name, project, name, uid, revision, generation };
  if (op === "unused") return { ...identity, useKey: useKey(kind.name, project, name) };
  if (op !== "create" && op !== "update") return identity;

  return {
    ...identity,
    labels,
    ownerUid: owner?.uid,
    uses: useKeysOf(kind, resource),
    hasFinalizers: finalizers.length > 0,
    deleting: deletingSince !== undefined,
    body: base64Of(kind.encode(resource)),
  };
}

/** Returns an event in the form that `oakum.commit_one` reads. */
export function encodeEvent({ subject, reason, message, warning = false }: NewEvent, actor: string): object {
  // Messages quote programs' output, and Postgres text holds neither NUL nor half a surrogate pair.
  const text = Buffer.from(message.slice(0, MAX_EVENT_MESSAGE_LENGTH)).toString().replaceAll("\0", "\uFFFD");
  return { ...subject, reason, message: text, actor, warning };
}
