import { existsSync } from "node:fs";
import { availableParallelism, hostname, type NetworkInterfaceInfo, networkInterfaces, totalmem } from "node:os";
import { AGENT_PATHS, type AgentSettings } from "../../../../libs/agent-package/layout.js";
import { HostFacts } from "../../../../libs/api/index.js";
import { cgroupVersion } from "../../../../libs/base/cgroups.js";
import { sha256 } from "../../../../libs/base/digest.js";
import { namesIn, readJson, readText } from "../../../../libs/base/files.js";
import { normalNetwork } from "../../../../libs/base/networks.js";
import { tryRun } from "../../../../libs/base/programs.js";
import { inContainer } from "./host/kernel.js";

/** Interfaces of container runtimes and pod networks. Their addresses repeat from host to host, or come and go. */
export const VIRTUAL_DEVICE =
  /^(lo$|docker|br-[0-9a-f]{12}$|vb-|veth|cni|flannel|cali|cilium|lxc|lxd|kube-|nodelocal|virbr|vnet|tunl|vxlan|podman)/;

/** The kernel keeps a little more or less memory for itself from boot to boot. */
const MEMORY_STEP_MIB = 64;
const LINK_LOCAL = /^(fe80:|169\.254\.)/;
const SINGLE_ADDRESS = /\..*\/32$|\/128$/;

/** `lineage` has the distribution's id, and those of the distributions that it is derived from. */
function osFamilyOf(lineage: string): string {
  if (/\b(debian|ubuntu)\b/.test(lineage)) return "debian";
  if (/\b(rhel|fedora|centos)\b/.test(lineage)) return "rhel";
  return "";
}

export async function readOs(): Promise<Pick<HostFacts, "os" | "osId" | "osFamily" | "osVersion" | "osCodename">> {
  const text = (await readText("/etc/os-release")) ?? "";
  const field = (name: string): string => new RegExp(`^${name}=["']?([^"'\n]*)`, "m").exec(text)?.[1] ?? "";
  return {
    os: field("PRETTY_NAME"),
    osId: field("ID"),
    osVersion: field("VERSION_ID"),
    osCodename: field("VERSION_CODENAME"),
    osFamily: osFamilyOf(`${field("ID")} ${field("ID_LIKE")}`),
  };
}

/** Resolves to an empty string for a file that is missing, or that only root can read. */
async function readLine(path: string): Promise<string> {
  const text = await readText(path).catch(() => "");
  return text?.trim() ?? "";
}

async function isRpmInstalled(name: string): Promise<boolean> {
  const result = await tryRun(["rpm", "--query", "--quiet", "--", name]).catch(() => undefined);
  return result?.code === 0;
}

/** Lists the addresses by which other hosts may reach this one. */
export function ownInterfaces(): NetworkInterfaceInfo[] {
  return Object.entries(networkInterfaces())
    .flatMap(([name, all = []]) => (VIRTUAL_DEVICE.test(name) ? [] : all))
    .filter(({ address }) => !LINK_LOCAL.test(address));
}

/**
 * Returns Node's version, or an empty string without systemd, because an upgrade replaces Node through the agent's
 * unit.
 */
export function replaceableNodeVersion(): string {
  return existsSync("/run/systemd/system") ? process.versions.node : "";
}

/** Resolves to the MAC addresses of the physical network cards, or of all links if there is no such card. */
async function readHardwareAddresses(): Promise<string[]> {
  const links = (await namesIn("/sys/class/net")).filter((name) => !VIRTUAL_DEVICE.test(name));
  const physical = links.filter((name) => existsSync(`/sys/class/net/${name}/device`));
  const chosen = physical.length > 0 ? physical : links;
  const addresses = await Promise.all(chosen.map((name) => readLine(`/sys/class/net/${name}/address`)));
  // An address of only zeros identifies nothing.
  return addresses.filter((address) => /^([0-9a-f]{2}:){5}/.test(address) && /[1-9a-f]/.test(address));
}

export async function readFacts(agentVersion: string): Promise<HostFacts> {
  const own = ownInterfaces();
  const singles = own.filter(({ cidr }) => SINGLE_ADDRESS.test(cidr ?? ""));
  const inNetworks = own.filter((entry) => !singles.includes(entry));
  const networks = inNetworks.flatMap(({ cidr }) => normalNetwork(cidr ?? "") || []);
  const hardwareAddresses = await readHardwareAddresses();
  const machineId = await readLine("/etc/machine-id");
  // Only root can read the settings, and `oakum host plan` runs without root too.
  const settings = await readJson<AgentSettings>(AGENT_PATHS.settings).catch(() => undefined);
  const os = await readOs();

  return HostFacts.fromPartial({
    ...os,
    hasOwnContainerd: os.osFamily === "rhel" && (await isRpmInstalled("containerd")),
    hostname: hostname(),
    architecture: process.arch === "x64" ? "amd64" : process.arch,
    cpus: availableParallelism(),
    memoryMib: Math.round(totalmem() / 2 ** 20 / MEMORY_STEP_MIB) * MEMORY_STEP_MIB,
    agentVersion,
    nodeVersion: replaceableNodeVersion(),
    cgroupVersion: cgroupVersion(),
    container: inContainer(),
    hubMirror: settings?.hubMirror,
    addresses: own.map(({ address }) => address),
    singleAddresses: singles.map(({ address }) => address),
    networks: [...new Set(networks)],
    // systemd asks that the id itself stay on the machine.
    machineId: machineId && sha256(`oakum ${machineId}`).slice(0, 32),
    productUuid: inContainer() ? "" : await readLine("/sys/class/dmi/id/product_uuid"),
    hardwareAddresses,
  });
}
