import { randomUUID } from "node:crypto";
import { deepEqual } from "fast-equals";
import type { Reference } from "../api/index.js";
import type { AnyResource, Entry, Kind } from "../api/kinds.js";

/**
 * One part of a transaction. `resource` is what will be stored, except for its revision, which is
 * still the one that was read: the transaction fails if the stored uid or revision differs.
 */
export type Write<T extends AnyResource = AnyResource> = Entry<T> &
  Readonly<{ op: "create" | "update" | "keep" | "remove" | "rely" | "unused" }>;

export type NewEvent = Readonly<{ subject: Reference; reason: string; message: string; warning?: boolean }>;

/** Something has changed since it was read. The caller should read it again and decide afresh. */
export class ConflictError extends Error {}

/** The transaction was made under a lease that this process no longer holds. */
export class LeaseLostError extends Error {}

/**
 * Returns a write that creates a resource. It fails if the name is taken, or if the owner is gone or being deleted. A
 * pure planner passes its own `origin`.
 */
export function create<T extends AnyResource>(
  kind: Kind<T>,
  draft: object,
  origin: Readonly<{ uid: string; createdAt: Date }> = { uid: randomUUID(), createdAt: new Date() },
): Write<T> {
  const resource = kind.complete(draft);
  Object.assign(resource.metadata, origin, { revision: 0, generation: 1, deletingSince: undefined });
  return { op: "create", kind, resource };
}

/**
 * Returns a write that changes a resource as it was `seen`. If nothing changes, the write makes no revision. If it
 * lifts the last finalizer of a resource that is being deleted, it removes the resource.
 */
export function update<T extends AnyResource>(kind: Kind<T>, seen: T, change: Partial<T>): Write<T> {
  const resource = kind.complete({ ...seen, ...change });
  const { name, project, uid, revision, createdAt, owner, generation } = seen.metadata;
  Object.assign(resource.metadata, {
    name,
    project,
    uid,
    revision,
    createdAt,
    owner,
    generation: deepEqual(resource.spec, seen.spec) ? generation : generation + 1,
    deletingSince: seen.metadata.deletingSince ?? resource.metadata.deletingSince,
  });
  if (resource.metadata.deletingSince && resource.metadata.finalizers.length === 0) {
    return { op: "remove", kind, resource };
  }
  return { op: deepEqual(resource, seen) ? "keep" : "update", kind, resource };
}

export function updateStatus<T extends AnyResource>(kind: Kind<T>, seen: T, change: Partial<T["status"]>): Write<T> {
  return update(kind, seen, { status: { ...seen.status, ...change } } as Partial<T>);
}

/**
 * Returns a write that marks a resource as being deleted. If the resource has no finalizers, the write removes it,
 * along with everything that it owns.
 */
export function requestDeletion<T extends AnyResource>(
  kind: Kind<T>,
  seen: T,
  change: Partial<T> = {},
  now = new Date(),
): Write<T> {
  return update(kind, seen, { ...change, metadata: { ...seen.metadata, deletingSince: now } });
}

export function liftFinalizer<T extends AnyResource>(kind: Kind<T>, seen: T, finalizer: string): Write<T> {
  const finalizers = seen.metadata.finalizers.filter((name) => name !== finalizer);
  return update(kind, seen, { metadata: { ...seen.metadata, finalizers } } as Partial<T>);
}

/** Returns a guard, which fails the transaction if the resource's spec has changed, or it is gone or being deleted. */
export function relyOn<T extends AnyResource>(kind: Kind<T>, resource: T): Write<T> {
  return { op: "rely", kind, resource };
}

/** Returns a guard, which fails the transaction if any resource uses this one. */
export function requireUnused<T extends AnyResource>(kind: Kind<T>, resource: T): Write<T> {
  return { op: "unused", kind, resource };
}

/** Returns false for a guard, and for an update that changes nothing. */
export function changesAnything({ op }: Write): boolean {
  return op === "create" || op === "update" || op === "remove";
}
