import type { Duration, ProviderSpec, SecretKey } from "./index.js";

/** The types of the fields of ProviderSpec that all providers have in common. */
type CommonValue = string | number | Duration | readonly unknown[];

/** Every other field of ProviderSpec holds the settings of one type of provider, and is named after that type. */
export type ProviderTypeWithSettings = {
  [Name in keyof ProviderSpec]-?: NonNullable<ProviderSpec[Name]> extends CommonValue ? never : Name;
}[keyof ProviderSpec];

/**
 * The values of a Provider's `type`. Adding a field of settings to the ProviderSpec proto adds a type, and the
 * compiler then asks for its row in three tables: the one below, `PROVIDER_RULES` and the provisioner's `DRIVERS`.
 */
export type ProviderType = "local" | ProviderTypeWithSettings;

/** This table is apart from the other rules about providers because the store needs it, to protect Secrets in use. */
const SECRETS_BY_TYPE: Record<ProviderType, (spec: ProviderSpec) => (SecretKey | undefined)[]> = {
  local: () => [],
  simulated: () => [],
  static: (spec) => [spec.static?.ssh?.key],
  libvirt: () => [],
  lxd: (spec) => [spec.lxd?.clientKey],
  aws: (spec) => [spec.aws?.accessKey?.id, spec.aws?.accessKey?.secret],
  opentofu: (spec) => [
    ...Object.values(spec.opentofu?.secretEnvironment ?? {}),
    ...Object.values(spec.opentofu?.secretVariables ?? {}),
  ],
  external: (spec) => Object.values(spec.external?.secrets ?? {}),
};

export function isProviderType(type: string): type is ProviderType {
  return Object.hasOwn(SECRETS_BY_TYPE, type);
}

/** Returns each Secret entry that a Provider names. */
export function providerSecretsOf(spec: ProviderSpec): SecretKey[] {
  if (!isProviderType(spec.type)) return [];
  return SECRETS_BY_TYPE[spec.type](spec).filter((secret) => secret !== undefined);
}
