// The state that a host keeps after it has rolled back a change.
import { type Assignment, Firewall, FirewallState, type HostProfileSpec } from "../../../../libs/api/index.js";
import { goalOf } from "../drivers/driver.js";
import type { NoteValues } from "../drivers/host/notes.js";
import { HOST_AREA_NAMES, HOST_AREAS } from "../system/areas.js";

/** Returns those areas of a state that a rollback reverts. The others, such as packages and users, stay as they are. */
function revertedAreasOf(assignment: Assignment): Partial<HostProfileSpec> {
  const { state } = goalOf(assignment);
  const areas = HOST_AREA_NAMES.filter((area) => HOST_AREAS[area].onFailedTrial === "revert");
  return Object.fromEntries(areas.map((area) => [area, state[area]]));
}

/**
 * Rolling back to a state with no firewall would keep the new rules, so this declares the rules that are loaded now.
 */
export function withRulesInForce(before: Assignment, { firewall: confirmed }: NoteValues): Assignment {
  const { state } = goalOf(before);
  const loaded = Firewall.fromPartial(confirmed?.policy ? { allow: confirmed.allow } : { state: FirewallState.ABSENT });
  return { ...before, state: { ...state, firewall: state.firewall ?? loaded } };
}

/** Returns the failed assignment with its revertible areas taken from the one before it. */
export function fallbackOf(failed: Assignment, before: Assignment): Assignment {
  // A state that declares no firewall has left the rules alone, so there is nothing to revert.
  const firewall = failed.state?.firewall && before.state?.firewall;
  return {
    ...failed,
    state: { ...goalOf(failed).state, ...revertedAreasOf(before), firewall },
    // The hub sends only the addresses that the failed state's rules need.
    selectedAddresses: { ...before.selectedAddresses, ...failed.selectedAddresses },
    clusterAddresses: failed.clusterAddresses.length > 0 ? failed.clusterAddresses : before.clusterAddresses,
    permit: "",
    disposable: false,
  };
}

/**
 * Returns what counts as permitted after a rollback. The reverted areas do, because a rollback needs no permit. The
 * other areas of the failed state are not permitted by it.
 */
export function permittedAfterRollback(permitted: Assignment, fallback: Assignment): Assignment {
  return { ...fallback, state: { ...goalOf(permitted).state, ...revertedAreasOf(fallback) } };
}
