import type { ProviderRules } from "../provider-rules.js";
import { VIRTUAL_MACHINE_OPTIONS } from "../provider-rules.js";

/** Instances of a user's own OpenTofu module. */
export const openTofuRules: ProviderRules = {
  capabilities: {
    usesExistingHosts: false,
    isSimulated: false,
    discoversZones: false,
    hasNetworks: false,
    hasLoadBalancers: false,
    findsHub: false,
    needsHubMirrors: false,
  },
  images: "optional",
  machineOptions: VIRTUAL_MACHINE_OPTIONS,
  admitSettings(_spec, field) {
    field.report("this type of provider is not finished");
  },
};
