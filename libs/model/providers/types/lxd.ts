import { LxdSettings, type ProviderSpec } from "../../../api/index.js";
import type { Field } from "../../manifest/field.js";
import { admitSecretKey } from "../../rules/files.js";
import { checkPath } from "../../rules/host-names.js";
import { checkProviderName } from "../../rules/machine.js";
import { checkCertificate, checkServerAddress } from "../../rules/servers.js";
import type { ProviderRules } from "../provider-rules.js";
import { VIRTUAL_MACHINE_OPTIONS } from "../provider-rules.js";

const HTTPS = "https://";

/** LXD is reached either through its socket, or over https with certificates on both sides. */
function admitConnection(settings: LxdSettings, field: Field): void {
  const { address, serverCertificate, clientCertificate, clientKey } = settings;
  if (address.startsWith("/")) {
    checkPath(address, field.at("address"));
    if (serverCertificate || clientCertificate || clientKey)
      field.report("a socket takes no certificates; remove them");
  } else if (address.startsWith(HTTPS)) {
    checkServerAddress(address.slice(HTTPS.length), field.at("address"));
    checkCertificate(serverCertificate, field.at("serverCertificate"));
    checkCertificate(clientCertificate, field.at("clientCertificate"));
    if (clientKey) admitSecretKey(clientKey, field.at("clientKey"));
    else field.at("clientKey").report("is required with https");
  } else {
    field.at("address").report("must be https://HOST:PORT, or a socket's path such as /var/lib/lxd/unix.socket");
  }
}

function admitSettings(spec: ProviderSpec, field: Field): void {
  spec.lxd ??= LxdSettings.create();
  const settings = spec.lxd;
  settings.project ||= "default";
  settings.pool ||= "default";
  if (settings.profiles.length === 0) settings.profiles = ["default"];

  checkProviderName(settings.project, field.at("project"));
  checkProviderName(settings.pool, field.at("pool"));
  for (const [index, profile] of settings.profiles.entries()) checkProviderName(profile, field.at("profiles", index));
  admitConnection(settings, field);
}

/** Containers or virtual machines of an LXD server or cluster. */
export const lxdRules: ProviderRules = {
  capabilities: {
    usesExistingHosts: false,
    isSimulated: false,
    discoversZones: true,
    hasNetworks: true,
    hasLoadBalancers: false,
    findsHub: false,
    needsHubMirrors: false,
  },
  images: "required",
  machineOptions: [...VIRTUAL_MACHINE_OPTIONS, "rootDiskPool", "instanceProfiles"],
  admitSettings,
  checkImageSource: checkProviderName,
  findVolumeProblem(name, { path }, spec) {
    if (spec.lxd?.virtualMachines) {
      return path === "" ? undefined : `the volume ${name} is a disk of a virtual machine, and has no path; remove it`;
    }
    return path === "" ? `the volume ${name} needs a path, at which the container mounts it` : undefined;
  },
};
