import type { ClusterInfrastructure } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { checkedName } from "../../../libs/server/resources/reads.js";
import { retryConflicts, type Store } from "../../../libs/store/store.js";
import { create, update } from "../../../libs/store/writes.js";

/** Stores a cluster's infrastructure, or changes its spec, as the topology service asks. */
export function ensureInfrastructure(
  store: Store,
  given: ClusterInfrastructure,
  actor: string,
): Promise<ClusterInfrastructure> {
  const kind = kinds.clusterInfrastructure;
  const { metadata, spec } = kind.complete(given);
  return retryConflicts(async () => {
    const stored = await store.get(kind, metadata.project, checkedName("metadata.name", metadata.name));
    const write = stored ? update(kind, stored, { spec }) : create(kind, { metadata, spec });
    if (write.op === "keep") return write.resource;
    const revision = await store.commit({ writes: [write], actor });
    return { ...write.resource, metadata: { ...write.resource.metadata, revision } };
  });
}
