import type { PodNetwork } from "../../../../../libs/api/index.js";
import { isAddress, parseNetwork } from "../../../../../libs/base/networks.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import { FAMILIES, namedSet, removalOf } from "../firewall/ruleset.js";
import { UNIT_FOLDER } from "../host/boot-unit.js";
import type { OwnFile } from "../host/own-files.js";
import { creationOf, gatewayOf, settingsOf, TUNNEL, TUNNEL_ID, TUNNEL_PORT, type Tunnel } from "./tunnel.js";

export const NETWORK_NAME = "oakum";
export const BRIDGE = "cni0";
/** Marks oakum's routes. No known routing daemon uses this number. */
export const ROUTE_PROTOCOL = "111";
export const PODS_TABLE = "inet oakum-pods";
export const CNI_PATH = "/etc/cni/net.d/10-oakum.conflist";
export const RULES_PATH = "/etc/oakum-agent/pod-network.nft";
export const ROUTES_PATH = "/etc/oakum-agent/pod-network.routes";
const DESTINATIONS_PATH = "/etc/oakum-agent/pod-network.fdb";

const UNIT = "oakum-pod-network";

/** The agent runs as root, so it checks again what the hub has checked. */
export function checkPodNetwork({ clusterNetworks, ownNetworks, ownAddress, routes, nodeAddresses }: PodNetwork): void {
  const networks = [...clusterNetworks, ...ownNetworks, ...Object.keys(routes)];
  const addresses = [ownAddress, ...nodeAddresses, ...Object.values(routes)];
  const invalid = networks.find((text) => !parseNetwork(text)) ?? addresses.find((text) => !isAddress(text));
  if (invalid !== undefined) throw new Error(`${JSON.stringify(invalid)} cannot be part of a pod network`);
}

export function cniConfig({ ownNetworks }: PodNetwork, mtu: number): string {
  const ipam = {
    type: "host-local",
    ranges: ownNetworks.map((subnet) => [{ subnet }]),
    routes: ownNetworks.map((subnet) => ({ dst: subnet.includes(":") ? "::/0" : "0.0.0.0/0" })),
  };
  const plugins = [
    // A Node that is made again gets other networks, which `forceAddress` lets the bridge take.
    { type: "bridge", bridge: BRIDGE, isGateway: true, forceAddress: true, hairpinMode: true, mtu, ipam },
    { type: "portmap", capabilities: { portMappings: true } },
  ];
  return `${JSON.stringify({ cniVersion: "1.0.0", name: NETWORK_NAME, plugins }, undefined, 2)}\n`;
}

export const asLines = (lines: readonly string[]): string => lines.map((line) => `${line}\n`).join("");

/** Returns the next hop for each network of another node's pods. */
export function nextHops({ routes, tunnelled }: PodNetwork): Record<string, string> {
  return tunnelled ? Object.fromEntries(Object.keys(routes).map((network) => [network, gatewayOf(network)])) : routes;
}

/** Returns the arguments of `ip` that set one route. */
export function routeCommand(network: string, via: string, tunnelled: boolean): string[] {
  const device = tunnelled ? ["dev", TUNNEL, "onlink"] : [];
  return ["route", "replace", network, "via", via, ...device, "proto", ROUTE_PROTOCOL];
}

/** Returns the files from which the routes, and the tunnel if there is one, are set up at boot. */
export function bootLists(pods: PodNetwork, tunnel: Tunnel | undefined): OwnFile[] {
  const listAt = (path: string, lines: readonly string[]): OwnFile => ({
    path,
    content: OWN_FILE_HEADER + asLines(lines),
  });
  const routes = sortedEntries(nextHops(pods)).map(([to, via]) =>
    routeCommand(to, via, tunnel !== undefined).join(" "),
  );
  if (tunnel === undefined) return [listAt(ROUTES_PATH, routes)];
  const { ip, bridge } = settingsOf(tunnel);
  return [listAt(ROUTES_PATH, [...ip, ...routes]), listAt(DESTINATIONS_PATH, bridge)];
}

/**
 * The kernel unwraps whatever reaches the tunnel's port, so only nodes may send there. A pod must not either, as its
 * packets would be masqueraded, and pass for its node's. These rules hold even where oakum manages no firewall.
 */
function tunnelGuard({ ownAddress, nodeAddresses }: PodNetwork): string[] {
  // The tunnel's id is the 24 bits that begin 96 bits into the UDP header.
  const isForTunnel = `udp dport ${TUNNEL_PORT} @th,96,24 ${TUNNEL_ID}`;
  return FAMILIES.filter(({ contains }) => contains(ownAddress)).flatMap(({ match, type, contains }) => [
    namedSet("tunnel_ends", type, nodeAddresses.filter(contains)),
    "chain tunnel_input {",
    "type filter hook input priority filter;",
    `${isForTunnel} ${match} saddr != @tunnel_ends drop`,
    `${isForTunnel} ${match} daddr != ${ownAddress} drop`,
    "}",
    "chain tunnel_forward {",
    "type filter hook forward priority filter;",
    `${isForTunnel} ${match} daddr @tunnel_ends drop`,
    "}",
  ]);
}

/** Returns a script that replaces the pod network's table in one transaction. `members` are all addresses of nodes. */
export function podRuleset(network: PodNetwork, members: readonly string[]): string {
  const { clusterNetworks, nodeAddresses, guarded, tunnelled } = network;
  // A network that needs the tunnel drops a packet with a pod's address, even on its way to a node.
  const directNodes = tunnelled ? [] : nodeAddresses;
  const sets: string[] = [];
  const leaving: string[] = [];
  const arriving: string[] = [];
  for (const { match, type, contains } of FAMILIES) {
    const pods = clusterNetworks.find(contains);
    if (pods === undefined) continue;
    const multicast = match === "ip" ? "224.0.0.0/4" : "ff00::/8";
    sets.push(namedSet(`direct_${match}`, type, [pods, multicast, ...directNodes.filter(contains)]));
    leaving.push(`${match} saddr ${pods} ${match} daddr != @direct_${match} masquerade`);
    // A pod's answer to any other address would not come back through the tunnel.
    if (tunnelled) leaving.push(`oifname "${TUNNEL}" ${match} saddr != ${pods} masquerade`);
    if (!guarded) continue;
    sets.push(namedSet(`inside_${match}`, type, [pods, ...[...nodeAddresses, ...members].filter(contains)]));
    arriving.push(`${match} daddr ${pods} ${match} saddr != @inside_${match} drop`);
  }

  const chains = ["chain postrouting {", "type nat hook postrouting priority srcnat;", ...leaving, "}"];
  if (guarded) {
    // A packet that a Service or a host port sends to a pod has had its destination changed.
    const accepted = ["ct state established,related accept", "ct status dnat accept"];
    chains.push("chain forward {", "type filter hook forward priority filter;", ...accepted, ...arriving, "}");
  }
  if (tunnelled) chains.push(...tunnelGuard(network));
  return `${OWN_FILE_HEADER}${removalOf(PODS_TABLE)}table ${PODS_TABLE} {\n${[...sets, ...chains].join("\n")}\n}\n`;
}

/** Returns the command lines that set the pod network up at boot. One that begins with a dash may fail. */
export function bootCommands(tunnel: Tunnel | undefined): string[] {
  const rules = `nft --file ${RULES_PATH}`;
  const routes = `ip -force -batch ${ROUTES_PATH}`;
  if (tunnel === undefined) return [rules, routes];
  // The agent may have made the device already.
  return [rules, `-ip ${creationOf(tunnel)}`, `bridge -force -batch ${DESTINATIONS_PATH}`, routes];
}

/** The unit that restores the routes and rules at boot. It is retried until the interface between the nodes is up. */
export function bootUnitFiles(tunnel: Tunnel | undefined): OwnFile[] {
  const commands = bootCommands(tunnel).map((command) => `ExecStart=${command}`);
  return [
    {
      path: `${UNIT_FOLDER}/${UNIT}.service`,
      content: `${OWN_FILE_HEADER}[Unit]
Description=The routes and rules of the pod network
Wants=network-online.target
After=network-online.target nftables.service
StartLimitIntervalSec=0

[Service]
Type=oneshot
RemainAfterExit=yes
${commands.join("\n")}
Restart=on-failure
RestartSec=2
`,
    },
    {
      path: `${UNIT_FOLDER}/multi-user.target.d/${UNIT}.conf`,
      content: `${OWN_FILE_HEADER}[Unit]\nWants=${UNIT}.service\n`,
    },
  ];
}
