// Every kind of resource, and the functions that handle resources of any kind.
import * as api from "./index.js";
import { type AnyResource, defineKind, type Entry, type Kind, type Whole } from "./kind.js";
import { profileSecretsOf } from "./profile-areas.js";
import { providerSecretsOf } from "./provider-types.js";
import {
  gitSecretsOf,
  named,
  projectSecretsOf,
  providerIfSet,
  subnetsOf,
  usedByAddons,
  usedByClass,
  usedByGroup,
  usedByMachine,
} from "./uses.js";

export type { AnyResource, Entry, Kind, Whole };

/** The name of a kind's field in the message `Resource`, such as `hostProfile`. */
export type KindKey = NonNullable<api.Resource["kind"]>["$case"];

const NO_REFERENCES = {};

/**
 * The kinds that manifests declare. Each comes after those that it can refer to, so that they can be deleted in
 * reverse order. The rules of each are in libs/model/kinds.
 */
const DECLARED = {
  project: defineKind("oakum.system.v1.Project", api.Project, { secretKeys: ({ spec }) => projectSecretsOf(spec) }),
  secret: defineKind("oakum.system.v1.Secret", api.Secret, NO_REFERENCES),
  provider: defineKind("oakum.provisioner.v1.Provider", api.Provider, {
    secretKeys: ({ spec }) => providerSecretsOf(spec),
  }),
  subnet: defineKind("oakum.provisioner.v1.Subnet", api.Subnet, { uses: ({ spec }) => providerIfSet(spec.provider) }),
  hostProfile: defineKind("oakum.nodeagent.v1.HostProfile", api.HostProfile, {
    secretKeys: ({ spec }) => profileSecretsOf(spec),
  }),
  machine: defineKind("oakum.provisioner.v1.Machine", api.Machine, {
    uses: ({ spec, status }) => [...usedByMachine(spec), ...subnetsOf(status)],
  }),
  hook: defineKind("oakum.topology.v1.Hook", api.Hook, { secretKeys: ({ spec }) => (spec.token ? [spec.token] : []) }),
  clusterClass: defineKind("oakum.topology.v1.ClusterClass", api.ClusterClass, { uses: usedByClass }),
  cluster: defineKind("oakum.topology.v1.Cluster", api.Cluster, {
    uses: ({ spec }) => named("ClusterClass", [spec.class]),
  }),
  rollout: defineKind("oakum.topology.v1.Rollout", api.Rollout, NO_REFERENCES),
  gitSource: defineKind("oakum.topology.v1.GitSource", api.GitSource, { secretKeys: gitSecretsOf }),
} as const;

/** The kinds that oakum makes itself. */
const DERIVED = {
  volume: {
    ...defineKind("oakum.provisioner.v1.StorageVolume", api.StorageVolume, {
      // A Provider that no longer answers could never be deleted if it had to wait for its deleted volumes.
      uses: ({ metadata, spec }) => named("Provider", metadata.deletingSince ? [] : [spec.provider]),
    }),
    // The message has another name because `Volume` is already a mount of a control-plane component.
    name: "Volume",
    plural: "Volumes",
  },
  clusterClassRevision: defineKind("oakum.topology.v1.ClusterClassRevision", api.ClusterClassRevision, NO_REFERENCES),
  machineDeployment: defineKind("oakum.topology.v1.MachineDeployment", api.MachineDeployment, { uses: usedByGroup }),
  machinePool: defineKind("oakum.topology.v1.MachinePool", api.MachinePool, { uses: usedByGroup }),
  controlPlane: defineKind("oakum.topology.v1.ControlPlane", api.ControlPlane, { uses: usedByGroup }),
  clusterInfrastructure: defineKind("oakum.provisioner.v1.ClusterInfrastructure", api.ClusterInfrastructure, {
    uses: ({ spec }) => [...providerIfSet(spec.provider), ...usedByAddons(spec)],
  }),
  machineSet: defineKind("oakum.topology.v1.MachineSet", api.MachineSet, NO_REFERENCES),
  host: defineKind("oakum.nodeagent.v1.Host", api.Host, { uses: ({ spec }) => named("HostProfile", spec.profiles) }),
  clusterMembership: defineKind("oakum.nodeagent.v1.ClusterMembership", api.ClusterMembership, NO_REFERENCES),
  disruptionBudget: defineKind("oakum.nodeagent.v1.DisruptionBudget", api.DisruptionBudget, NO_REFERENCES),
  operation: defineKind("oakum.nodeagent.v1.Operation", api.Operation, NO_REFERENCES),
} as const;

export type DeclaredKindKey = keyof typeof DECLARED;
export type DerivedKindKey = keyof typeof DERIVED;

/** Every kind that the API returns. The compiler checks that these are exactly the fields of `Resource`. */
export const kinds = { ...DECLARED, ...DERIVED } as const satisfies Record<KindKey, Kind>;

// These kinds are stored like the others, but the API never returns them as a `Resource`.
export const joinTokenKind = defineKind("oakum.nodeagent.v1.JoinToken", api.JoinToken, NO_REFERENCES);
export const instanceClaimKind = defineKind("oakum.provisioner.v1.InstanceClaim", api.InstanceClaim, NO_REFERENCES);
export const hostLoanKind = defineKind("oakum.provisioner.v1.HostLoan", api.HostLoan, NO_REFERENCES);
export const awsCreationKind = defineKind("oakum.provisioner.v1.AwsCreation", api.AwsCreation, NO_REFERENCES);
export const openTofuStateKind = defineKind("oakum.provisioner.v1.OpenTofuState", api.OpenTofuState, NO_REFERENCES);
export const installationKind = defineKind("oakum.system.v1.Installation", api.Installation, NO_REFERENCES);
/** Identities are read and changed through API methods of their own. */
export const identityKind = defineKind("oakum.system.v1.Identity", api.Identity, {
  uses: ({ spec }) => named("Project", Object.keys(spec.roles)),
});

export const declaredKinds: readonly Kind[] = Object.values(DECLARED);
export const publicKinds: readonly Kind[] = Object.values(kinds);
/** The kinds that events can be about. */
export const eventKinds: readonly Kind[] = [...publicKinds, joinTokenKind, installationKind, identityKind];
export const storedKinds: readonly Kind[] = [
  ...eventKinds,
  instanceClaimKind,
  hostLoanKind,
  openTofuStateKind,
  awsCreationKind,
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

/** A group of a cluster's machines. Its three kinds have the same spec and status. */
export type Group = Whole<api.MachineDeployment> & AnyResource;
export const groupKinds: readonly Kind<Group>[] = [kinds.controlPlane, kinds.machineDeployment, kinds.machinePool];

/** Finds a kind by its name or its plural, in any case. */
export function findKind(word: string, among = publicKinds): Kind | undefined {
  const wanted = word.toLowerCase();
  return among.find((kind) => kind.name.toLowerCase() === wanted || kind.plural.toLowerCase() === wanted);
}

/** Returns the project that a resource of the kind is in, given the one that was named, which may be empty. */
export function projectFor(kind: Kind, given: string): string {
  return kind.inProject ? given || DEFAULT_PROJECT : "";
}

export function isKind<T extends AnyResource>(entry: Entry, kind: Kind<T>): entry is Entry<T> {
  return entry.kind.name === kind.name;
}

export function referenceTo(kind: Kind, { metadata }: AnyResource): api.Reference {
  return { kind: kind.name, project: metadata.project, name: metadata.name, uid: metadata.uid };
}

/** Whether the resource is new, has been made again, or has another spec than it had before. */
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

/** Returns the key under which a public kind is in `kinds`, and in the other tables of kinds. */
export function kindKey({ name }: Kind): KindKey {
  return `${name.charAt(0).toLowerCase()}${name.slice(1)}` as KindKey;
}

export function toResource({ kind, resource }: Entry): api.Resource {
  return { kind: { $case: kindKey(kind), value: resource } } as api.Resource;
}

/**
 * Unwraps a resource of the API. It returns undefined for an empty one, or for a kind that this release does not know.
 */
export function fromResource({ kind: wrapped }: api.Resource): Entry | undefined {
  if (wrapped === undefined) return undefined;
  const kind: Kind = kinds[wrapped.$case];
  return { kind, resource: kind.complete(wrapped.value) };
}
