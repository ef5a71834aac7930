import type { GitSource } from "../../../libs/api/index.js";
import { declaredKinds, type Entry, isKind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { compareText } from "../../../libs/base/order.js";
import { isAdminOnly } from "../../../libs/model/kinds/table.js";
import { entryKey } from "../../../libs/model/rules/world.js";
import type { Store } from "../../../libs/store/store.js";

/**
 * Lists the resources that a source owns. Each kind comes after the kinds that it can refer to, and is sorted by name.
 */
export async function ownedBy(store: Store, { metadata }: Whole<GitSource>): Promise<Entry[]> {
  const { entries } = await store.snapshot(declaredKinds, metadata.project);
  const rank = ({ kind }: Entry): number => declaredKinds.indexOf(kind);
  return entries
    .filter(({ resource }) => resource.metadata.source?.uid === metadata.uid)
    .sort((a, b) => rank(a) - rank(b) || compareText(a.resource.metadata.name, b.resource.metadata.name));
}

/** Returns the owned resources that git no longer declares, in the order in which they can be deleted. */
export function leftoversAmong(owned: readonly Entry[], declared: readonly Entry[]): Entry[] {
  const keyOf = ({ kind, resource }: Entry): string => entryKey(kind, resource.metadata);
  const wanted = new Set(declared.map(keyOf));
  return owned.filter((entry) => !wanted.has(keyOf(entry))).reverse();
}

/** Explains why a leftover is not pruned, or returns undefined if it is to be deleted. */
export function whyKept(entry: Entry, { spec }: Whole<GitSource>): string | undefined {
  if (isKind(entry, kinds.project)) return "a source never deletes its own project";
  if (!spec.prune) return "the source does not prune; delete it yourself, or set prune";
  if (isAdminOnly(entry.kind) && !spec.installationAdmin)
    return "the source does not have installationAdmin; delete it yourself";
  if (isKind(entry, kinds.cluster) && !entry.resource.spec.allowPrune)
    return "it does not have allowPrune; delete it yourself";
  return undefined;
}
