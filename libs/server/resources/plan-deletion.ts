import type { Reference } from "../../api/index.js";
import { kinds } from "../../api/kinds.js";
import type { Rights } from "../../rpc/access.js";
import { invalidArgument } from "../../rpc/errors.js";
import type { Store } from "../../store/store.js";
import { requestDeletion, type Write } from "../../store/writes.js";
import { getResource } from "./reads.js";
import { requireMayChange } from "./write-rights.js";

/** Returns the writes that would delete some profiles, so that a plan can show what hosts would then do. */
export async function proposeDeletions(store: Store, profiles: readonly Reference[], rights: Rights): Promise<Write[]> {
  const writes: Write[] = [];
  for (const [index, reference] of profiles.entries()) {
    if (reference.kind !== kinds.hostProfile.name) {
      throw invalidArgument(`deletions.host_profiles[${index}].kind`, "must be HostProfile");
    }
    requireMayChange(rights, kinds.hostProfile, reference, "deleting");
    writes.push(requestDeletion(kinds.hostProfile, await getResource(store, kinds.hostProfile, reference)));
  }
  return writes;
}
