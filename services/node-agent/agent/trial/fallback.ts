// The state that a host keeps once it has gone back from a change.
import { type Assignment, Firewall, FirewallState } from "../../../../libs/api/index.js";
import { goalOf } from "../drivers/driver.js";
import type { NoteValues } from "../drivers/host/notes.js";

/** Going back to a state with no firewall would keep the new rules, so what the host has now is spelt out. */
export function withRulesInForce(before: Assignment, { firewall: confirmed }: NoteValues): Assignment {
  const { state } = goalOf(before);
  const inForce = Firewall.fromPartial(
    confirmed?.policy ? { allow: confirmed.allow } : { state: FirewallState.ABSENT },
  );
  return { ...before, state: { ...state, firewall: state.firewall ?? inForce } };
}

/** The assignment with the files, services, probes, sysctls and firewall of the earlier one. Packages and users stay. */
export function fallbackOf(assignment: Assignment, before: Assignment): Assignment {
  const { files, services, probes, sysctls } = goalOf(before).state;
  // A state with no firewall has left the rules as they were.
  const firewall = assignment.state?.firewall && before.state?.firewall;
  return {
    ...assignment,
    state: { ...goalOf(assignment).state, files, services, probes, sysctls, firewall },
    // The hub sends only the addresses that the failed state's rules need.
    selectedAddresses: { ...before.selectedAddresses, ...assignment.selectedAddresses },
    clusterAddresses: assignment.clusterAddresses.length > 0 ? assignment.clusterAddresses : before.clusterAddresses,
    permit: "",
    disposable: false,
  };
}

/** Going back needs no permit. It gives none either to the steps of the failed state that had none. */
export function permittedAfterGoingBack(permitted: Assignment, fallback: Assignment): Assignment {
  const { files, services, probes, sysctls, firewall } = goalOf(fallback).state;
  return { ...fallback, state: { ...goalOf(permitted).state, files, services, probes, sysctls, firewall } };
}
