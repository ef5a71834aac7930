// The body of the request with which LXD makes an instance.
import type { InstanceSpec, LxdSettings, NetworkInterface } from "../../api/index.js";
import { instanceIdFor } from "../backend.js";
import { type InstanceLink, linksOf, networkConfigFor } from "../network-config.js";
import { networkName, OWNER_KEY } from "./resources.js";

export const MACHINE_KEY = "user.oakum.machine";

const FINGERPRINT = /^[0-9a-f]{12,64}$/;

function sourceOf(spec: InstanceSpec): object {
  const { source = "", server = "" } = spec.images[0] ?? {};
  const image = FINGERPRINT.test(source) ? { type: "image", fingerprint: source } : { type: "image", alias: source };
  return server ? { ...image, server, protocol: "simplestreams", mode: "pull" } : image;
}

function typeOf({ virtualMachines }: LxdSettings): "virtual-machine" | "container" {
  return virtualMachines ? "virtual-machine" : "container";
}

function nicOf({ name, mac, joins }: InstanceLink): object {
  const nic = { type: "nic", name, hwaddr: mac };
  if ("network" in joins) return { ...nic, network: networkName(joins.network) };
  return { ...nic, nictype: "bridged", parent: joins.bridge };
}

function devicesOf(spec: InstanceSpec, links: readonly InstanceLink[], defaultPool: string): object {
  const { rootDisk, rootDiskPool } = spec.constraints ?? {};
  const root: Record<string, string> = { type: "disk", path: "/", pool: rootDiskPool || defaultPool };
  if (rootDisk) root.size = `${rootDisk}B`;
  const devices: Record<string, object> = { root };

  for (const link of links) devices[link.name] = nicOf(link);

  for (const { name, id, pool, path } of spec.volumes) {
    const disk = { type: "disk", source: id, pool: pool || defaultPool };
    devices[`volume-${name}`] = path ? { ...disk, path } : disk;
  }
  return devices;
}

function configOf(spec: InstanceSpec, links: readonly InstanceLink[], settings: LxdSettings, owner: string): object {
  const tags = Object.entries(spec.tags).map(([key, value]) => [`user.tag.${key}`, value]);
  const config: Record<string, string | undefined> = {
    ...Object.fromEntries(tags),
    [OWNER_KEY]: owner,
    [MACHINE_KEY]: spec.machineUid,
    "boot.autostart": "true",
    "cloud-init.user-data": spec.boot?.userData,
  };
  const { cores, memory } = spec.constraints ?? {};
  if (links.length > 0) config["cloud-init.network-config"] = networkConfigFor(links, typeOf(settings));
  if (cores) config["limits.cpu"] = String(cores);
  if (memory) config["limits.memory"] = `${memory}B`;
  return config;
}

export function instanceRequest(
  spec: InstanceSpec,
  interfaces: readonly NetworkInterface[],
  settings: LxdSettings,
  owner: string,
): object {
  const links = linksOf(spec, interfaces);
  return {
    name: instanceIdFor("oakum", spec.machineUid),
    description: `${spec.project}/${spec.name}`,
    type: typeOf(settings),
    source: sourceOf(spec),
    profiles: [...settings.profiles, ...spec.profiles],
    devices: devicesOf(spec, links, settings.pool),
    config: configOf(spec, links, settings, owner),
  };
}
