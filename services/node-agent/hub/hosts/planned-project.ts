import {
  Cluster,
  ClusterInfrastructure,
  type ClusterMembership,
  type Host,
  type Machine,
  type PlanHostsRequest,
  ProjectSpec,
} from "../../../../libs/api/index.js";
import { kinds, type Whole } from "../../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../../libs/api/labels.js";
import { mapByName } from "../../../../libs/base/order.js";
import { loadConditionsFor } from "../../../../libs/model/kinds/host-profile/conditions.js";
import { bind } from "../../../../libs/model/machine/binding.js";
import { ingressProfiles } from "../../../../libs/model/machine/ingress-profiles.js";
import type { Store } from "../../../../libs/store/store.js";
import type { Declarations } from "../assignment/desired-state.js";

export type PlannedProject = Readonly<{
  name: string;
  stored: Declarations;
  planned: Declarations;
  storedHost(name: string): Whole<Host> | undefined;
  membershipOf(host: Whole<Host>): Whole<ClusterMembership> | undefined;
}>;

type NewHost = Readonly<{ host: Whole<Host>; machine: Whole<Machine> }>;

/** Returns a function that finds, among resources named for their clusters, the one of a host's cluster. */
function lookUpByCluster<T extends Whole<Cluster> | Whole<ClusterInfrastructure> | Whole<ClusterMembership>>(
  resources: readonly T[],
): (host: Whole<Host>) => T | undefined {
  const named = mapByName(resources);
  return ({ metadata }) => named.get(metadata.labels[CLUSTER_LABEL] ?? "");
}

function newHostOf(
  { host: given, ...spec }: PlanHostsRequest["newHosts"][number],
  storedHosts: ReadonlyMap<string, Whole<Host>>,
): NewHost {
  const host = kinds.host.complete(given ?? {});
  const { metadata } = host;
  const machine = kinds.machine.complete({
    metadata,
    spec,
    status: { simulated: host.status.facts?.simulated ?? false },
  });

  // If a user has enrolled a host of this name, the new machine borrows that host.
  const enrolled = storedHosts.get(metadata.name);
  if (enrolled === undefined || enrolled.metadata.owner) return { host, machine };
  const borrower = kinds.machine.complete({ metadata, spec: { profiles: host.spec.profiles } });
  return { host: bind(enrolled, borrower, undefined), machine };
}

export type StoredProject = Readonly<{ declarations: Declarations; membershipOf: PlannedProject["membershipOf"] }>;

/** Reads all that bears on a project's hosts from the store, and loads what is needed to evaluate it. */
export async function readStoredProject(project: string, store: Store): Promise<StoredProject> {
  const secrets = mapByName(await store.all(kinds.secret, project));
  const hosts = await store.all(kinds.host, project);
  const machines = mapByName(await store.all(kinds.machine, project));
  const infrastructures = await store.all(kinds.clusterInfrastructure, project);
  const profiles = await store.all(kinds.hostProfile, project);
  await loadConditionsFor(profiles.map(({ spec }) => spec));

  const declarations: Declarations = {
    project: (await store.get(kinds.project, "", project))?.spec,
    clusterOf: lookUpByCluster(await store.all(kinds.cluster, project)),
    infrastructureOf: lookUpByCluster(infrastructures),
    hosts: () => hosts,
    machineOf: ({ metadata }) => machines.get(metadata.name),
    ingressProfiles: infrastructures.flatMap(ingressProfiles),
    profiles,
    sealedSecret: (name) => secrets.get(name)?.spec.sealed,
  };
  return { declarations, membershipOf: lookUpByCluster(await store.all(kinds.clusterMembership, project)) };
}

export async function readPlannedProject(request: PlanHostsRequest, store: Store): Promise<PlannedProject> {
  const { project } = request;
  const { declarations, membershipOf } = await readStoredProject(project, store);
  const stored = { ...declarations, isPlanned: true };
  const hosts = stored.hosts();
  const hostsByName = mapByName(hosts);

  const newHosts = request.newHosts.map((each) => newHostOf(each, hostsByName));
  const newMachines = mapByName(newHosts.map(({ machine }) => machine));
  const leaving = new Set(request.leavingHosts);
  const changed = mapByName(request.changedHosts.map(kinds.host.complete));
  const staying = hosts.filter(({ metadata: { name } }) => !leaving.has(name) && !newMachines.has(name));
  const plannedHosts = [
    ...staying.map((host) => changed.get(host.metadata.name) ?? host),
    ...newHosts.map(({ host }) => host),
  ];
  const plannedInfrastructures = request.infrastructures.map((bytes) =>
    kinds.clusterInfrastructure.complete(ClusterInfrastructure.decode(bytes)),
  );
  const planned: Declarations = {
    isPlanned: true,
    clusterOf: lookUpByCluster(request.clusters.map((bytes) => kinds.cluster.complete(Cluster.decode(bytes)))),
    project: { ...ProjectSpec.decode(request.projectSpec), proxy: request.proxy },
    infrastructureOf: lookUpByCluster(plannedInfrastructures),
    hosts: () => plannedHosts,
    machineOf: (host) => newMachines.get(host.metadata.name) ?? stored.machineOf(host),
    profiles: request.profiles.map(kinds.hostProfile.complete),
    ingressProfiles: request.ingressProfiles.map(kinds.hostProfile.complete),
    sealedSecret: (name) => request.secrets.find((secret) => secret.name === name)?.sealed ?? stored.sealedSecret(name),
  };

  await loadConditionsFor(planned.profiles.map(({ spec }) => spec));

  return {
    name: project,
    stored,
    planned,
    storedHost: (name) => hostsByName.get(name),
    membershipOf,
  };
}
