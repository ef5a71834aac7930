import type { Reference } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { describeChanges } from "../output/changes.js";
import { printNote, warn } from "../output/terminal.js";
import type { SystemApi } from "../sdk/client.js";
import { hasReason } from "../sdk/error.js";

/**
 * Shows what hosts will do once the HostProfiles among these resources are deleted. The server has to plan this,
 * because a profile's selector can match any host.
 */
export async function printEffectOnHosts(system: SystemApi, toDelete: readonly Reference[]): Promise<void> {
  const hostProfiles = toDelete.filter(({ kind }) => kind === kinds.hostProfile.name);
  if (hostProfiles.length === 0) return;

  try {
    const { changes, warnings } = await system.plan({ deletions: { hostProfiles } });
    warn(warnings);
    const lines = changes.length > 0 ? describeChanges(changes) : ["No host has a step to take."];
    printNote(...lines);
  } catch (error) {
    // Every service can delete, but only one can plan, and the client may be connected to another.
    if (!hasReason(error, "WRONG_SERVICE")) throw error;
    warn([`what hosts will do is not shown: ${error.message}`]);
  }
}
