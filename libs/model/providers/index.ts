import type { ProviderSpec } from "../../api/index.js";
import type { ProviderType } from "../../api/provider-types.js";
import { isProviderType } from "../../api/provider-types.js";
import type { ListedHosts, ProviderCapabilities, ProviderRules } from "./provider-rules.js";
import { awsRules } from "./types/aws.js";
import { externalRules } from "./types/external.js";
import { libvirtRules } from "./types/libvirt.js";
import { localRules } from "./types/local.js";
import { lxdRules } from "./types/lxd.js";
import { openTofuRules } from "./types/opentofu.js";
import { simulatedRules } from "./types/simulated.js";
import { staticRules } from "./types/static.js";

/** The rules of each type of provider. Messages list the types in this order. */
export const PROVIDER_RULES: Readonly<Record<ProviderType, ProviderRules>> = {
  local: localRules,
  simulated: simulatedRules,
  static: staticRules,
  libvirt: libvirtRules,
  lxd: lxdRules,
  aws: awsRules,
  opentofu: openTofuRules,
  external: externalRules,
};

/** Subnets are allowed, so that a misspelt type is reported once and not again for each of its Subnets. */
const CAPABILITIES_OF_UNKNOWN_TYPE: ProviderCapabilities = {
  usesExistingHosts: false,
  isSimulated: false,
  discoversZones: false,
  hasNetworks: true,
  hasLoadBalancers: false,
  findsHub: false,
  needsHubMirrors: false,
};

/** Returns undefined for an unknown type, which admission reports at the Provider itself. */
export function findProviderRules({ type }: ProviderSpec): ProviderRules | undefined {
  return isProviderType(type) ? PROVIDER_RULES[type] : undefined;
}

/** Returns what a Provider can do. A Provider that does not exist counts as one of an unknown type. */
export function capabilitiesOf(spec: ProviderSpec | undefined): ProviderCapabilities {
  const rules = spec && findProviderRules(spec);
  return rules?.capabilities ?? CAPABILITIES_OF_UNKNOWN_TYPE;
}

/** Returns, by name, the existing hosts that oakum is to enrol for a Provider. */
export function listedHostsOf(spec: ProviderSpec): ListedHosts {
  return findProviderRules(spec)?.listedHosts?.(spec) ?? {};
}
