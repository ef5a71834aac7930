import type { Reference } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { ApiError } from "../../libs/rpc/errors.js";
import { describeChanges } from "../output/changes.js";
import { tell, warn } from "../output/terminal.js";
import type { Api } from "./resources.js";

/** Shows what hosts will do once the profiles among these resources are gone. A selector can reach any host. */
export async function showEffectOnHosts(api: Api, doomed: readonly Reference[]): Promise<void> {
  const hostProfiles = doomed.filter(({ kind }) => kind === kinds.hostProfile.name);
  if (hostProfiles.length === 0) return;
  try {
    const { changes, warnings } = await api.plan({ resources: [], deletions: { hostProfiles } });
    warn(warnings);
    tell(...(changes.length > 0 ? describeChanges(changes) : ["No host has a step to take."]));
  } catch (error) {
    // Each service deletes, but only one of them plans.
    if (!(error instanceof ApiError && error.reason === "WRONG_SERVICE")) throw error;
    warn([`what hosts will do is not shown: ${error.message}`]);
  }
}
