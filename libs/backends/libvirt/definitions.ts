// Writes the XML that libvirt is given, and reads back what oakum needs of it. A key with `$` is an attribute.
import { XMLBuilder, XMLParser } from "fast-xml-parser";
import type { InstanceSpec, LibvirtSettings, NetworkDescription } from "../../api/index.js";
import type { Network } from "../../base/networks.js";
import { addressIn, numberOf, parseNetwork } from "../../base/networks.js";
import type { InstanceLink } from "../network-config.js";

/** What oakum keeps in the metadata of a domain or a network. */
type Tags = Readonly<Partial<{ owner: string; machine: string; zone: string }>>;

/** What oakum reads of a domain or a network. `address` is a network's gateway. */
export type LibvirtDefinition = Tags & Readonly<{ uuid?: string; address?: string }>;

export type LibvirtVolume = Readonly<{ path: string; format: string; capacity: number }>;

export type DomainDisk = Readonly<{ path: string; format: string; serial: string; readOnly?: boolean }>;

type DomainParts = Readonly<{
  owner: string;
  settings: LibvirtSettings;
  /** The first is the one to boot from. */
  disks: readonly DomainDisk[];
  links: readonly InstanceLink[];
  /** The file on the daemon's machine that gets all output of the serial port. */
  consoleLog: string;
}>;

const DEFAULT_MEMORY = 2 * 1024 ** 3;
const DEFAULT_CORES = 2;
/** libvirt refuses a longer range. */
const MAX_DHCP_RANGE = 65_000n;
const MAX_SERIAL_LENGTH = 20;
const XML_OPTIONS = { ignoreAttributes: false, attributeNamePrefix: "$" };

function toXml(root: object): string {
  return new XMLBuilder({ ...XML_OPTIONS, suppressEmptyNode: true, suppressBooleanAttributes: false }).build(root);
}

function metadataOf(tags: Tags): object {
  const attributes = Object.entries(tags).map(([name, value]) => [`$${name}`, value]);
  return { "oakum:tags": { "$xmlns:oakum": "urn:oakum:v1", ...Object.fromEntries(attributes) } };
}

/** Parses the XML of a domain or a network. */
export function readDefinition(xml: string): LibvirtDefinition {
  const { domain, network } = new XMLParser({ ...XML_OPTIONS, parseTagValue: false }).parse(xml);
  const root = domain ?? network;
  const { $owner: owner, $machine: machine, $zone: zone } = root?.metadata?.["oakum:tags"] ?? {};
  return { owner, machine, zone, uuid: root?.uuid, address: network?.ip?.$address };
}

export function readVolume(xml: string): LibvirtVolume {
  const { target, capacity } = new XMLParser(XML_OPTIONS).parse(xml).volume;
  return { path: target.path, format: target.format?.$type === "qcow2" ? "qcow2" : "raw", capacity: capacity["#text"] };
}

export function poolXml(name: string, path: string): string {
  return toXml({ pool: { $type: "dir", name, target: { path } } });
}

/** DHCP gives out the addresses on the larger side of the gateway. */
function dhcpRange(network: Network, gateway: bigint): object {
  const isInLowerHalf = gateway - network.first < network.last - gateway;
  const first = isInLowerHalf ? gateway + 1n : network.first + 1n;
  const last = isInLowerHalf ? network.last - 1n : gateway - 1n;
  const end = last - first > MAX_DHCP_RANGE ? first + MAX_DHCP_RANGE : last;
  return { $start: addressIn(network, first), $end: addressIn(network, end) };
}

/** Returns a NAT network. `uuid` is that of the existing network, if this definition is to replace one. */
export function networkXml(name: string, { cidr, gateway }: NetworkDescription, owner: string, uuid?: string): string {
  const network = parseNetwork(cidr);
  if (network === undefined) throw new Error(`${cidr} is not a network`);
  const ip = {
    $family: network.bytes === 4 ? "ipv4" : "ipv6",
    $address: gateway,
    $prefix: network.prefix,
    dhcp: { range: dhcpRange(network, numberOf(gateway)) },
  };
  return toXml({ network: { name, uuid, metadata: metadataOf({ owner }), forward: { $mode: "nat" }, ip } });
}

function osElement(architecture: string | undefined): object {
  if (architecture === "arm64")
    return { $firmware: "efi", type: { $arch: "aarch64", $machine: "virt", "#text": "hvm" } };
  return { type: { $arch: "x86_64", $machine: "q35", "#text": "hvm" } };
}

/** Every disk is virtio, the seed too, because cloud kernels have no other disk driver. */
function diskElement({ path, format, serial, readOnly }: DomainDisk, index: number): object {
  const letter = String.fromCharCode("a".charCodeAt(0) + index);
  const disk: Record<string, unknown> = {
    $type: "file",
    $device: "disk",
    driver: { $name: "qemu", $type: format },
    source: { $file: path },
    target: { $dev: `vd${letter}`, $bus: "virtio" },
    serial: serial.slice(0, MAX_SERIAL_LENGTH),
  };
  if (index === 0) disk.boot = { $order: 1 };
  if (readOnly) disk.readonly = "";
  return disk;
}

/** A machine with no links of its own is put on the Provider's default network. */
function interfaceElements({ settings, links }: DomainParts): object[] {
  const model = { $type: "virtio" };
  if (links.length === 0) return [{ $type: "network", source: { $network: settings.network }, model }];
  return links.map(({ joins, mac }) => {
    const device = { mac: { $address: mac }, model };
    if ("network" in joins) return { $type: "network", source: { $network: joins.network }, ...device };
    return { $type: "bridge", source: { $bridge: joins.bridge }, ...device };
  });
}

export function domainXml(name: string, spec: InstanceSpec, parts: DomainParts): string {
  const { owner, settings, disks, consoleLog } = parts;
  const { cores, memory, architecture } = spec.constraints ?? {};
  const domain = {
    $type: settings.acceleration ? "kvm" : "qemu",
    name,
    uuid: spec.machineUid,
    title: `${spec.project}/${spec.name}`,
    metadata: metadataOf({ owner, machine: spec.machineUid, zone: spec.zone }),
    memory: { $unit: "b", "#text": memory || DEFAULT_MEMORY },
    vcpu: cores || DEFAULT_CORES,
    os: osElement(architecture),
    features: { acpi: "" },
    cpu: { $mode: settings.acceleration ? "host-passthrough" : "maximum" },
    devices: {
      disk: disks.map(diskElement),
      interface: interfaceElements(parts),
      serial: { $type: "pty", log: { $file: consoleLog, $append: "on" } },
      // Without a video device, the boot loader of Debian's cloud images resets the machine over and over.
      video: architecture === "arm64" ? undefined : { model: { $type: "vga" } },
      rng: { $model: "virtio", backend: { $model: "random", "#text": "/dev/urandom" } },
    },
  };
  return toXml({ domain });
}
