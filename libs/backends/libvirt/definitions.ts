// The XML that libvirt is given, and the tags that are read back from it.
import { XMLBuilder, XMLParser } from "fast-xml-parser";
import type { InstanceSpec, LibvirtSettings, NetworkDescription, NetworkInterface } from "../../api/index.js";
import { addressIn, numberOf, parseNetwork } from "../../base/networks.js";
import { subnetsIn } from "../backend.js";

export type Tags = Readonly<Partial<{ owner: string; machine: string; zone: string }>>;
export type Disk = Readonly<{ path: string; format: string; serial: string; readOnly?: boolean }>;

const GIB = 1024 ** 3;
const OPTIONS = { ignoreAttributes: false, attributeNamePrefix: "$" };

const toXml = (root: object): string =>
  new XMLBuilder({ ...OPTIONS, suppressEmptyNode: true, suppressBooleanAttributes: false }).build(root);

function metadataOf(tags: Tags): object {
  const attributes = Object.entries(tags).map(([name, value]) => [`$${name}`, value]);
  return { "oakum:tags": { "$xmlns:oakum": "urn:oakum:v1", ...Object.fromEntries(attributes) } };
}

/** Of a domain or a network. */
export function readDefinition(xml: string): Tags & Readonly<{ uuid?: string; address?: string }> {
  const { domain, network } = new XMLParser({ ...OPTIONS, parseTagValue: false }).parse(xml);
  const { $owner: owner, $machine: machine, $zone: zone } = (domain ?? network)?.metadata?.["oakum:tags"] ?? {};
  return { owner, machine, zone, uuid: (domain ?? network)?.uuid, address: network?.ip?.$address };
}

export function poolXml(name: string, path: string): string {
  return toXml({ pool: { $type: "dir", name, target: { path } } });
}

export function networkXml(name: string, { cidr, gateway }: NetworkDescription, owner: string, uuid?: string): string {
  const network = parseNetwork(cidr);
  if (network === undefined) throw new Error(`${cidr} is not a network`);
  const own = numberOf(gateway);
  const [first, last] =
    own - network.first < network.last - own ? [own + 1n, network.last - 1n] : [network.first + 1n, own - 1n];
  // libvirt refuses a longer range.
  const end = last - first > 65_000n ? first + 65_000n : last;
  const ip = {
    $family: network.bytes === 4 ? "ipv4" : "ipv6",
    $address: gateway,
    $prefix: network.prefix,
    dhcp: { range: { $start: addressIn(network, first), $end: addressIn(network, end) } },
  };
  return toXml({ network: { name, uuid, metadata: metadataOf({ owner }), forward: { $mode: "nat" }, ip } });
}

export function domainXml(
  name: string,
  spec: InstanceSpec,
  parts: Readonly<{
    owner: string;
    settings: LibvirtSettings;
    disks: readonly Disk[];
    interfaces: readonly NetworkInterface[];
  }>,
): string {
  const { owner, settings, disks, interfaces } = parts;
  const { cores, memory, architecture } = spec.constraints ?? {};
  const networks = subnetsIn(spec).map(({ id }) => id);
  const nics = [
    ...(networks.length + interfaces.length > 0 ? networks : [settings.network]).map(($network) => ({
      $type: "network",
      source: { $network },
    })),
    ...interfaces.map(({ parent, mac }) => ({ $type: "bridge", source: { $bridge: parent }, mac: { $address: mac } })),
  ];
  const isArm = architecture === "arm64";
  const domain = {
    $type: settings.acceleration ? "kvm" : "qemu",
    name,
    uuid: spec.machineUid,
    title: `${spec.project}/${spec.name}`,
    metadata: metadataOf({ owner, machine: spec.machineUid, zone: spec.zone }),
    memory: { $unit: "b", "#text": memory || 2 * GIB },
    vcpu: cores || 2,
    os: {
      ...(isArm && { $firmware: "efi" }),
      type: { $arch: isArm ? "aarch64" : "x86_64", $machine: isArm ? "virt" : "q35", "#text": "hvm" },
    },
    features: { acpi: "" },
    cpu: { $mode: settings.acceleration ? "host-passthrough" : "maximum" },
    devices: {
      // All are virtio, the seed too: cloud kernels have no other disk driver.
      disk: disks.map(({ path, format, serial, readOnly }, at) => ({
        $type: "file",
        $device: "disk",
        driver: { $name: "qemu", $type: format },
        source: { $file: path },
        target: { $dev: `vd${String.fromCharCode(97 + at)}`, $bus: "virtio" },
        serial: serial.slice(0, 20),
        ...(at === 0 && { boot: { $order: 1 } }),
        ...(readOnly && { readonly: "" }),
      })),
      interface: nics.map((nic) => ({ ...nic, model: { $type: "virtio" } })),
      serial: { $type: "pty" },
      rng: { $model: "virtio", backend: { $model: "random", "#text": "/dev/urandom" } },
    },
  };
  return toXml({ domain });
}

export function readVolume(xml: string): Readonly<{ path: string; format: string; capacity: number }> {
  const { target, capacity } = new XMLParser(OPTIONS).parse(xml).volume;
  return { path: target.path, format: target.format?.$type === "qcow2" ? "qcow2" : "raw", capacity: capacity["#text"] };
}
