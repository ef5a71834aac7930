// Checks that libvirt can run the demo's virtual machines, and reserves an address for the cluster's API.

import { XMLParser } from "fast-xml-parser";
import type { LibvirtSettings } from "../../../libs/api/index.js";
import { Virsh } from "../../../libs/backends/libvirt/virsh.js";
import { messageOf } from "../../../libs/base/errors.js";
import { addressIn, numberOf, parseNetwork } from "../../../libs/base/networks.js";
import { findProgram } from "../../../libs/base/programs.js";
import type { Cleanup } from "../../server/cleanup.js";

export type GuestNetwork = Readonly<{
  /** This machine's address on the guests' network. */
  gateway: string;
  /** An address on that network that no guest will be given. */
  apiAddress: string;
}>;

type DemoLibvirtSettings = Pick<LibvirtSettings, "uri" | "network" | "acceleration">;

/** An `<ip>` element of a network's XML definition. */
type IpElement = Readonly<{ address?: string; netmask?: string; prefix?: string; family?: string; dhcp?: unknown }>;

function findIpv4WithDhcp(definition: string): IpElement | undefined {
  const parser = new XMLParser({ ignoreAttributes: false, attributeNamePrefix: "", isArray: (tag) => tag === "ip" });
  // The parser returns an element without attributes or children as a string.
  const elements: (IpElement | string)[] = parser.parse(definition).network?.ip ?? [];
  return elements.filter((element) => typeof element === "object").find((ip) => ip.family !== "ipv6" && "dhcp" in ip);
}

function prefixLengthOf({ prefix, netmask = "255.255.255.0" }: IpElement): string {
  if (prefix !== undefined) return prefix;
  const oneBits = numberOf(netmask).toString(2).replaceAll("0", "");
  return String(oneBits.length);
}

/** Gives the API the highest address of the network that neither its XML definition nor a DHCP lease mentions. */
export function chooseAddresses(definition: string, leases: string): GuestNetwork | undefined {
  const ip = findIpv4WithDhcp(definition);
  if (ip?.address === undefined) return undefined;
  const network = parseNetwork(`${ip.address}/${prefixLengthOf(ip)}`);
  if (network === undefined) return undefined;

  // The two ends of the DHCP range are mentioned too, but they are not taken.
  const definitionWithoutRanges = definition.replace(/<range [^>]*>/g, "");
  const takenAddresses = new Set((definitionWithoutRanges + leases).match(/\d+(\.\d+){3}/g));

  for (let number = network.last - 1n; number > network.first; number--) {
    const address = addressIn(network, number);
    if (!takenAddresses.has(address)) return { gateway: ip.address, apiAddress: address };
  }
  return undefined;
}

function requirePrograms(): void {
  const hasVirsh = Boolean(findProgram("virsh"));
  const packages: string[] = [];
  if (!hasVirsh) packages.push("libvirt-clients");
  if (!findProgram("genisoimage")) packages.push("genisoimage");
  if (!hasVirsh) packages.push("libvirt-daemon-system", "qemu-system", "dnsmasq-base");

  if (packages.length > 0) {
    throw new Error(`the demo's machines need libvirt; on Debian, run \`apt-get install ${packages.join(" ")}\``);
  }
}

async function requireWorkingLibvirt(virsh: Virsh, { uri, network, acceleration }: DemoLibvirtSettings): Promise<void> {
  const runOrExplain = (args: string[], problem: string, remedy: string): Promise<string> =>
    virsh.run(...args).catch((cause: unknown) => {
      throw new Error(`${problem} (${messageOf(cause)}); ${remedy}`, { cause });
    });

  const activeNetworks = await runOrExplain(
    ["net-list", "--name"],
    `libvirt does not answer at ${uri}`,
    "install and start libvirt-daemon-system, and be root or in the group libvirt",
  );
  if (!activeNetworks.split(/\s+/).includes(network)) {
    throw new Error(`libvirt's network ${network} is not running; run \`virsh --connect ${uri} net-start ${network}\``);
  }

  if (acceleration) {
    await runOrExplain(
      ["domcapabilities", "--virttype", "kvm"],
      "libvirt cannot use KVM",
      "add --no-acceleration to emulate",
    );
  } else {
    await runOrExplain(["domcapabilities", "--virttype", "qemu"], "libvirt has no emulator", "install qemu-system");
  }
}

/** Keeps DHCP from handing out an address, by assigning it to a made-up MAC address that ends with its four bytes. */
async function reserveAddress(virsh: Virsh, network: string, address: string, cleanup: Cleanup): Promise<void> {
  const hexBytes = address.split(".").map((byte) => Number(byte).toString(16).padStart(2, "0"));
  const reservation = `<host mac="02:6f:${hexBytes.join(":")}" ip="${address}"/>`;

  await virsh.run("net-update", network, "add", "ip-dhcp-host", reservation, "--live");
  cleanup.add(() => virsh.run("net-update", network, "delete", "ip-dhcp-host", reservation, "--live"));
}

/** Fails unless guests can boot. The API's address stays reserved until the cleanup. */
export async function prepareLibvirt(settings: DemoLibvirtSettings, cleanup: Cleanup): Promise<GuestNetwork> {
  const { uri, network } = settings;
  requirePrograms();
  // The cleanup runs after Ctrl-C and still needs virsh, so virsh gets a signal that never aborts.
  const virsh = new Virsh(uri, new AbortController().signal);
  await requireWorkingLibvirt(virsh, settings);

  const definition = await virsh.run("net-dumpxml", network);
  const leases = await virsh.run("net-dhcp-leases", network);
  const addresses = chooseAddresses(definition, leases);
  if (addresses === undefined) {
    throw new Error(`libvirt's network ${network} has no IPv4 address to hand out; give it a DHCP range`);
  }

  await reserveAddress(virsh, network, addresses.apiAddress, cleanup);
  return addresses;
}
