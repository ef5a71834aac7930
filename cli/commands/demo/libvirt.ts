import { XMLParser } from "fast-xml-parser";
import type { LibvirtSettings } from "../../../libs/api/index.js";
import { Virsh } from "../../../libs/backends/libvirt/virsh.js";
import { messageOf } from "../../../libs/base/errors.js";
import { addressIn, numberOf, parseNetwork } from "../../../libs/base/networks.js";
import { findProgram } from "../../../libs/base/programs.js";
import type { Cleanup } from "../../server/cleanup.js";

/** `gateway` is this machine's address on the guests' network, and `apiAddress` one that no guest gets. */
export type GuestNetwork = Readonly<{ gateway: string; apiAddress: string }>;
type Ip = Readonly<{ address?: string; netmask?: string; prefix?: string; family?: string; dhcp?: unknown }>;

const PACKAGE_OF_PROGRAM = { virsh: "libvirt-clients", genisoimage: "genisoimage" };

/** The API gets the highest address that neither the network's definition nor a lease mentions. */
export function chooseAddresses(definition: string, leases: string): GuestNetwork | undefined {
  const parser = new XMLParser({ ignoreAttributes: false, attributeNamePrefix: "", isArray: (tag) => tag === "ip" });
  const { ip = [] }: { ip?: (Ip | string)[] } = parser.parse(definition).network ?? {};
  const served = ip.find((each): each is Ip => typeof each === "object" && each.family !== "ipv6" && "dhcp" in each);
  const { address: gateway, netmask = "255.255.255.0", prefix } = served ?? {};
  const range = parseNetwork(`${gateway}/${prefix ?? numberOf(netmask).toString(2).replaceAll("0", "").length}`);
  if (gateway === undefined || range === undefined) return undefined;
  const taken = new Set((definition.replace(/<range [^>]*>/g, "") + leases).match(/\d+(\.\d+){3}/g));
  for (let number = range.last - 1n; number > range.first; number--) {
    if (!taken.has(addressIn(range, number))) return { gateway, apiAddress: addressIn(range, number) };
  }
  return undefined;
}

/** Fails unless guests can boot. The API's address is kept from them until the cleanup. */
export async function prepareLibvirt(
  { uri, network, acceleration }: Pick<LibvirtSettings, "uri" | "network" | "acceleration">,
  cleanup: Cleanup,
): Promise<GuestNetwork> {
  const missing = Object.entries(PACKAGE_OF_PROGRAM).flatMap(([program, name]) => (findProgram(program) ? [] : name));
  if (missing.length > 0) {
    const all = [...missing, ...(findProgram("virsh") ? [] : ["libvirt-daemon-system", "qemu-system", "dnsmasq-base"])];
    throw new Error(`the demo's machines need libvirt; on Debian, run \`apt-get install ${all.join(" ")}\``);
  }
  // The cleanup comes after Ctrl-C, so that must not stop these calls.
  const virsh = new Virsh(uri, new AbortController().signal);
  const ask = (args: string[], fault: string, remedy: string): Promise<string> =>
    virsh.run(...args).catch((cause: unknown) => {
      throw new Error(`${fault} (${messageOf(cause)}); ${remedy}`, { cause });
    });

  const daemon = "install and start libvirt-daemon-system, and be root or in the group libvirt";
  const active = await ask(["net-list", "--name"], `libvirt does not answer at ${uri}`, daemon);
  if (!active.split(/\s+/).includes(network))
    throw new Error(`libvirt's network ${network} is not running; run \`virsh --connect ${uri} net-start ${network}\``);
  if (acceleration)
    await ask(["domcapabilities", "--virttype", "kvm"], "libvirt cannot use KVM", "add --no-acceleration to emulate");
  else await ask(["domcapabilities", "--virttype", "qemu"], "libvirt has no emulator", "install qemu-system");

  const chosen = chooseAddresses(await virsh.run("net-dumpxml", network), await virsh.run("net-dhcp-leases", network));
  if (chosen === undefined)
    throw new Error(`libvirt's network ${network} has no IPv4 address to hand out; give it a DHCP range`);
  const mac = `02:6f:${numberOf(chosen.apiAddress).toString(16).padStart(8, "0").match(/../g)?.join(":")}`;
  const reservation = `<host mac="${mac}" ip="${chosen.apiAddress}"/>`;
  const update = (verb: string): Promise<string> =>
    virsh.run("net-update", network, verb, "ip-dhcp-host", reservation, "--live");
  await update("add");
  cleanup.add(() => update("delete"));
  return chosen;
}
