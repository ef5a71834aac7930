// Reads the host's network devices, from which the provisioner plans bridges for containers.
import { NetworkInterface } from "../../../../libs/api/index.js";
import { run } from "../../../../libs/base/programs.js";
import { VIRTUAL_DEVICE } from "../drivers/facts.js";

export type LinkAddress = Readonly<{
  local: string;
  prefixlen: number;
  scope: string;
  dynamic?: boolean;
  broadcast?: string;
}>;

/** A network device, as `ip -json -details address` prints it. */
export type Link = Readonly<{
  ifname: string;
  link_type: string;
  address?: string;
  mtu: number;
  master?: string;
  link?: string;
  linkinfo?: Readonly<{ info_kind?: string; info_data?: Readonly<{ id?: number }> }>;
  addr_info: readonly LinkAddress[];
}>;

/** The default bridges of LXD and libvirt. */
const PRIVATE_BRIDGE = /^(lxdbr0|virbr0)$/;

export async function readLinks(): Promise<Link[]> {
  return JSON.parse(await run(["ip", "-json", "-details", "address", "show"]));
}

export const globalAddresses = ({ addr_info }: Link): LinkAddress[] =>
  addr_info.filter(({ scope }) => scope === "global");

function typeOf({ link_type, linkinfo }: Link): string {
  const kind = linkinfo?.info_kind ?? "";
  if (["bridge", "bond", "vlan"].includes(kind)) return kind;
  if (link_type === "loopback") return "loopback";
  return link_type === "ether" ? "ethernet" : "other";
}

/**
 * Describes the host's own devices. It leaves out those of pods and containers, and tunnels, which no bridge can take.
 */
export function interfacesOf(links: readonly Link[]): NetworkInterface[] {
  const own = links.filter(
    (link) => typeOf(link) !== "other" && (PRIVATE_BRIDGE.test(link.ifname) || !VIRTUAL_DEVICE.test(link.ifname)),
  );
  return own.map((link) => {
    const type = typeOf(link);
    const addresses = globalAddresses(link);
    return NetworkInterface.fromPartial({
      type,
      name: link.ifname,
      mac: link.address,
      mtu: link.mtu,
      parent: link.master ?? (type === "vlan" ? link.link : ""),
      vlan: type === "vlan" ? link.linkinfo?.info_data?.id : 0,
      addresses: addresses.map(({ local, prefixlen }) => `${local}/${prefixlen}`),
      method: addresses.some(({ dynamic }) => dynamic) ? "dhcp" : "static",
    });
  });
}
