import { BinaryWriter } from "@bufbuild/protobuf/wire";
import * as api from "./index.js";

/** A resource as the store hands it out: metadata, spec and status are never missing. */
export type Whole<T> = { [K in keyof T]-?: NonNullable<T[K]> };
export type AnyResource = { metadata: api.Metadata; spec: object; status?: object };
export type Target = Readonly<{ kind: string; name: string }>;
type ResourceCase = NonNullable<api.Resource["kind"]>["$case"];

export interface Kind<T extends AnyResource = AnyResource> {
  readonly name: string;
  readonly plural: string;
  /** Its protobuf message's full name. */
  readonly typeName: string;
  /** False for kinds that live outside any project. */
  readonly inProject: boolean;
  encode(resource: T): Uint8Array;
  decode(bytes: Uint8Array): T;
  /** A deep copy with every default filled in, so that equal resources compare equal. */
  complete(resource: object): T;
  /** The resources in its project, or in it if it is one, that cannot be deleted while it exists. */
  uses(resource: T): Target[];
}

/** A resource together with its kind, for code that handles several. */
export type Entry<T extends AnyResource = AnyResource> = Readonly<{ kind: Kind<T>; resource: T }>;

interface Codec<M> {
  encode(message: M, writer: BinaryWriter): BinaryWriter;
  decode(bytes: Uint8Array): M;
  fromPartial(partial: never): M;
}

/** A new writer grows its buffer several times over. One that an error has left half full is not put back. */
let spareWriter: BinaryWriter | undefined;

function encodeWith<M>(codec: Codec<M>, message: M): Uint8Array {
  const writer = spareWriter ?? new BinaryWriter();
  spareWriter = undefined;
  const bytes = codec.encode(message, writer).finish();
  spareWriter = writer;
  return bytes;
}

function defineKind<M extends { metadata?: unknown; spec?: unknown }>(
  typeName: string,
  codec: Codec<M>,
  uses: (resource: Whole<M>) => Target[] = () => [],
): Kind<Whole<M> & AnyResource> {
  const name = typeName.slice(typeName.lastIndexOf(".") + 1);
  const complete = (resource: object): Whole<M> & AnyResource => {
    const { metadata = {}, spec = {}, status = {} } = resource as Partial<AnyResource>;
    return codec.fromPartial({ metadata, spec, status } as never) as Whole<M> & AnyResource;
  };
  return {
    name,
    plural: `${name.replace(/s$/, "se").replace(/y$/, "ie")}s`,
    typeName,
    inProject: !["Project", "Identity", "Installation"].includes(name),
    encode: (resource) => encodeWith(codec, resource as M),
    decode(bytes): Whole<M> & AnyResource {
      const resource = codec.decode(bytes) as Whole<M> & AnyResource;
      return resource.metadata && resource.spec && resource.status ? resource : complete(resource);
    },
    complete,
    uses,
  };
}

const named = (kind: string, names: readonly string[]): Target[] => names.map((name) => ({ kind, name }));

type MachineUses = Pick<api.MachineSpec, "provider" | "profiles" | "bootstrap" | "container">;

function usedByMachine(spec: MachineUses | undefined): Target[] {
  if (spec === undefined) return [];
  const secrets = Object.values(spec.bootstrap?.files ?? {}).flatMap(({ secret }) => secret?.name ?? []);
  return [
    spec.container ? { kind: "Machine", name: spec.container.host } : { kind: "Provider", name: spec.provider },
    ...named("HostProfile", spec.profiles),
    ...named("Secret", secrets),
  ];
}

const usedByAddons = (spec: api.InfrastructureSpec | undefined): Target[] =>
  named(
    "Secret",
    Object.values(spec?.addons ?? {}).flatMap(({ secret }) => secret?.name ?? []),
  );

const usedByGroup = ({ spec }: Readonly<{ spec: api.MachineGroupSpec }>): Target[] => usedByMachine(spec.template);

/** The control plane, then the kinds of deployment and of pool. */
export function groupClassesOf({ controlPlane, workers }: api.ClusterClassSpec): api.GroupClass[] {
  return [...(controlPlane ? [controlPlane] : []), ...(workers?.deployments ?? []), ...(workers?.pools ?? [])];
}

/** Each Secret entry that a profile names. */
export function secretsOf({ files, software }: api.HostProfileSpec): api.SecretKey[] {
  const slots = [software?.containerRuntime, software?.keepalived, software?.nginx];
  return [...Object.values(files).map(({ secret }) => secret), ...slots.map((slot) => slot?.configSecret)].filter(
    (secret) => secret !== undefined,
  );
}

/** Each Secret entry that a provider names. */
export function providerSecretsOf(spec: api.ProviderSpec): api.SecretKey[] {
  return [spec.static?.ssh?.key, spec.lxd?.clientKey, ...Object.values(spec.external?.secrets ?? {})].filter(
    (secret) => secret !== undefined,
  );
}

/** Where a source's age identities are, whether or not oakum has made them. */
export function ageKeyOf({ metadata, spec }: Whole<api.GitSource>): api.SecretKey {
  return spec.ageKey ?? { name: `git-${metadata.name.slice(0, 55)}-age`, key: "identity" };
}

/** Each Secret entry that a source itself needs. */
export function gitSecretsOf(source: Whole<api.GitSource>): api.SecretKey[] {
  const { ssh, https, webhookSecret, secrets, ageKey } = source.spec;
  return [ssh?.key, https?.token, webhookSecret, secrets ? ageKeyOf(source) : ageKey].filter(
    (key) => key !== undefined,
  );
}

export const kinds = {
  project: defineKind("oakum.system.v1.Project", api.Project, ({ spec }) =>
    named(
      "Secret",
      [spec.proxy, ...Object.values(spec.kubernetes?.registries ?? {})].flatMap((login) => login?.password?.name ?? []),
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
