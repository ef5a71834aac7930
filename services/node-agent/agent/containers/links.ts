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

/** As `ip -json -details address` prints it. */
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

const PRIVATE_BRIDGE = /^(lxdbr0|virbr0)$/;

export async function readLinks(): Promise<Link[]> {
  return JSON.parse(await run(["ip", "-json", "-details", "address", "show"]));
}

export const globalAddresses = ({ addr_info }: Link): LinkAddress[] =>
  addr_info.filter(({ scope }) => scope === "global");

function typeOf({ link_type, linkinfo }: Link): string {
  const kind = linkinfo?.info_kind ?? "";
  if (["bridge", "bond", "vlan"].includes(kind)) return kind;
  return link_type === "loopback" ? "loopback" : link_type === "ether" ? "ethernet" : "other";
}

/** Without the devices of pods and containers, and without tunnels, which no bridge can take. */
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
