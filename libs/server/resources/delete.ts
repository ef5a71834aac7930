import type { Cluster } from "../../api/index.js";
import { type DeleteResponse, Life, type Reference } from "../../api/index.js";
import type { Whole } from "../../api/kind.js";
import {
  DEFAULT_PROJECT,
  declaredKinds,
  type Entry,
  isKind,
  type Kind,
  kinds,
  publicKinds,
  referenceTo,
} from "../../api/kinds.js";
import { CLUSTER_LABEL } from "../../api/labels.js";
import { listSome } from "../../base/text.js";
import { type ApiError, failedPrecondition } from "../../rpc/errors.js";

import { retryConflicts, type Store } from "../../store/store.js";
import type { Write } from "../../store/writes.js";
import { changesAnything, requestDeletion, requireUnused } from "../../store/writes.js";
import type { Writer } from "./apply.js";
import { requireNotOwned } from "./ownership.js";
import { getResource } from "./reads.js";

function whyClusterStays({ metadata: { name }, spec }: Whole<Cluster>, isRelease: boolean): string | undefined {
  if (spec.deletionProtection) {
    const why = "it has deletionProtection; apply it without that first";
    if (!spec.adopt) return why;
    // Releasing an adopted cluster only undoes the adoption, and destroys nothing.
    if (!isRelease) return `${why}, which lets its hosts be reset, or keep it running with \`oakum release ${name}\``;
  }
  return spec.paused ? `it is paused; run \`oakum resume ${name}\` first` : undefined;
}

/** Explains why a resource may not be deleted, or returns undefined if it may. */
function refusal(entry: Entry, isRelease: boolean): string | undefined {
  const { name, owner } = entry.resource.metadata;
  if (isKind(entry, kinds.cluster)) return whyClusterStays(entry.resource, isRelease);
  if (isKind(entry, kinds.project) && name === DEFAULT_PROJECT) return "it always exists";
  if (isKind(entry, kinds.disruptionBudget) && !owner)
    return "it holds the permits of hosts; it goes with the last of them";
  if (isKind(entry, kinds.host) && !owner && entry.resource.spec.machineLabels.includes(CLUSTER_LABEL))
    return `it is in use by a cluster; run \`oakum machine remove ${name}\` first`;
  if (isKind(entry, kinds.volume) && entry.resource.status.machine !== "") {
    const { machine } = entry.resource.status;
    return `Machine ${machine} has it; \`oakum machine remove ${machine} --delete-volumes\` removes both`;
  }
  // A cluster's machine may be deleted although it is derived, because that is how a user has it replaced.
  if (declaredKinds.includes(entry.kind) || isKind(entry, kinds.machine) || !owner) return undefined;
  return `it is derived from ${owner.kind} ${owner.name}; change or delete that`;
}

async function commitDeletion(store: Store, { kind, resource }: Entry, write: Write, writer: Writer): Promise<void> {
  const isGoneAtOnce = write.op === "remove";
  const event = {
    subject: referenceTo(kind, resource),
    reason: isGoneAtOnce ? "Deleted" : "DeletionRequested",
    message: isGoneAtOnce ? "deleted" : "it goes once what it owns is gone",
  };
  const transaction = {
    writes: [requireUnused(kind, resource), write],
    events: [event],
    actor: writer.actor,
  };
  await (writer.commit?.(transaction) ?? store.commit(transaction));
}

/**
 * Deletes a resource with everything that it owns, and lists those. `statusChange` is stored along with the deletion.
 */
export function deleteResource(
  store: Store,
  kind: Kind,
  target: Reference,
  dryRun: boolean,
  writer: Writer,
  statusChange: object = {},
): Promise<DeleteResponse> {
  const refuse = (reason: string, why: string): ApiError =>
    failedPrecondition(reason, `cannot delete ${kind.name} ${target.name}: ${why}`);

  return retryConflicts(async () => {
    const resource = await getResource(store, kind, target);
    if (target.uid !== "" && target.uid !== resource.metadata.uid) {
      throw refuse("REPLACED", "it has been deleted and made again since; look at the new one first");
    }
    const entry = { kind, resource };
    const why = refusal(entry, "releasing" in statusChange);
    if (why) throw refuse("NOT_DELETABLE", why);
    await requireNotOwned(store, entry, writer.source);
    const users = (await store.users(kind, resource)).map((user) => `${user.kind} ${user.name}`);
    if (users.length > 0) throw refuse("IN_USE", `it is used by ${listSome(users)}; change or delete those first`);

    const dependents = (await store.dependents(resource.metadata.uid)).filter((d) => publicKinds.includes(d.kind));
    const dying = isKind(entry, kinds.machine) && entry.resource.status.life === Life.ALIVE;
    const write = requestDeletion(kind, resource, {
      status: { ...resource.status, ...statusChange, ...(dying && { life: Life.DYING }) },
    });
    if (!dryRun && changesAnything(write)) await commitDeletion(store, entry, write, writer);
    return { deleted: [entry, ...dependents].map((gone) => referenceTo(gone.kind, gone.resource)) };
  });
}
