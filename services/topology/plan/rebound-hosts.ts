import { deepEqual } from "fast-equals";
import type { Host } from "../../../libs/api/index.js";
import { type Entry, hostLoanKind, isKind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { bind } from "../../../libs/model/machine/binding.js";
import { machineUidOf } from "../../../libs/model/machine/records.js";
import type { World } from "./world.js";

/**
 * Finds the hosts whose machines have other profiles or labels after a dry run, and returns them as the hub would
 * update them.
 */
export function reboundHosts(stored: readonly Entry[], world: World): Whole<Host>[] {
  return stored.flatMap((entry) => {
    if (!isKind(entry, kinds.host)) return [];
    const host = entry.resource;
    const machine = world.table(kinds.machine).get(host.metadata.name);
    if (machine === undefined || machine.metadata.uid !== machineUidOf(host)) return [];
    const loan = hostLoanKind.complete({ spec: { machineUid: machine.metadata.uid } });
    const bound = bind(host, machine, loan);
    return deepEqual(bound, host) ? [] : [bound];
  });
}
