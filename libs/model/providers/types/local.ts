import { localOsProblem } from "../../../debian/releases.js";
import type { ProviderRules } from "../provider-rules.js";

/** systemd-nspawn containers on the provisioner's own machine. */
export const localRules: ProviderRules = {
  capabilities: {
    usesExistingHosts: false,
    isSimulated: false,
    discoversZones: false,
    hasNetworks: false,
    hasLoadBalancers: false,
    findsHub: true,
    needsHubMirrors: true,
  },
  images: "refused",
  machineOptions: ["cores", "memory", "os"],
  admitSettings() {
    // This type has no settings.
  },
  findOsProblem: localOsProblem,
};
