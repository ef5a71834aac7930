import * as api from "./index.js";
import { type AnyResource, defineKind, type Entry, type Kind, type Target, type Whole } from "./kind.js";
import { providerSecretsOf } from "./provider-types.js";
import {
  gitSecretsOf,
  groupClassesOf,
  named,
  projectSecretsOf,
  secretsOf,
  usedByAddons,
  usedByGroup,
  usedByMachine,
} from "./uses.js";

export type { AnyResource, Entry, Kind, Target, Whole };

type ResourceCase = NonNullable<api.Resource["kind"]>["$case"];

export const kinds = {
  project: defineKind("oakum.system.v1.Project", api.Project, ({ spec }) =>
    named(
      "Secret",
      projectSecretsOf(spec).map(({ name }) => name),
    ),
  ),
  secret: defineKind("oakum.system.v1.Secret", api.Secret),
  provider: defineKind("oakum.provisioner.v1.Provider", api.Provider, ({ spec }) =>
    named(
      "Secret",
      providerSecretsOf(spec).map(({ name }) => name),
    ),
  ),
  subnet: defineKind("oakum.provisioner.v1.Subnet", api.Subnet, ({ spec }) =>
    named("Provider", spec.provider ? [spec.provider] : []),
  ),
  volume: {
    ...defineKind("oakum.provisioner.v1.StorageVolume", api.StorageVolume, ({ metadata, spec }) =>
      // A Provider that no longer answers could never go if it had to wait for its deleted volumes.
      named("Provider", metadata.deletingSince ? [] : [spec.provider]),
    ),
    // The message `Volume` is a mount of a control-plane component.
    name: "Volume",
    plural: "Volumes",
  },
  hostProfile: defineKind("oakum.nodeagent.v1.HostProfile", api.HostProfile, ({ spec }) =>
    named(
      "Secret",
      secretsOf(spec).map(({ name }) => name),
    ),
  ),
  clusterClass: defineKind("oakum.topology.v1.ClusterClass", api.ClusterClass, ({ spec }) => [
    ...groupClassesOf(spec).flatMap(({ machine, profiles, bootstrap }) =>
      usedByMachine({ provider: machine?.provider ?? "", profiles, bootstrap, container: undefined }),
    ),
    ...usedByAddons(spec.infrastructure),
  ]),
  clusterClassRevision: defineKind("oakum.topology.v1.ClusterClassRevision", api.ClusterClassRevision),
  cluster: defineKind("oakum.topology.v1.Cluster", api.Cluster, ({ spec }) => named("ClusterClass", [spec.class])),
  machineDeployment: defineKind("oakum.topology.v1.MachineDeployment", api.MachineDeployment, usedByGroup),
  machinePool: defineKind("oakum.topology.v1.MachinePool", api.MachinePool, usedByGroup),
  controlPlane: defineKind("oakum.topology.v1.ControlPlane", api.ControlPlane, usedByGroup),
  hook: defineKind("oakum.topology.v1.Hook", api.Hook, ({ spec }) =>
    named("Secret", spec.token ? [spec.token.name] : []),
  ),
  clusterInfrastructure: defineKind(
    "oakum.provisioner.v1.ClusterInfrastructure",
    api.ClusterInfrastructure,
    ({ spec }) => [...named("Provider", spec.provider ? [spec.provider] : []), ...usedByAddons(spec)],
  ),
  machineSet: defineKind("oakum.topology.v1.MachineSet", api.MachineSet),
  machine: defineKind("oakum.provisioner.v1.Machine", api.Machine, ({ spec, status }) => [
    ...usedByMachine(spec),
    ...named(
      "Subnet",
      status.interfaces.flatMap(({ subnet }) => subnet || []),
    ),
  ]),
  host: defineKind("oakum.nodeagent.v1.Host", api.Host, ({ spec }) => named("HostProfile", spec.profiles)),
  clusterMembership: defineKind("oakum.nodeagent.v1.ClusterMembership", api.ClusterMembership),
  disruptionBudget: defineKind("oakum.nodeagent.v1.DisruptionBudget", api.DisruptionBudget),
  gitSource: defineKind("oakum.topology.v1.GitSource", api.GitSource, (source) =>
    named(
      "Secret",
      gitSecretsOf(source).map(({ name }) => name),
    ),
  ),
  rollout: defineKind("oakum.topology.v1.Rollout", api.Rollout),
  operation: defineKind("oakum.nodeagent.v1.Operation", api.Operation),
} as const satisfies Record<ResourceCase, Kind>;

/** Stored like the others, but never returned by the API. */
export const joinTokenKind = defineKind("oakum.nodeagent.v1.JoinToken", api.JoinToken);
export const instanceClaimKind = defineKind("oakum.provisioner.v1.InstanceClaim", api.InstanceClaim);
export const hostLoanKind = defineKind("oakum.provisioner.v1.HostLoan", api.HostLoan);
export const installationKind = defineKind("oakum.system.v1.Installation", api.Installation);
/** It has methods of its own. */
export const identityKind = defineKind("oakum.system.v1.Identity", api.Identity, ({ spec }) =>
  named("Project", Object.keys(spec.roles)),
);

export const publicKinds: readonly Kind[] = Object.values(kinds);
export const storedKinds: readonly Kind[] = [
  ...publicKinds,
  joinTokenKind,
  instanceClaimKind,
  hostLoanKind,
  installationKind,
  identityKind,
];
/** The kinds that events are about. */
export const eventKinds: readonly Kind[] = [...publicKinds, joinTokenKind, installationKind, identityKind];

/** The kinds that manifests declare, each after those it can refer to. Oakum derives the rest. */
export const declaredKinds: readonly Kind[] = [
  kinds.project,
  kinds.secret,
  kinds.provider,
  kinds.subnet,
  kinds.hostProfile,
  kinds.machine,
  kinds.hook,
  kinds.clusterClass,
  kinds.cluster,
  kinds.rollout,
  kinds.gitSource,
];

export const DEFAULT_PROJECT = "default";

/** Keeps a Cluster until its machines are gone. */
export const CLUSTER_FINALIZER = "oakum/machines";

/** Keeps a Machine's instance until topology has taken it out of its cluster. */
export const MEMBER_FINALIZER = "oakum/member";

/** Keeps a Machine until its instance is gone. */
export const INSTANCE_FINALIZER = "oakum/instance";

/** Keeps a Volume until its disk is gone. */
export const VOLUME_FINALIZER = "oakum/disk";

/** The three share their spec and status. */
export type Group = Whole<api.MachineDeployment> & AnyResource;
export const groupKinds: readonly Kind<Group>[] = [kinds.controlPlane, kinds.machineDeployment, kinds.machinePool];

/** Accepts the singular or the plural, in any case. */
export function findKind(word: string, among = publicKinds): Kind | undefined {
  const wanted = word.toLowerCase();
  return among.find((kind) => kind.name.toLowerCase() === wanted || kind.plural.toLowerCase() === wanted);
}

export function projectFor(kind: Kind, given: string): string {
  return kind.inProject ? given || DEFAULT_PROJECT : "";
}

export function isKind<T extends AnyResource>(entry: Entry, kind: Kind<T>): entry is Entry<T> {
  return entry.kind.name === kind.name;
}

export function referenceTo(kind: Kind, { metadata }: AnyResource): api.Reference {
  return { kind: kind.name, project: metadata.project, name: metadata.name, uid: metadata.uid };
}

export function specChanged({ metadata }: AnyResource, before: AnyResource | undefined): boolean {
  return metadata.uid !== before?.metadata.uid || metadata.generation !== before.metadata.generation;
}

/** Identifies a resource among those of its kind. */
export function keyOf({ project, name }: Readonly<{ project: string; name: string }>): string {
  return `${project}/${name}`;
}

export function classRevisionName(className: string, revision: number | string): string {
  return `${className}.${revision}`;
}

export function toResource({ kind, resource }: Entry): api.Resource {
  const $case = `${kind.name.charAt(0).toLowerCase()}${kind.name.slice(1)}`;
  return { kind: { $case, value: resource } } as api.Resource;
}

export function fromResource({ kind: wrapped }: api.Resource): Entry | undefined {
  if (wrapped === undefined) return undefined;
  const kind: Kind = kinds[wrapped.$case];
  return { kind, resource: kind.complete(wrapped.value) };
}
