import { LibvirtSettings, type ProviderSpec } from "../../../api/index.js";
import { quote } from "../../../base/text.js";
import type { Field } from "../../manifest/field.js";
import { checkPath } from "../../rules/host-names.js";
import { checkProviderName } from "../../rules/machine.js";
import type { ProviderRules } from "../provider-rules.js";
import { VIRTUAL_MACHINE_OPTIONS } from "../provider-rules.js";

const LIBVIRT_URI = /^[a-z]+(\+[a-z0-9]+)?:\/\/[!-~]*$/;

function admitSettings(spec: ProviderSpec, field: Field): void {
  spec.libvirt ??= LibvirtSettings.create();
  const settings = spec.libvirt;
  settings.uri ||= "qemu:///system";
  settings.acceleration ??= true;
  settings.folder ||= "/var/lib/libvirt/images";
  settings.network ||= "default";

  if (!LIBVIRT_URI.test(settings.uri)) {
    field.at("uri").report(`${quote(settings.uri)} is not a libvirt URI, such as qemu+ssh://root@server/system`);
  }
  checkPath(settings.folder, field.at("folder"));
  checkProviderName(settings.network, field.at("network"));
}

/** Virtual machines of one libvirt daemon. */
export const libvirtRules: ProviderRules = {
  capabilities: {
    usesExistingHosts: false,
    isSimulated: false,
    discoversZones: false,
    hasNetworks: true,
    hasLoadBalancers: false,
    findsHub: false,
    needsHubMirrors: false,
  },
  images: "required",
  machineOptions: VIRTUAL_MACHINE_OPTIONS,
  admitSettings,
  checkImageSource: checkPath,
  findVolumeProblem(name, { path, pool, existing }) {
    const hasPool = pool !== "";
    const isExisting = existing !== "";
    if (path === "" && hasPool === isExisting) return undefined;
    return `on libvirt, the volume ${name} has no path, and a pool exactly if it is existing`;
  },
};
