import type { Argv } from "../../../../../libs/base/programs.js";
import { TUNNEL, type Tunnel } from "./tunnel.js";

// The parts of what `ip -json` and `bridge -json` print that matter here.
type Link = Readonly<{
  ifname?: string;
  address: string;
  mtu: number;
  flags: readonly string[];
  linkinfo: Readonly<{
    info_data: Readonly<{ id: number; port: number; local?: string; local6?: string; learning?: boolean }>;
  }>;
  addr_info: readonly Readonly<{ local: string; prefixlen: number; scope: string }>[];
}>;
type Neighbour = Readonly<{ dst: string; lladdr: string }>;
type Destination = Readonly<{ mac: string; dst: string }>;

/** Resolves to the tunnel's device as the kernel has it, or to undefined if there is none. */
export async function readTunnel(run: (argv: Argv) => Promise<string>): Promise<Tunnel | undefined> {
  const list = async <T>(...argv: Argv): Promise<T[]> => JSON.parse((await run(argv)) || "[]") as T[];
  // Listing keeps a missing device apart from a failure of `ip`.
  const links = await list<Link>("ip", "-json", "-details", "address", "show", "type", "vxlan");
  const link = links.find(({ ifname }) => ifname === TUNNEL);
  if (link === undefined) return undefined;

  const neighbours = await list<Neighbour>("ip", "-json", "neighbour", "show", "dev", TUNNEL, "nud", "permanent");
  const destinations = await list<Destination>("bridge", "-json", "fdb", "show", "dev", TUNNEL);
  const { id, port, local, local6, learning = true } = link.linkinfo.info_data;
  const addresses = link.addr_info.filter(({ scope }) => scope === "global");
  return {
    fixed: { id, port, local: local ?? local6 ?? "", mac: link.address, learning },
    mtu: link.mtu,
    isUp: link.flags.includes("UP"),
    addresses: addresses.map((address) => `${address.local}/${address.prefixlen}`),
    neighbours: Object.fromEntries(neighbours.map(({ dst, lladdr }) => [dst, lladdr])),
    destinations: Object.fromEntries(destinations.map(({ mac, dst }) => [mac, dst])),
  };
}
