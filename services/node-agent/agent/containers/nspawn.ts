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
import type { Runtime } from "./runtime.js";

const MACHINES = "/var/lib/machines";

function networkFile({ name, mac, mtu, method, addresses, gateway, dns, routes }: NetworkInterface): string {
  const how =
    method === "dhcp"
      ? ["DHCP=yes"]
      : [...addresses.map((address) => `Address=${address}`), ...dns.map((server) => `DNS=${server}`)];
  const all = [
    ...(gateway ? [`[Route]\nGateway=${gateway}`] : []),
    ...routes.map(({ to, via }) => `[Route]\nDestination=${to}\nGateway=${via}`),
  ];
  return `${["[Match]", `Name=${name}`, "[Link]", `MACAddress=${mac}`, `MTUBytes=${mtu || 1500}`, "[Network]", ...how, ...all].join("\n")}\n`;
}

function unitFor(
  id: string,
  { name, machineUid, constraints }: InstanceSpec,
  interfaces: readonly NetworkInterface[],
): string {
  const ports = interfaces.map((link, at) => ({ ...link, port: `vb-${id.slice(-10)}${at}` }));
  const nspawn = [
    findProgram("systemd-nspawn"),
    "--quiet --boot --keep-unit --register=no --settings=no --link-journal=no --resolv-conf=off",
  ];
  nspawn.push(
    `--directory=${MACHINES}/${id} --machine=${id} --hostname=${name} --uuid=${machineUid} --private-network`,
  );
  const lines = [
    `ExecStart=${[...nspawn, ...ports.map(({ port, name }) => `--network-veth-extra=${port}:${name}`)].join(" ")}`,
    ...ports.map(
      ({ port, parent, mtu }) =>
        `ExecStartPost=${findProgram("ip")} link set dev ${port} mtu ${mtu || 1500} master ${parent} up`,
    ),
    ...(constraints?.memory ? [`MemoryMax=${constraints.memory}`] : []),
    ...(constraints?.cores ? [`CPUQuota=${constraints.cores * 100}%`] : []),
  ];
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

/** Gives a copy of an image its name, its network and this host's own build of the agent. */
async function furnish(
  root: string,
  { name, boot }: InstanceSpec,
  interfaces: readonly NetworkInterface[],
): Promise<void> {
  async function clear(path: string): Promise<string> {
    let existing = join(root, dirname(path));
    while (!existsSync(existing)) existing = dirname(existing);
    // A link in the image would be followed on the host.
    if (!`${await realpath(existing)}/`.startsWith(`${await realpath(root)}/`))
      throw new ProviderError("InvalidConfiguration", `in the image, ${dirname(path)} is a link that leads out of it`);
    await mkdir(join(root, dirname(path)), { recursive: true });
    await rm(join(root, path), { force: true });
    return join(root, path);
  }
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
  // The Node that runs need not be the package's, as an upgrade may have brought another.
  await copyFile(process.execPath, await clear(AGENT_PATHS.node));
  for (const path of [AGENT_PATHS.launcher, AGENT_PATHS.bundle]) await copyFile(path, await clear(path));
  for (const [path, target] of Object.entries(AGENT_LINKS)) await symlink(target, await clear(path));
  await run(["systemctl", `--root=${root}`, "enable", AGENT_UNIT, "systemd-networkd.service"]);
}

/** Containers as systemd units, which need no daemon. Each has a copy of its image, named by its machine's uid. */
export class Nspawn implements Runtime {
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
    const image = spec.images[0]?.source ?? "";
    // The root appears whole, by a rename.
    if (!existsSync(root)) {
      const found = await unlessMissing(stat(image));
      if (found === undefined) throw new Error(`this host has no image at ${image}`);
      await rm(draft, { recursive: true, force: true });
      await mkdir(draft, { recursive: true, mode: 0o755 });
      if (found.isDirectory())
        await run(["cp", "--archive", "--one-file-system", "--reflink=auto", "--", `${image}/.`, draft], { signal });
      else
        await run(["tar", "--extract", "--numeric-owner", "--xattrs", `--file=${image}`, `--directory=${draft}`], {
          signal,
        });
      await furnish(draft, spec, interfaces);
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
