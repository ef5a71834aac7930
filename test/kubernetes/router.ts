// A router between the subnets of `twoSubnetsLayer`, which is as strict as the network of a cloud.
import { ROUTER_NUMBER, SUBNET_PREFIXES } from "./layer.js";

export const SUBNETS = SUBNET_PREFIXES.map((prefix) => `${prefix}.0/24`);

/** The number of the IP protocol. */
export const VRRP = 112;

const RULES = `table ip cloud {
  counter tunnelled {}
  chain forward {
    type filter hook forward priority filter; policy drop;
    ip protocol ${VRRP} drop
    udp dport 4789 counter name tunnelled
    iifname side0 oifname side1 ip saddr ${SUBNETS[0]} ip daddr ${SUBNETS[1]} accept
    iifname side1 oifname side0 ip saddr ${SUBNETS[1]} ip daddr ${SUBNETS[0]} accept
  }
}`;

/** Returns the number of the subnet that a host's second interface is in, and its address there. */
export function placeOf({ address }) {
  const last = Number(address.split(".")[3]);
  return { side: last % 2, address: `${SUBNET_PREFIXES[last % 2]}.${last}` };
}

/** Makes a bare host the router. It forwards only between the two subnets, and only inside its own namespace. */
export async function startRouter(host) {
  await host.install("nftables");
  await host.run(["nft", "--file", "-"], RULES);
  await host.sh("ip link delete host1; echo 1 >/proc/sys/net/ipv4/ip_forward");
  for (const [side, prefix] of SUBNET_PREFIXES.entries()) {
    await host.sh(`ip link add side${side} link host0 up type macvlan mode bridge
      ip address add ${prefix}.${ROUTER_NUMBER}/24 dev side${side}`);
  }
}

/** Resolves to the number of packets that a named counter of nftables has seen on a host. */
export async function packetsCounted(host, table, counter) {
  const listing = await host.run(["nft", "list", "counter", "ip", table, counter]);
  return Number(/packets (\d+)/.exec(listing)[1]);
}
