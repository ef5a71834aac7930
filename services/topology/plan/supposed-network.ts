// In a World, the hosts' network follows every change at once. These functions make up the records that say so.

import { READY, withConditions } from "../../../libs/api/conditions.js";
import type { ClusterInfrastructure, ClusterMembership } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { sortedByName } from "../../../libs/base/order.js";
import { effectiveSpec, hasProviderBalancer } from "../../../libs/model/kubernetes/endpoint.js";
import { nodeAddressesOf } from "../../../libs/model/kubernetes/node-address.js";
import { machineUidOf } from "../../../libs/model/machine/records.js";
import type { ClusterSnapshot } from "../cluster/planner/facts/snapshot.js";
import { SUPPOSED } from "./supposed.js";

/** Reports every machine as both serving and withdrawn, so that the planner never waits for a balancer. */
export function supposedInfrastructure(snapshot: ClusterSnapshot): Whole<ClusterInfrastructure> | undefined {
  const { infrastructure, machines } = snapshot;
  if (infrastructure === undefined) return undefined;
  const hasApiBalancer = hasProviderBalancer(infrastructure);
  const isBalanced = hasApiBalancer || infrastructure.spec.ingresses.length > 0;
  const names = isBalanced ? machines.map(({ metadata }) => metadata.name) : [];
  const settled = { serving: names, withdrawn: names };
  const apiBalancer = hasApiBalancer ? { ...settled, conditions: [], members: [] } : undefined;
  return { ...infrastructure, status: { ...infrastructure.status, ...settled, ingresses: [], apiBalancer } };
}

/**
 * Reports that the firewalls have let every machine in, and that the first control-plane machine has the API's address.
 */
export function supposedMembership(snapshot: ClusterSnapshot, now: Date): Whole<ClusterMembership> {
  const infrastructure = effectiveSpec(snapshot.infrastructure);
  const hostByMachineUid = new Map(snapshot.hosts.map((host) => [machineUidOf(host), host]));
  const notedByMachineUid = new Map(snapshot.membership.spec.members.map(({ node }) => [node?.machineUid, node]));
  const members = sortedByName(snapshot.machines).map((machine) => {
    const { name, uid } = machine.metadata;
    const chosen = nodeAddressesOf(machine, hostByMachineUid.get(uid), infrastructure, notedByMachineUid.get(uid));
    // A World makes up the addresses of new machines, and those are outside the cluster's networks.
    const addresses = chosen.length > 0 ? chosen : machine.status.addresses.slice(0, 1);
    return { name, node: { machineUid: uid, addresses } };
  });

  const firstMachines = snapshot.groups.map(({ resource }) => resource.status.firstMachine);
  return kinds.clusterMembership.complete({
    spec: { members },
    status: {
      conditions: withConditions([], { [READY]: SUPPOSED }, now),
      newcomers: members.map(({ node }) => ({ machineUid: node.machineUid, address: node.addresses[0] })),
      apiAddressHolders: members.filter(({ node }) => firstMachines.includes(node.machineUid)).map(({ name }) => name),
    },
  });
}
