// Finds the resources and Secret entries that a resource refers to, for the rows of kinds.ts.
import type * as api from "./index.js";
import type { UsedResource, Whole } from "./kind.js";

export const named = (kind: string, names: readonly string[]): UsedResource[] => names.map((name) => ({ kind, name }));

type MachineUses = Pick<api.MachineSpec, "provider" | "profiles" | "bootstrap" | "container">;

export function usedByMachine(spec: MachineUses | undefined): UsedResource[] {
  if (spec === undefined) return [];
  const secrets = Object.values(spec.bootstrap?.files ?? {}).flatMap(({ secret }) => secret?.name ?? []);
  return [
    spec.container ? { kind: "Machine", name: spec.container.host } : { kind: "Provider", name: spec.provider },
    ...named("HostProfile", spec.profiles),
    ...named("Secret", secrets),
  ];
}

export const providerIfSet = (provider: string): UsedResource[] => named("Provider", provider ? [provider] : []);

export function subnetsOf({ interfaces }: api.MachineStatus): UsedResource[] {
  const names = interfaces.flatMap(({ subnet }) => subnet || []);
  return named("Subnet", names);
}

export function usedByClass({ spec }: Whole<api.ClusterClass>): UsedResource[] {
  const usedByGroups = groupClassesOf(spec).flatMap(({ machine, profiles, bootstrap }) =>
    usedByMachine({ provider: machine?.provider ?? "", profiles, bootstrap, container: undefined }),
  );
  return [...usedByGroups, ...usedByAddons(spec.infrastructure)];
}

export function usedByAddons(spec: api.InfrastructureSpec | undefined): UsedResource[] {
  const secrets = Object.values(spec?.addons ?? {}).flatMap(({ secret }) => secret?.name ?? []);
  return named("Secret", secrets);
}

export const usedByGroup = ({ spec }: Readonly<{ spec: api.MachineGroupSpec }>): UsedResource[] =>
  usedByMachine(spec.template);

/** Lists a class's groups: the control plane, then the deployments, then the pools. */
export function groupClassesOf({ controlPlane, workers }: api.ClusterClassSpec): api.GroupClass[] {
  return [...(controlPlane ? [controlPlane] : []), ...(workers?.deployments ?? []), ...(workers?.pools ?? [])];
}

/** Lists the Secret entries that a project names. */
export function projectSecretsOf({ proxy, kubernetes, instances }: api.ProjectSpec): api.SecretKey[] {
  const logins = [proxy, ...Object.values(kubernetes?.registries ?? {})];
  return [...logins.map((login) => login?.password), instances?.cloudInitSecret].filter((key) => key !== undefined);
}

/** Returns the Secret entry that holds a source's age identities, whether or not oakum has made it yet. */
export function ageKeyOf({ metadata, spec }: Whole<api.GitSource>): api.SecretKey {
  return spec.ageKey ?? { name: `git-${metadata.name.slice(0, 55)}-age`, key: "identity" };
}

/** Lists the Secret entries that a source itself needs. */
export function gitSecretsOf(source: Whole<api.GitSource>): api.SecretKey[] {
  const { ssh, https, webhookSecret, secrets, ageKey } = source.spec;
  const identities = secrets ? ageKeyOf(source) : ageKey;
  return [ssh?.key, https?.token, webhookSecret, identities].filter((key) => key !== undefined);
}
