// The body of the request with which LXD makes an instance.
import type { InstanceSpec, LxdSettings, NetworkInterface } from "../../api/index.js";
import { instanceIdFor, subnetsIn } from "../backend.js";
import { networkConfigFor } from "../boot.js";
import { networkName, OWNER_KEY } from "./resources.js";

export const MACHINE_KEY = "user.oakum.machine";

const FINGERPRINT = /^[0-9a-f]{12,64}$/;

function sourceOf(spec: InstanceSpec): object {
  const { source = "", server = "" } = spec.images[0] ?? {};
  const image = FINGERPRINT.test(source) ? { type: "image", fingerprint: source } : { type: "image", alias: source };
  return server ? { ...image, server, protocol: "simplestreams", mode: "pull" } : image;
}

function devicesOf(spec: InstanceSpec, interfaces: readonly NetworkInterface[], defaultPool: string): object {
  const { rootDisk, rootDiskPool } = spec.constraints ?? {};
  const root: Record<string, string> = { type: "disk", path: "/", pool: rootDiskPool || defaultPool };
  if (rootDisk) root.size = `${rootDisk}B`;
  const devices: Record<string, object> = { root };

  const nics = [
    ...subnetsIn(spec).map(({ id }) => ({ network: networkName(id) })),
    ...interfaces.map(({ parent, mac }) => ({ nictype: "bridged", parent, hwaddr: mac })),
  ];
  for (const [index, nic] of nics.entries()) devices[`eth${index}`] = { type: "nic", name: `eth${index}`, ...nic };

  for (const { name, id, pool, path } of spec.volumes) {
    const disk = { type: "disk", source: id, pool: pool || defaultPool };
    devices[`volume-${name}`] = path ? { ...disk, path } : disk;
  }
  return devices;
}

function configOf(spec: InstanceSpec, interfaces: readonly NetworkInterface[], owner: string): object {
  const tags = Object.entries(spec.tags).map(([key, value]) => [`user.tag.${key}`, value]);
  const config: Record<string, string | undefined> = {
    ...Object.fromEntries(tags),
    [OWNER_KEY]: owner,
    [MACHINE_KEY]: spec.machineUid,
    "boot.autostart": "true",
    "cloud-init.user-data": spec.boot?.userData,
  };
  const { cores, memory } = spec.constraints ?? {};
  if (interfaces.length > 0) config["cloud-init.network-config"] = networkConfigFor(interfaces);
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
  return {
    name: instanceIdFor("oakum", spec.machineUid),
    description: `${spec.project}/${spec.name}`,
    type: settings.virtualMachines ? "virtual-machine" : "container",
    source: sourceOf(spec),
    profiles: [...settings.profiles, ...spec.profiles],
    devices: devicesOf(spec, interfaces, settings.pool),
    config: configOf(spec, interfaces, owner),
  };
}
