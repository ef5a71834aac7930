// Decides what `oakum destroy` deletes and in which order, and what it has to keep.

import type { StorageVolume } from "../../../libs/api/index.js";
import { declaredKinds, type Entry, isKind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { toEntries } from "../../client/resources.js";

export type DestroyPlan = Readonly<{
  /** The declared resources that are deleted. */
  deleted: readonly Entry[];
  /** The volumes that are deleted, because the user asked for that. */
  deletedVolumes: readonly Whole<StorageVolume>[];
  keptVolumes: readonly Whole<StorageVolume>[];
  /** The declared resources that stay, because the kept volumes need them. */
  keptForVolumes: readonly Entry[];
}>;

/** Each kind comes before the kinds that it can refer to. Projects are never deleted. */
const KINDS_IN_DELETION_ORDER = declaredKinds.filter(({ inProject }) => inProject).reverse();

function uses(user: Entry, { kind, resource }: Entry): boolean {
  if (user.resource.metadata.project !== resource.metadata.project) return false;
  return user.kind.uses(user.resource).some((used) => used.kind === kind.name && used.name === resource.metadata.name);
}

/** Kept volumes need their Providers, and those Providers need their Secrets. */
function findNeededBy(volumes: readonly Whole<StorageVolume>[], declared: readonly Entry[]): Entry[] {
  const usedBy = (users: readonly Entry[]): Entry[] =>
    declared.filter((entry) => users.some((user) => uses(user, entry)));
  const providers = usedBy(toEntries(kinds.volume, volumes));
  return [...providers, ...usedBy(providers)];
}

/** `volumes` are the volumes that are related to the declared resources. */
export function planDestroy(
  declared: readonly Entry[],
  volumes: readonly Whole<StorageVolume>[],
  { deleteVolumes }: Readonly<{ deleteVolumes?: boolean }>,
): DestroyPlan {
  if (deleteVolumes) return { deleted: declared, deletedVolumes: volumes, keptVolumes: [], keptForVolumes: [] };

  const keptVolumes = volumes.filter(({ status }) => status.used);
  const keptForVolumes = findNeededBy(keptVolumes, declared);
  const deleted = declared.filter((entry) => !keptForVolumes.includes(entry));
  return { deleted, deletedVolumes: [], keptVolumes, keptForVolumes };
}

function isContainer(entry: Entry): boolean {
  return isKind(entry, kinds.machine) && entry.resource.spec.container !== undefined;
}

/** Splits a plan into batches. Each batch must be gone before the next one is deleted. */
export function deletionBatches({ deleted, deletedVolumes }: DestroyPlan): Entry[][] {
  // Sources come first, because they would recreate what is deleted.
  const batches = [deleted.filter(({ kind }) => kind === kinds.gitSource)];
  // A container can run on a cluster's machine, so it has to go before the cluster.
  batches.push(deleted.filter(isContainer));

  for (const kind of KINDS_IN_DELETION_ORDER) {
    if (kind === kinds.gitSource) continue;
    // Volumes go just before the Providers, when the machines that used them are gone.
    if (kind === kinds.provider) batches.push(toEntries(kinds.volume, deletedVolumes));
    batches.push(deleted.filter((entry) => entry.kind === kind && !isContainer(entry)));
  }
  return batches.filter((batch) => batch.length > 0);
}
