import { chmod, mkdir, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { agentFiles } from "../../../../libs/agent-package/build.js";
import { AGENT_LINKS, AGENT_PATHS, AGENT_UNIT, type AgentSettings } from "../../../../libs/agent-package/layout.js";
import { MIRROR_PATH } from "../../../../libs/debian/sources.js";
import { SERVER_NAME } from "../../../../libs/pki/identity.js";
import type { BaseImage } from "./base-image.js";
import { gatewayOf, type LabHost, type LabNetwork } from "./lab.js";
import { nodeFiles } from "./node-support.js";
import { RELAY_PORTS } from "./relay.js";

export type HostSeed = Readonly<{
  host: LabHost;
  network: LabNetwork;
  image: BaseImage;
  joinToken: string;
  ca: string;
}>;

const NETWORK_UNIT = "oakum-network.service";

function networkUnit({ address }: LabHost): string {
  // A reused address keeps its hardware address, so no neighbour's cache goes stale. There is no default route.
  const mac = ["02", "6f", ...address.split(".").map((part) => Number(part).toString(16).padStart(2, "0"))].join(":");
  return `[Unit]
Description=This host's address
Wants=network.target
Before=network.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip link set dev host0 address ${mac} up
ExecStart=ip address replace ${address}/24 dev host0
`;
}

/** Writes what makes one host differ from the base image into its overlay's upper folder. */
export async function writeHostFiles(upper: string, { host, network, image, joinToken, ca }: HostSeed): Promise<void> {
  async function makeFolderFor(path: string): Promise<void> {
    await mkdir(join(upper, dirname(path)), { recursive: true });
    // These folders hide the base image's own, so their modes must not depend on our umask.
    for (let folder = dirname(path); folder !== "/"; folder = dirname(folder)) await chmod(join(upper, folder), 0o755);
  }
  async function put(path: string, content: string | Buffer, mode = 0o644): Promise<void> {
    await makeFolderFor(path);
    await writeFile(join(upper, path), content, { mode });
    await chmod(join(upper, path), mode);
  }

  const hub = `${SERVER_NAME}:${RELAY_PORTS.hub}`;
  const publicHub = `${SERVER_NAME}:${RELAY_PORTS.publicHub}`;
  await put("/etc/hostname", `${host.hostname}\n`);
  await put("/etc/machine-id", `${host.machineUid.replaceAll("-", "")}\n`);
  await put(
    "/etc/hosts",
    `127.0.0.1 localhost\n::1 localhost\n127.0.1.1 ${host.hostname}\n${gatewayOf(network)} ${SERVER_NAME}\n`,
  );
  await put(
    "/etc/apt/sources.list",
    image.codenames.map((codename) => `deb https://${publicHub}${MIRROR_PATH}${codename} ${codename} main\n`).join(""),
  );
  const aptSettings = [
    `Acquire::https::${SERVER_NAME}::CaInfo "${AGENT_PATHS.mirrorCa}";`,
    // Over TLS, Node answers 400 to a pipelined request that arrives while an earlier answer is backed up.
    'Acquire::http::Pipeline-Depth "0";',
    'Acquire::Languages "none";',
    'APT::Install-Recommends "false";',
  ];
  await put("/etc/apt/apt.conf.d/50oakum", `${aptSettings.join("\n")}\n`);
  await put(AGENT_PATHS.mirrorCa, ca);
  const gateway = gatewayOf(network);
  const settings: AgentSettings = {
    hub: hub.replace(SERVER_NAME, gateway),
    publicHub: publicHub.replace(SERVER_NAME, gateway),
    joinToken,
    hubMirror: `https://${publicHub}`,
  };
  await put(AGENT_PATHS.settings, JSON.stringify(settings), 0o600);
  for (const { path, content, mode } of await agentFiles()) await put(path, content, mode);
  await put(`/etc/systemd/system/${NETWORK_UNIT}`, networkUnit(host));
  for (const { path, content, mode } of nodeFiles(host)) await put(path, content, mode);

  const wants = "/etc/systemd/system/multi-user.target.wants";
  const links = {
    ...AGENT_LINKS,
    [`${wants}/${AGENT_UNIT}`]: AGENT_PATHS.unit,
    [`${wants}/${NETWORK_UNIT}`]: `../${NETWORK_UNIT}`,
  };
  for (const [path, target] of Object.entries(links)) {
    await makeFolderFor(path);
    await symlink(target, join(upper, path));
  }
  await chmod(upper, 0o755);
}
