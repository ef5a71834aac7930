import type { Resource } from "../../libs/api/index.js";
import { type Entry, fromResource, type Kind } from "../../libs/api/kinds.js";
import { entryKey } from "../../libs/model/rules/world.js";
import { warn } from "../output/terminal.js";
import type { SystemApi } from "../sdk/client.js";
import type { OakumError } from "../sdk/error.js";
import { type Changes, RESUME_TOKEN_EXPIRED } from "../sdk/watch.js";

/** The watched resources as they stand, and what has changed since the previous view. */
export type WatchedView = Readonly<{ all: ReadonlyMap<string, Entry>; changed: Entry[]; removed: Entry[] }>;
export type FollowQuery = Readonly<{ kinds: readonly Kind[]; project: string; labelSelector?: string }>;

function keyOf({ kind, resource }: Entry): string {
  return entryKey(kind, resource.metadata);
}

function entriesIn(resources: readonly Resource[]): Entry[] {
  return resources.flatMap((resource) => fromResource(resource) ?? []);
}

/** Updates `all` in place. */
function applyChanges(all: Map<string, Entry>, changes: Changes<Resource>): WatchedView {
  const changed = entriesIn(changes.changed);
  let removed = entriesIn(changes.removed);
  if (changes.snapshot) {
    // A resource that a new snapshot lacks was removed while the watch was interrupted.
    const listed = new Set(changed.map(keyOf));
    removed = [...all.values()].filter((entry) => !listed.has(keyOf(entry)));
  }

  for (const entry of removed) all.delete(keyOf(entry));
  for (const entry of changed) all.set(keyOf(entry), entry);
  return { all, changed, removed };
}

/**
 * Yields a view of the resources at the start and after each change, and ends quietly when the signal aborts.
 * It fails if the server cannot be reached at the start. After that it warns once for each outage, and carries on.
 */
export async function* follow(system: SystemApi, query: FollowQuery, signal: AbortSignal): AsyncGenerator<WatchedView> {
  const { project, labelSelector } = query;
  const request = { kinds: query.kinds.map(({ name }) => name), watch: { project, labelSelector } };
  const all = new Map<string, Entry>();
  let state: "connecting" | "connected" | "reconnecting" = "connecting";

  function onRetry(error: OakumError): void {
    const isOutage = error.reason !== RESUME_TOKEN_EXPIRED;
    if (isOutage && state === "connecting") throw error;
    if (isOutage && state === "connected") warn(["lost the connection to oakum; trying again"]);
    state = "reconnecting";
  }

  try {
    for await (const changes of system.watchResources(request, { signal, onRetry })) {
      state = "connected";
      yield applyChanges(all, changes);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}
