import type {
  ExternalSettings,
  LibvirtSettings,
  LxdSettings,
  ProviderSpec,
  StaticSettings,
} from "../../../api/index.js";
import { quote, suggest } from "../../../base/text.js";
import type { Field } from "../../manifest/field.js";
import { admitSecretKey } from "../../rules/files.js";
import { checkPath, isAccountName } from "../../rules/host-names.js";
import { checkProviderName } from "../../rules/machine.js";
import { checkOwnLabels } from "../../rules/metadata.js";
import { admitHostKey, checkCertificate, checkServerAddress } from "../../rules/servers.js";

export function admitSimulated({ simulated, zones }: ProviderSpec, field: Field): void {
  const { seconds = 0, nanos = 0 } = simulated?.startDelay ?? {};
  if (seconds < 0 || nanos < 0 || seconds > 600) field.at("startDelay").report("must be between 0s and 10m");
  for (const [at, zone] of (simulated?.failingZones ?? []).entries()) {
    if (!zones.includes(zone))
      field.at("failingZones", at).report(`${quote(zone)} is not among the zones; ${suggest(zone, zones)}`);
  }
}

function admitSshServer(server: { address: string; hostKey: string }, field: Field): void {
  const { address, hostKey } = server;
  if (address === "") field.at("address").report("is required");
  else {
    server.address = /^[0-9A-Fa-f]*:[0-9A-Fa-f:.]*:[0-9A-Fa-f.]*$/.test(address)
      ? `[${address}]:22`
      : /:\d+$/.test(address)
        ? address
        : `${address}:22`;
    checkServerAddress(server.address, field.at("address"));
  }
  server.hostKey = admitHostKey(hostKey, field.at("hostKey"));
}

export function admitStatic({ ssh, hosts }: StaticSettings, field: Field): void {
  for (const [name, host] of Object.entries(hosts)) {
    field.at("hosts", name).requireName(name);
    admitSshServer(host, field.at("hosts", name));
    checkOwnLabels(host.labels, field.at("hosts", name, "labels"));
  }
  if (ssh === undefined)
    return void (Object.keys(hosts).length > 0 && field.at("ssh").report("is required with hosts"));
  ssh.user ||= "root";
  ssh.sudo ??= ssh.user !== "root";
  if (ssh.key) admitSecretKey(ssh.key, field.at("ssh", "key"));
  else field.at("ssh", "key").report("is required: the name and key of a Secret's entry");
  if (!isAccountName(ssh.user)) field.at("ssh", "user").report(`${quote(ssh.user)} is not an account's name`);
  if (ssh.bastion === undefined) return;
  ssh.bastion.user ||= ssh.user;
  if (!isAccountName(ssh.bastion.user)) field.at("ssh", "bastion", "user").report("is not an account's name");
  admitSshServer(ssh.bastion, field.at("ssh", "bastion"));
}

export function admitLibvirt(settings: LibvirtSettings, field: Field): void {
  settings.uri ||= "qemu:///system";
  settings.acceleration ??= true;
  settings.folder ||= "/var/lib/libvirt/images";
  settings.network ||= "default";
  if (!/^[a-z]+(\+[a-z0-9]+)?:\/\/[!-~]*$/.test(settings.uri))
    field.at("uri").report(`${quote(settings.uri)} is not a libvirt URI, such as qemu+ssh://root@server/system`);
  checkPath(settings.folder, field.at("folder"));
  checkProviderName(settings.network, field.at("network"));
}

export function admitLxd(settings: LxdSettings, field: Field): void {
  const { address, serverCertificate, clientCertificate, clientKey } = settings;
  settings.project ||= "default";
  settings.pool ||= "default";
  if (settings.profiles.length === 0) settings.profiles = ["default"];
  for (const name of ["project", "pool"] as const) checkProviderName(settings[name], field.at(name));
  for (const [at, profile] of settings.profiles.entries()) checkProviderName(profile, field.at("profiles", at));
  if (address.startsWith("/")) {
    checkPath(address, field.at("address"));
    if (serverCertificate || clientCertificate || clientKey)
      field.report("a socket takes no certificates; remove them");
  } else if (address.startsWith("https://")) {
    checkServerAddress(address.slice("https://".length), field.at("address"));
    checkCertificate(serverCertificate, field.at("serverCertificate"));
    checkCertificate(clientCertificate, field.at("clientCertificate"));
    if (clientKey) admitSecretKey(clientKey, field.at("clientKey"));
    else field.at("clientKey").report("is required with https");
  } else field.at("address").report("must be https://HOST:PORT, or a socket's path such as /var/lib/lxd/unix.socket");
}

export function admitExternal({ address, ca, plaintext, settings, secrets }: ExternalSettings, field: Field): void {
  checkServerAddress(address, field.at("address"));
  if (ca !== "" && plaintext) field.at("ca").report("is of no use with plaintext; remove one");
  else if (ca !== "") checkCertificate(ca, field.at("ca"));
  for (const [name, secret] of Object.entries(secrets)) {
    admitSecretKey(secret, field.at("secrets", name));
    if (Object.hasOwn(settings, name)) field.at("secrets", name).report("is also among the settings; remove one");
  }
}
