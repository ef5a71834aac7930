// The VXLAN device through which pods' packets travel between nodes. It learns nothing and floods nothing. A route
// leads to the first address of another node's pod network, a neighbour entry gives that address the node's MAC
// address, and a forwarding entry sends frames for that MAC address to the node.

import { deepEqual } from "fast-equals";
import type { PodNetwork } from "../../../../../libs/api/index.js";
import { macAddressFor } from "../../../../../libs/base/mac-address.js";
import { normalAddress, withoutPrefix } from "../../../../../libs/base/networks.js";
import { sortedEntries } from "../../../../../libs/base/order.js";

export const TUNNEL = "vxlan.oakum";
export const TUNNEL_ID = 111;
export const TUNNEL_PORT = 4789;

/** The bytes that the outer IP header, UDP, VXLAN and the inner Ethernet header add to each packet. */
const OVERHEAD = { ipv4: 50, ipv6: 70 } as const;

export type Tunnel = Readonly<{
  /** The settings with which the device was made. To change one, it is made again. */
  fixed: Readonly<{ id: number; port: number; local: string; mac: string; learning: boolean }>;
  mtu: number;
  isUp: boolean;
  addresses: readonly string[];
  /** The MAC address of each gateway. */
  neighbours: Readonly<Record<string, string>>;
  /** The node's address for each MAC address. */
  destinations: Readonly<Record<string, string>>;
}>;

/** The input for `ip -batch`, and then for `bridge -batch`. */
export type TunnelCommands = Readonly<{ ip: readonly string[]; bridge: readonly string[] }>;

/** Every node derives the same MAC address from a node's address, so nodes need not tell each other theirs. */
function macOf(nodeAddress: string): string {
  return macAddressFor(normalAddress(nodeAddress));
}

/** No pod is given the first address of its network, so that stands for the node's end of the tunnel. */
export const gatewayOf = (podNetwork: string): string => withoutPrefix(podNetwork);

/** `nodeMtu` is that of the interface with the node's address. */
export function wantedTunnel({ ownAddress, ownNetworks, routes }: PodNetwork, nodeMtu: number): Tunnel {
  const local = normalAddress(ownAddress);
  const others = sortedEntries(routes);
  return {
    fixed: { id: TUNNEL_ID, port: TUNNEL_PORT, local, mac: macOf(local), learning: false },
    mtu: nodeMtu - OVERHEAD[local.includes(":") ? "ipv6" : "ipv4"],
    isUp: true,
    // The node calls other nodes' pods from these addresses, so that the answers come back through the tunnel too.
    addresses: ownNetworks.map((network) => `${gatewayOf(network)}/${network.includes(":") ? 128 : 32}`),
    neighbours: Object.fromEntries(others.map(([network, node]) => [gatewayOf(network), macOf(node)])),
    destinations: Object.fromEntries(others.map(([, node]) => [macOf(node), normalAddress(node)])),
  };
}

/** Returns the arguments of `ip` that make the device. */
export function creationOf({ fixed: { id, port, local, mac } }: Tunnel): string {
  return `link add name ${TUNNEL} address ${mac} type vxlan id ${id} dstport ${port} local ${local} nolearning`;
}

type Entries = Readonly<Record<string, string>>;

const differing = (entries: Entries, others: Entries): [string, string][] =>
  Object.entries(entries).filter(([key, value]) => others[key] !== value);

/** Returns the commands that bring an existing device to what is wanted. Without `found`, they are for a new one. */
export function settingsOf(wanted: Tunnel, found?: Tunnel): TunnelCommands {
  const { mtu, isUp, addresses = [], neighbours = {}, destinations = {} } = found ?? {};
  const device = `dev ${TUNNEL}`;
  const strayAddresses = addresses.filter((address) => !wanted.addresses.includes(address));
  const missingAddresses = wanted.addresses.filter((address) => !addresses.includes(address));
  // The kernel drops a device's neighbours together with its last address.
  const kept = strayAddresses.length > 0 ? {} : neighbours;
  return {
    ip: [
      ...(isUp && mtu === wanted.mtu ? [] : [`link set ${device} mtu ${wanted.mtu} up`]),
      ...differing(neighbours, wanted.neighbours).map(([gateway]) => `neighbour delete ${gateway} ${device}`),
      ...missingAddresses.map((address) => `address replace ${address} ${device}`),
      ...strayAddresses.map((address) => `address delete ${address} ${device}`),
      ...differing(wanted.neighbours, kept).map(
        ([gateway, mac]) => `neighbour replace ${gateway} lladdr ${mac} ${device} nud permanent`,
      ),
    ],
    bridge: [
      ...differing(destinations, wanted.destinations).map(([mac, node]) => `fdb delete ${mac} ${device} dst ${node}`),
      ...differing(wanted.destinations, destinations).map(([mac, node]) => `fdb replace ${mac} ${device} dst ${node}`),
    ],
  };
}

/** Whether the device that the host has, if any, can be changed in place. */
export function canKeep(wanted: Tunnel, found: Tunnel | undefined): boolean {
  return deepEqual(wanted.fixed, found?.fixed);
}

/** Returns the commands that give the host the wanted device. There are none if it has that. */
export function diffTunnel(wanted: Tunnel, found: Tunnel | undefined): TunnelCommands {
  if (canKeep(wanted, found)) return settingsOf(wanted, found);
  const { ip, bridge } = settingsOf(wanted);
  return { ip: [...(found ? [`link delete ${TUNNEL}`] : []), creationOf(wanted), ...ip], bridge };
}
