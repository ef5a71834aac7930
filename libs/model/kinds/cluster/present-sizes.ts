import { type Cluster, GroupTopology } from "../../../api/index.js";
import { kinds, type Whole } from "../../../api/kinds.js";
import type { AdmissionWorld } from "../../rules/world.js";

/**
 * Gives each group that leaves out `replicas` the size that it has now. Only the server knows that size, so a client
 * leaves the field unset.
 */
export async function keepPresentSizes({ metadata, spec }: Whole<Cluster>, world: AdmissionWorld): Promise<void> {
  if (!world.hasServer) return;
  const stored = (await world.stored(kinds.cluster, metadata.project, metadata.name))?.spec;
  for (const list of ["deployments", "pools"] as const) {
    const sizes = new Map(stored?.workers?.[list].map(({ name, replicas }) => [name, replicas]));
    for (const group of spec.workers?.[list] ?? []) group.replicas ??= sizes.get(group.name) ?? 1;
  }
  if (stored?.controlPlane?.replicas !== undefined) {
    spec.controlPlane ??= GroupTopology.create();
    spec.controlPlane.replicas ??= stored.controlPlane.replicas;
  }
}
