import type { Bastion, ProviderSpec, SshLogin, StaticHost } from "../../../api/index.js";
import { quote } from "../../../base/text.js";
import type { Field } from "../../manifest/field.js";
import { admitSecretKey } from "../../rules/files.js";
import { isAccountName } from "../../rules/host-names.js";
import { checkOwnLabels } from "../../rules/metadata.js";
import { admitHostKey, checkServerAddress } from "../../rules/servers.js";
import type { ProviderRules } from "../provider-rules.js";

const SSH_PORT = 22;
const BARE_IPV6_ADDRESS = /^[0-9A-Fa-f]*:[0-9A-Fa-f:.]*:[0-9A-Fa-f.]*$/;

function withSshPort(address: string): string {
  if (BARE_IPV6_ADDRESS.test(address)) return `[${address}]:${SSH_PORT}`;
  return /:\d+$/.test(address) ? address : `${address}:${SSH_PORT}`;
}

function admitSshServer(server: StaticHost | Bastion, field: Field): void {
  if (server.address === "") {
    field.at("address").report("is required");
  } else {
    server.address = withSshPort(server.address);
    checkServerAddress(server.address, field.at("address"));
  }
  server.hostKey = admitHostKey(server.hostKey, field.at("hostKey"));
}

function admitLogin(login: SshLogin, field: Field): void {
  login.user ||= "root";
  login.sudo ??= login.user !== "root";
  if (login.key) admitSecretKey(login.key, field.at("key"));
  else field.at("key").report("is required: the name and key of a Secret's entry");
  if (!isAccountName(login.user)) field.at("user").report(`${quote(login.user)} is not an account's name`);

  const { bastion } = login;
  if (bastion === undefined) return;
  bastion.user ||= login.user;
  if (!isAccountName(bastion.user)) field.at("bastion", "user").report("is not an account's name");
  admitSshServer(bastion, field.at("bastion"));
}

function admitSettings(spec: ProviderSpec, field: Field): void {
  if (spec.static === undefined) return;
  const { ssh, hosts } = spec.static;
  for (const [name, host] of Object.entries(hosts)) {
    const hostField = field.at("hosts", name);
    hostField.requireName(name);
    admitSshServer(host, hostField);
    checkOwnLabels(host.labels, hostField.at("labels"));
  }
  if (ssh) admitLogin(ssh, field.at("ssh"));
  else if (Object.keys(hosts).length > 0) field.at("ssh").report("is required with hosts");
}

/** Hosts that the user already has. They are enrolled over SSH, or with a command that the user runs. */
export const staticRules: ProviderRules = {
  capabilities: {
    usesExistingHosts: true,
    isSimulated: false,
    discoversZones: true,
    hasNetworks: false,
    hasLoadBalancers: false,
    findsHub: false,
    needsHubMirrors: false,
  },
  images: "refused",
  machineOptions: ["hostSelector"],
  admitSettings,
  listedHosts: (spec) => spec.static?.hosts ?? {},
};
