import { existsSync } from "node:fs";
import { copyFile, mkdir, realpath, rename, rm, stat, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import {
  AGENT_LINKS,
  AGENT_PATHS,
  AGENT_UNIT,
  AGENT_UNIT_TEXT,
  type AgentSettings,
} from "../../../../libs/agent-package/layout.js";
import {
  type DescribeResponse,
  Instance,
  type InstanceSpec,
  type NetworkInterface,
} from "../../../../libs/api/index.js";
import { instanceIdFor, ProviderError } from "../../../../libs/backends/backend.js";
import { replaceFile, unlessMissing } from "../../../../libs/base/files.js";
import { findProgram, run } from "../../../../libs/base/programs.js";
import { OWN_FILE_HEADER } from "../../shared/managed-files.js";
import { UNIT_FOLDER } from "../drivers/host/boot-unit.js";
import type { ServiceManager } from "../drivers/host/service-manager.js";
import type { ContainerRuntime } from "./runtime.js";

const MACHINES = "/var/lib/machines";
const DEFAULT_MTU = 1500;

/** Builds the systemd-networkd file for one of a container's interfaces. */
function networkFile({ name, mac, mtu, method, addresses, gateway, dns, routes }: NetworkInterface): string {
  const lines = [
    "[Match]",
    `Name=${name}`,
    "[Link]",
    `MACAddress=${mac}`,
    `MTUBytes=${mtu || DEFAULT_MTU}`,
    "[Network]",
  ];
  if (method === "dhcp") {
    lines.push("DHCP=yes");
  } else {
    for (const address of addresses) lines.push(`Address=${address}`);
    for (const server of dns) lines.push(`DNS=${server}`);
  }
  if (gateway) lines.push("[Route]", `Gateway=${gateway}`);
  for (const { to, via } of routes) lines.push("[Route]", `Destination=${to}`, `Gateway=${via}`);
  return `${lines.join("\n")}\n`;
}

/** Builds the unit that runs a container, and that attaches the host's end of each of its interfaces to a bridge. */
function unitFor(
  id: string,
  { name, machineUid, constraints }: InstanceSpec,
  interfaces: readonly NetworkInterface[],
): string {
  const ports = interfaces.map((link, index) => ({ ...link, port: `vb-${id.slice(-10)}${index}` }));
  const command = [
    findProgram("systemd-nspawn"),
    "--quiet --boot --keep-unit --register=no --settings=no --link-journal=no --resolv-conf=off",
    `--directory=${MACHINES}/${id} --machine=${id} --hostname=${name} --uuid=${machineUid} --private-network`,
    ...ports.map(({ port, name }) => `--network-veth-extra=${port}:${name}`),
  ];

  const lines = [`ExecStart=${command.join(" ")}`];
  for (const { port, parent, mtu } of ports)
    lines.push(`ExecStartPost=${findProgram("ip")} link set dev ${port} mtu ${mtu || DEFAULT_MTU} master ${parent} up`);
  if (constraints?.memory) lines.push(`MemoryMax=${constraints.memory}`);
  if (constraints?.cores) lines.push(`CPUQuota=${constraints.cores * 100}%`);

  return `${OWN_FILE_HEADER}[Unit]
Description=The container ${name}
After=network.target machines.target ${ports.map(({ parent }) => `oakum-bridge-${parent}.service`).join(" ")}

[Service]
Type=notify
Delegate=yes
KillMode=mixed
Restart=always
RestartSec=2
${lines.join("\n")}

[Install]
WantedBy=multi-user.target
`;
}

/** Makes room for a new file in a container's root, and resolves to the file's path on the host. */
async function clearPath(root: string, path: string): Promise<string> {
  let existing = join(root, dirname(path));
  while (!existsSync(existing)) existing = dirname(existing);
  // A symbolic link in the image would be followed on the host.
  if (!`${await realpath(existing)}/`.startsWith(`${await realpath(root)}/`))
    throw new ProviderError("InvalidConfiguration", `in the image, ${dirname(path)} is a link that leads out of it`);
  await mkdir(join(root, dirname(path)), { recursive: true });
  await rm(join(root, path), { force: true });
  return join(root, path);
}

/** Copies an image, which is either a folder or a tar archive, into a new folder. */
async function unpackImage(image: string, target: string, signal: AbortSignal): Promise<void> {
  const stats = await unlessMissing(stat(image));
  if (stats === undefined) throw new Error(`this host has no image at ${image}`);
  await rm(target, { recursive: true, force: true });
  await mkdir(target, { recursive: true, mode: 0o755 });
  if (stats.isDirectory()) {
    await run(["cp", "--archive", "--one-file-system", "--reflink=auto", "--", `${image}/.`, target], { signal });
  } else {
    await run(["tar", "--extract", "--numeric-owner", "--xattrs", `--file=${image}`, `--directory=${target}`], {
      signal,
    });
  }
}

/** Gives a copy of an image its name, its network and this host's own build of the agent. */
async function configureRoot(
  root: string,
  { name, boot }: InstanceSpec,
  interfaces: readonly NetworkInterface[],
): Promise<void> {
  const clear = (path: string): Promise<string> => clearPath(root, path);
  const settings: AgentSettings = {
    hub: boot?.hub ?? "",
    publicHub: boot?.publicHub ?? "",
    joinToken: boot?.joinToken ?? "",
  };
  await writeFile(await clear(AGENT_PATHS.settings), JSON.stringify(settings), { mode: 0o600 });

  const texts: Record<string, string> = {
    "/etc/hostname": `${name}\n`,
    "/etc/machine-id": "",
    [`/usr/lib/systemd/system/${AGENT_UNIT}`]: AGENT_UNIT_TEXT,
  };
  for (const link of interfaces) texts[`/etc/systemd/network/10-oakum-${link.name}.network`] = networkFile(link);
  const servers = interfaces.flatMap(({ dns }) => dns);
  if (servers.length > 0) texts["/etc/resolv.conf"] = servers.map((server) => `nameserver ${server}\n`).join("");
  for (const [path, text] of Object.entries(texts)) await writeFile(await clear(path), text);

  // The running Node is copied, and not the package's, because an upgrade may have fetched a newer one.
  await copyFile(process.execPath, await clear(AGENT_PATHS.node));
  for (const path of [AGENT_PATHS.launcher, AGENT_PATHS.bundle]) await copyFile(path, await clear(path));
  for (const [path, target] of Object.entries(AGENT_LINKS)) await symlink(target, await clear(path));
  await run(["systemctl", `--root=${root}`, "enable", AGENT_UNIT, "systemd-networkd.service"]);
}

/**
 * Runs containers as systemd units, which need no daemon. Each has its own copy of its image, named for its machine's
 * uid.
 */
export class Nspawn implements ContainerRuntime {
  readonly #services: ServiceManager;

  constructor(services: ServiceManager) {
    this.#services = services;
  }

  async describe(): Promise<DescribeResponse> {
    if (!findProgram("systemd-nspawn")) throw new Error("systemd-nspawn is not installed");
    return { zones: [], resourceKinds: [] };
  }

  async start(
    spec: InstanceSpec,
    signal: AbortSignal,
    interfaces: readonly NetworkInterface[] = [],
  ): Promise<Instance> {
    const id = instanceIdFor("oakum", spec.machineUid);
    const root = `${MACHINES}/${id}`;
    const draft = `${MACHINES}/.${id}`;
    // The root is prepared as a draft and then renamed, so that a root which exists is complete.
    if (!existsSync(root)) {
      await unpackImage(spec.images[0]?.source ?? "", draft, signal);
      await configureRoot(draft, spec, interfaces);
      await rename(draft, root);
    }

    await replaceFile(`${UNIT_FOLDER}/${id}.service`, unitFor(id, spec, interfaces), 0o644);
    await this.#services.reload();
    for (const action of ["enable", "start"] as const) await this.#services.act(action, id);
    return Instance.fromPartial({
      id,
      machineUid: spec.machineUid,
      displayName: spec.name,
      hardware: spec.constraints,
    });
  }

  async stop(machineUid: string, signal: AbortSignal): Promise<void> {
    const id = instanceIdFor("oakum", machineUid);
    if (existsSync(`${UNIT_FOLDER}/${id}.service`)) {
      for (const action of ["stop", "disable"] as const) await this.#services.act(action, id);
      await rm(`${UNIT_FOLDER}/${id}.service`);
      await this.#services.reload();
    }
    await run(["rm", "--recursive", "--force", "--one-file-system", "--", `${MACHINES}/${id}`, `${MACHINES}/.${id}`], {
      signal,
    });
  }
}
