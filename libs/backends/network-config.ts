// An instance's network interfaces, and the settings with which cloud-init brings them up.

import type { InstanceSpec, NetworkInterface } from "../api/index.js";
import { macAddressFor } from "../base/mac-address.js";
import { subnetsIn } from "./backend.js";

/** One interface of an instance, which joins either a network of the provider or a bridge of the instance's host. */
export type InstanceLink = Readonly<{
  name: string;
  mac: string;
  joins: Readonly<{ network: string }> | Readonly<{ bridge: string }>;
  /** How the interface gets its addresses, in cloud-init's terms. */
  addressing: EthernetConfig;
}>;

type EthernetConfig = Readonly<Record<string, unknown>>;

/** Every network offers a default route. Each later interface's counts for this much less, so the first one's wins. */
const METRIC_STEP = 100;

function subnetAddressing(cidr: string, index: number): EthernetConfig {
  const dhcp = cidr.includes(":") ? "dhcp6" : "dhcp4";
  return { [dhcp]: true, [`${dhcp}-overrides`]: { "route-metric": (index + 1) * METRIC_STEP } };
}

function containerAddressing({ mtu, method, addresses, gateway, dns, routes }: NetworkInterface): EthernetConfig {
  const config: Record<string, unknown> = mtu > 0 ? { mtu } : {};
  if (method === "dhcp") return { ...config, dhcp4: true };

  const defaultRoute = { to: gateway.includes(":") ? "::/0" : "0.0.0.0/0", via: gateway };
  config.addresses = addresses;
  config.routes = gateway ? [defaultRoute, ...routes] : routes;
  if (dns.length > 0) config.nameservers = { addresses: dns };
  return config;
}

/**
 * Returns an instance's interfaces. A machine has one in each of its spaces, and a container has `interfaces` on its
 * host's bridges. If there are none, the provider's default network is used.
 */
export function linksOf(spec: InstanceSpec, interfaces: readonly NetworkInterface[]): InstanceLink[] {
  const inSubnets = subnetsIn(spec).map(({ id, space, cidr }, index) => ({
    name: `eth${index}`,
    mac: macAddressFor(`${spec.machineUid} ${space}`),
    joins: { network: id },
    addressing: subnetAddressing(cidr, index),
  }));
  const onBridges = interfaces.map((device) => ({
    name: device.name,
    mac: device.mac,
    joins: { bridge: device.parent },
    addressing: containerAddressing(device),
  }));
  return [...inSubnets, ...onBridges];
}

/**
 * Returns version 2 of cloud-init's network configuration. Without it, cloud-init brings up only the first interface.
 *
 * A virtual machine's kernel names the interfaces itself, so they are found by hardware address. A container's have
 * their names already, and netplan cannot find them by address, because a veth has no permanent one.
 */
export function networkConfigFor(links: readonly InstanceLink[], guest: "virtual-machine" | "container"): string {
  const ethernets = links.map(({ name, mac, addressing }) => {
    const identity = guest === "container" ? {} : { match: { macaddress: mac }, "set-name": name };
    return [name, { ...identity, ...addressing }];
  });
  return JSON.stringify({ version: 2, ethernets: Object.fromEntries(ethernets) });
}
