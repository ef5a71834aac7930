// The look-ups that the controllers of hosts and of peers share.
import type { Host, HostProfile, Machine } from "../../../../libs/api/index.js";
import { hostLoanKind, keyOf, kinds, type Whole } from "../../../../libs/api/kinds.js";
import type { Cache } from "../../../../libs/controller/cache.js";
import { byCluster, byContainerHost, byProject } from "../../../../libs/controller/indexes.js";
import { machineBehind } from "../../../../libs/model/machine/binding.js";
import type { PublishedFleet } from "../assignment/peers.js";
import { hardwareIdKeys } from "./duplicates.js";

export type HostIndexes = Readonly<{
  profilesIn(project: string): Whole<HostProfile>[];
  hostsIn(project: string): Whole<Host>[];
  hostsOfCluster(clusterKey: string): Whole<Host>[];
  hostsWithId(idKey: string): Whole<Host>[];
  containersOn(hostKey: string): Whole<Machine>[];
  machineOf(host: Whole<Host>): Whole<Machine> | undefined;
  /**
   * The fleet from which peers are chosen, by project, which the peer controller keeps. If they were chosen from the
   * present one, each new machine that became Ready would change the state of its followers, and make them start over.
   */
  publishedFleets: Map<string, PublishedFleet>;
}>;

export function hostIndexes(cache: Cache): HostIndexes {
  return {
    profilesIn: cache.index(kinds.hostProfile, byProject),
    hostsIn: cache.index(kinds.host, byProject),
    hostsOfCluster: cache.index(kinds.host, byCluster),
    hostsWithId: cache.index(kinds.host, hardwareIdKeys),
    containersOn: cache.index(kinds.machine, byContainerHost),
    machineOf(host) {
      const key = keyOf(host.metadata);
      return machineBehind(host, cache.get(kinds.machine, key), cache.get(hostLoanKind, key));
    },
    publishedFleets: new Map(),
  };
}
