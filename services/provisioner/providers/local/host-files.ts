import { chmod, mkdir, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { agentFiles } from "../../../../libs/agent-package/build.js";
import { AGENT_LINKS, AGENT_PATHS, AGENT_UNIT, type AgentSettings } from "../../../../libs/agent-package/layout.js";
import { MIRROR_PATH } from "../../../../libs/debian/sources.js";
import { SERVER_NAME } from "../../../../libs/pki/identity.js";
import type { BaseImage } from "./base-image.js";
import { gatewayOf, type LabHost, type LabNetwork } from "./lab.js";
import type { HostFile } from "./node-support.js";
import { nodeFiles } from "./node-support.js";
import { RELAY_PORTS } from "./relay.js";

/** What a new host's files follow from. */
export type HostSeed = Readonly<{
  host: LabHost;
  network: LabNetwork;
  image: BaseImage;
  joinToken: string;
  ca: string;
}>;

const NETWORK_UNIT = "oakum-network.service";
const WANTS_FOLDER = "/etc/systemd/system/multi-user.target.wants";
/** A host's /etc/hosts points the hub's name at the relay. */
const PUBLIC_HUB_URL = `https://${SERVER_NAME}:${RELAY_PORTS.publicHub}`;

/** The hardware address follows from the IP address, so no neighbour's cache goes stale when an address is reused. */
function macFor(address: string): string {
  const bytes = address.split(".").map((part) => Number(part).toString(16).padStart(2, "0"));
  return ["02", "6f", ...bytes].join(":");
}

/** The unit sets no default route, because a host has no way out. */
function networkUnit({ address }: LabHost): string {
  return `[Unit]
Description=This host's address
Wants=network.target
Before=network.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip link set dev host0 address ${macFor(address)} up
ExecStart=ip address replace ${address}/24 dev host0
`;
}

function textOf(lines: readonly string[]): string {
  return lines.map((line) => `${line}\n`).join("");
}

function identityFiles({ host, network }: HostSeed): HostFile[] {
  const hosts = [
    "127.0.0.1 localhost",
    "::1 localhost",
    `127.0.1.1 ${host.hostname}`,
    `${gatewayOf(network)} ${SERVER_NAME}`,
  ];
  return [
    { path: "/etc/hostname", content: `${host.hostname}\n` },
    { path: "/etc/machine-id", content: `${host.machineUid.replaceAll("-", "")}\n` },
    { path: "/etc/hosts", content: textOf(hosts) },
  ];
}

/** Points apt at the hub's mirror. */
function aptFiles({ image, ca }: HostSeed): HostFile[] {
  const sources = image.codenames.map((codename) => `deb ${PUBLIC_HUB_URL}${MIRROR_PATH}${codename} ${codename} main`);
  const settings = [
    `Acquire::https::${SERVER_NAME}::CaInfo "${AGENT_PATHS.mirrorCa}";`,
    // Over TLS, Node answers 400 to a pipelined request that arrives while an earlier answer is backed up.
    'Acquire::http::Pipeline-Depth "0";',
    'Acquire::Languages "none";',
    'APT::Install-Recommends "false";',
  ];
  return [
    { path: "/etc/apt/sources.list", content: textOf(sources) },
    { path: "/etc/apt/apt.conf.d/50oakum", content: textOf(settings) },
    { path: AGENT_PATHS.mirrorCa, content: ca },
  ];
}

function agentSettingsFile({ network, joinToken }: HostSeed): HostFile {
  const gateway = gatewayOf(network);
  const settings: AgentSettings = {
    hub: `${gateway}:${RELAY_PORTS.hub}`,
    publicHub: `${gateway}:${RELAY_PORTS.publicHub}`,
    joinToken,
    hubMirror: PUBLIC_HUB_URL,
  };
  return { path: AGENT_PATHS.settings, content: JSON.stringify(settings), mode: 0o600 };
}

/** These folders hide the base image's own, so their modes must not depend on this process's umask. */
async function makeFoldersFor(upper: string, path: string): Promise<void> {
  await mkdir(join(upper, dirname(path)), { recursive: true });
  for (let folder = dirname(path); folder !== "/"; folder = dirname(folder)) await chmod(join(upper, folder), 0o755);
}

/** Writes what makes one host differ from the base image into the upper folder of its overlay. */
export async function writeHostFiles(upper: string, seed: HostSeed): Promise<void> {
  const files: HostFile[] = [
    ...identityFiles(seed),
    ...aptFiles(seed),
    agentSettingsFile(seed),
    ...(await agentFiles()),
    { path: `/etc/systemd/system/${NETWORK_UNIT}`, content: networkUnit(seed.host) },
    ...nodeFiles(seed.host),
  ];
  for (const { path, content, mode = 0o644 } of files) {
    await makeFoldersFor(upper, path);
    await writeFile(join(upper, path), content, { mode });
    await chmod(join(upper, path), mode);
  }

  const links = {
    ...AGENT_LINKS,
    [`${WANTS_FOLDER}/${AGENT_UNIT}`]: AGENT_PATHS.unit,
    [`${WANTS_FOLDER}/${NETWORK_UNIT}`]: `../${NETWORK_UNIT}`,
  };
  for (const [path, target] of Object.entries(links)) {
    await makeFoldersFor(upper, path);
    await symlink(target, join(upper, path));
  }
  await chmod(upper, 0o755);
}
