import type { ProviderSpec } from "../../../api/index.js";
import { quote, suggest } from "../../../base/text.js";
import type { Field } from "../../manifest/field.js";
import type { ProviderRules } from "../provider-rules.js";
import { VIRTUAL_MACHINE_OPTIONS } from "../provider-rules.js";

const MAX_START_DELAY_SECONDS = 600;

function admitSettings({ simulated, zones }: ProviderSpec, field: Field): void {
  const { seconds = 0, nanos = 0 } = simulated?.startDelay ?? {};
  if (seconds < 0 || nanos < 0 || seconds > MAX_START_DELAY_SECONDS) {
    field.at("startDelay").report("must be between 0s and 10m");
  }
  for (const [index, zone] of (simulated?.failingZones ?? []).entries()) {
    if (!zones.includes(zone)) {
      field.at("failingZones", index).report(`${quote(zone)} is not among the zones; ${suggest(zone, zones)}`);
    }
  }
}

/** Instances that exist only inside the provisioner's process, for demos and tests. */
export const simulatedRules: ProviderRules = {
  capabilities: {
    usesExistingHosts: false,
    isSimulated: true,
    discoversZones: false,
    hasNetworks: true,
    hasLoadBalancers: true,
    findsHub: true,
    needsHubMirrors: false,
  },
  images: "optional",
  machineOptions: [...VIRTUAL_MACHINE_OPTIONS, "rootDiskPool", "instanceProfiles", "placement"],
  admitSettings,
};
