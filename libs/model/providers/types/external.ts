import { ExternalSettings, type ProviderSpec } from "../../../api/index.js";
import type { Field } from "../../manifest/field.js";
import { admitSecretKey } from "../../rules/files.js";
import { checkCertificate, checkServerAddress } from "../../rules/servers.js";
import type { ProviderRules } from "../provider-rules.js";
import { VIRTUAL_MACHINE_OPTIONS } from "../provider-rules.js";

function admitSettings(spec: ProviderSpec, field: Field): void {
  spec.external ??= ExternalSettings.create();
  const { address, ca, plaintext, settings, secrets } = spec.external;

  checkServerAddress(address, field.at("address"));
  if (ca !== "" && plaintext) field.at("ca").report("is of no use with plaintext; remove one");
  else if (ca !== "") checkCertificate(ca, field.at("ca"));

  for (const [name, secret] of Object.entries(secrets)) {
    admitSecretKey(secret, field.at("secrets", name));
    if (Object.hasOwn(settings, name)) field.at("secrets", name).report("is also among the settings; remove one");
  }
}

/**
 * A user's own server of `oakum.provider.v1`. Admission cannot know what it offers, and so allows whatever it might.
 */
export const externalRules: ProviderRules = {
  capabilities: {
    usesExistingHosts: false,
    isSimulated: false,
    discoversZones: true,
    hasNetworks: true,
    hasLoadBalancers: true,
    findsHub: false,
    needsHubMirrors: false,
  },
  images: "optional",
  machineOptions: [...VIRTUAL_MACHINE_OPTIONS, "rootDiskPool", "instanceProfiles", "placement"],
  admitSettings,
};
