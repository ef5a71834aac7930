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

export const usedByAddons = (spec: api.InfrastructureSpec | undefined): UsedResource[] =>
  named(
    "Secret",
    Object.values(spec?.addons ?? {}).flatMap(({ secret }) => secret?.name ?? []),
  );

export const usedByGroup = ({ spec }: Readonly<{ spec: api.MachineGroupSpec }>): UsedResource[] =>
  usedByMachine(spec.template);

/** The control plane, then the kinds of deployment and of pool. */
export function groupClassesOf({ controlPlane, workers }: api.ClusterClassSpec): api.GroupClass[] {
  return [...(controlPlane ? [controlPlane] : []), ...(workers?.deployments ?? []), ...(workers?.pools ?? [])];
}

/** Each Secret entry that a project names. */
export function projectSecretsOf({ proxy, kubernetes, instances }: api.ProjectSpec): api.SecretKey[] {
  const logins = [proxy, ...Object.values(kubernetes?.registries ?? {})];
  return [...logins.map((login) => login?.password), instances?.cloudInitSecret].filter((key) => key !== undefined);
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
