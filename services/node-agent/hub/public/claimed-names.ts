import type { LabelSelector } from "../../../../libs/api/index.js";
import { groupKinds, kinds } from "../../../../libs/api/kinds.js";
import { entryOf, HOST_LABEL } from "../../../../libs/api/labels.js";
import { groupClassesOf } from "../../../../libs/api/uses.js";
import { listedHostsOf } from "../../../../libs/model/providers/index.js";
import type { Store } from "../../../../libs/store/store.js";

/**
 * Finds a resource that has something waiting for a host of this name: profiles and Secrets, a way through other hosts'
 * firewalls, or a place in a cluster. A host must not gain any of those just by choosing its own hostname.
 */
export async function findClaimOn(store: Store, project: string, name: string): Promise<string | undefined> {
  const selects = (selector: LabelSelector | undefined): boolean => selector?.matchLabels[HOST_LABEL] === name;

  if (await store.get(kinds.machine, project, name)) return `Machine ${name}`;
  for (const { metadata, spec } of await store.all(kinds.hostProfile, project)) {
    const sources = Object.values(spec.firewall?.allow ?? {}).map(({ fromSelector }) => fromSelector);
    if ([spec.selector, ...sources].some(selects)) return `HostProfile ${metadata.name}`;
  }
  for (const { metadata, spec } of await store.all(kinds.provider, project)) {
    if (entryOf(listedHostsOf(spec), name)) return `Provider ${metadata.name}`;
  }
  for (const { metadata, spec } of await store.all(kinds.clusterClass, project)) {
    if (groupClassesOf(spec).some(({ machine }) => selects(machine?.hostSelector)))
      return `ClusterClass ${metadata.name}`;
  }
  // The groups are checked too, because a class's patches can change their selectors.
  for (const kind of groupKinds) {
    const group = (await store.all(kind, project)).find(({ spec }) => selects(spec.template?.hostSelector));
    if (group) return `${kind.name} ${group.metadata.name}`;
  }
  return undefined;
}
