import type { ProviderRules } from "../provider-rules.js";
import { VIRTUAL_MACHINE_OPTIONS } from "../provider-rules.js";

/** EC2 instances in one region of an AWS account. */
export const awsRules: ProviderRules = {
  capabilities: {
    usesExistingHosts: false,
    isSimulated: false,
    discoversZones: true,
    hasNetworks: false,
    hasLoadBalancers: true,
    findsHub: false,
    needsHubMirrors: false,
  },
  images: "required",
  machineOptions: VIRTUAL_MACHINE_OPTIONS,
  admitSettings(_spec, field) {
    field.report("this type of provider is not finished");
  },
};
