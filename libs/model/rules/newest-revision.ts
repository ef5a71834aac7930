import { deepEqual } from "fast-equals";
import type { ClusterClass } from "../../api/index.js";
import { kinds, type Whole } from "../../api/kinds.js";
import type { AdmissionWorld } from "./world.js";

/** Returns the number that the class's newest revision will have after the apply. */
export async function newestRevision(world: AdmissionWorld, { metadata, spec }: Whole<ClusterClass>): Promise<number> {
  const stored = await world.stored(kinds.clusterClass, metadata.project, metadata.name);
  if (stored === undefined) return 1;
  return stored.metadata.generation + (deepEqual(stored.spec, spec) ? 0 : 1);
}
