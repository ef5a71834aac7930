// Says which hosts are planned again when a resource changes. In a large fleet, most changes must wake only a few.

import { deepEqual } from "fast-equals";
import type { ClusterInfrastructure, Host, HostProfile, Machine } from "../../../../libs/api/index.js";
import { hostLoanKind, keyOf, kinds, specChanged, type Whole } from "../../../../libs/api/kinds.js";
import type { Cache } from "../../../../libs/controller/cache.js";
import { byContainerHost } from "../../../../libs/controller/indexes.js";
import { valuesGenerationOf } from "../../../../libs/model/profile/values.js";
import { hardwareIdKeys } from "./duplicates.js";
import type { HostIndexes } from "./host-indexes.js";

function looksAtOtherHosts({ spec }: Whole<HostProfile>): boolean {
  const setsHostname = Boolean(spec.hostname || spec.software?.hostname);
  return setsHostname || Object.values(spec.firewall?.allow ?? {}).some((rule) => rule.fromSelector);
}

/** The next three functions return the parts of a resource, other than its spec, that affect an assignment. */
function assignedPartOfHost(host: Whole<Host> | undefined): unknown {
  return [host?.metadata.labels, host?.status.facts?.addresses];
}

function assignedPartOfMachine(machine: Whole<Machine> | undefined): unknown {
  return [machine?.metadata.labels, machine?.status.firstReadyAt, machine?.status.addresses];
}

function assignedPartOfInfrastructure(infrastructure: Whole<ClusterInfrastructure> | undefined): unknown {
  return [infrastructure?.status.endpoint, infrastructure?.status.ingresses.map(({ revision }) => revision)];
}

export function wakeHostsOnChanges(cache: Cache, indexes: HostIndexes, wake: (hostKey: string) => void): void {
  const { profilesIn, hostsIn, hostsOfCluster, hostsWithId } = indexes;
  function wakeAll(hosts: readonly Whole<Host>[]): void {
    for (const { metadata } of hosts) wake(keyOf(metadata));
  }

  cache.onChange(kinds.host, (host, before, isRemoved) => {
    const { project } = host.metadata;
    if (!isRemoved) wakeAll([host]);
    const keys = hardwareIdKeys(host);
    const earlierKeys = before && !isRemoved ? hardwareIdKeys(before) : [];
    if (!deepEqual(keys, earlierKeys)) wakeAll([...keys, ...earlierKeys].flatMap(hostsWithId));
    const mattersToOthers = isRemoved || !deepEqual(assignedPartOfHost(host), assignedPartOfHost(before));
    if (mattersToOthers && profilesIn(project).some(looksAtOtherHosts)) wakeAll(hostsIn(project));
  });
  cache.onChange(kinds.machine, (machine, before, isRemoved) => {
    const isChanged =
      specChanged(machine, before) || !deepEqual(assignedPartOfMachine(machine), assignedPartOfMachine(before));
    if (isRemoved || isChanged) wake(keyOf(machine.metadata));
    for (const key of byContainerHost(machine)) wake(key);
  });
  cache.onChange(kinds.cluster, (cluster, before) => {
    if (valuesGenerationOf(cluster) !== valuesGenerationOf(before)) wakeAll(hostsOfCluster(keyOf(cluster.metadata)));
  });

  cache.onChange(hostLoanKind, ({ metadata }) => wake(keyOf(metadata)));
  cache.onChange(kinds.disruptionBudget, ({ metadata: { project }, spec }, before) => {
    for (const name of Object.keys({ ...spec.permits, ...before?.spec.permits })) wake(keyOf({ project, name }));
  });

  cache.onChange(kinds.clusterInfrastructure, (infrastructure, before) => {
    const isSame = deepEqual(assignedPartOfInfrastructure(infrastructure), assignedPartOfInfrastructure(before));
    if (specChanged(infrastructure, before) || !isSame) wakeAll(hostsOfCluster(keyOf(infrastructure.metadata)));
  });
  cache.onChange(kinds.clusterMembership, (membership, before) => {
    if (specChanged(membership, before)) wakeAll(hostsOfCluster(keyOf(membership.metadata)));
  });

  cache.onChange(kinds.hostProfile, (profile, before, isRemoved) => {
    if (isRemoved || specChanged(profile, before)) wakeAll(hostsIn(profile.metadata.project));
  });
  cache.onChange(kinds.secret, ({ metadata }) => wakeAll(hostsIn(metadata.project)));
  cache.onChange(kinds.project, ({ metadata }) => wakeAll(hostsIn(metadata.name)));
}
