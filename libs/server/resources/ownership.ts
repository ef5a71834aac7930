// Keeps users and other sources from changing the resources that a GitSource declares.
import { deepEqual } from "fast-equals";
import type { GitSource, Reference } from "../../api/index.js";
import { type AnyResource, type Entry, kinds, type Whole } from "../../api/kinds.js";
import { failedPrecondition } from "../../rpc/errors.js";
import type { Store } from "../../store/store.js";

/** Finds the GitSource that still declares a resource, whether or not that source is paused. */
export async function sourceOf(store: Store, { metadata }: AnyResource): Promise<Whole<GitSource> | undefined> {
  const source = metadata.source && (await store.get(kinds.gitSource, metadata.source.project, metadata.source.name));
  if (source === undefined || source.metadata.uid !== metadata.source?.uid) return undefined;
  return source.status.leftovers.some(({ resource }) => resource?.uid === metadata.uid) ? undefined : source;
}

/** Whether an edit changes nothing but `spec.paused`. */
export function onlyPauses(before: AnyResource, after: AnyResource): boolean {
  const declared = ({ metadata: { labels, annotations }, spec }: AnyResource): unknown => [
    labels,
    annotations,
    { ...spec, paused: undefined },
  ];
  return deepEqual(declared(before), declared(after));
}

/**
 * Throws if a resource belongs to another GitSource than `writer`. A paused source lets users write, but never another
 * source.
 */
export async function requireNotOwned(
  store: Store,
  { kind, resource }: Entry,
  writer: Reference | undefined,
): Promise<void> {
  if (writer && resource.metadata.source?.uid === writer.uid) return;
  const source = await sourceOf(store, resource);
  if (source === undefined || (source.spec.paused && !writer)) return;
  const { name } = source.metadata;
  const remedy = writer ? "remove it there first" : `change it there, or run \`oakum git pause ${name}\` first`;
  const message = `${kind.name} ${resource.metadata.name} comes from GitSource ${name} (${source.spec.desired} on ${source.spec.branch} of ${source.spec.url}); ${remedy}`;
  throw failedPrecondition("OWNED_BY_GIT", message);
}
