import type { PodNetwork } from "../../../../../libs/api/index.js";
import { isAddress, parseNetwork } from "../../../../../libs/base/networks.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import { FAMILIES, namedSet, removalOf } from "../firewall/ruleset.js";
import { UNIT_FOLDER } from "../host/boot-unit.js";
import type { OwnFile } from "../host/own-files.js";

export const NETWORK_NAME = "oakum";
export const BRIDGE = "cni0";
/** Marks oakum's routes. No known routing daemon uses this number. */
export const ROUTE_PROTOCOL = "111";
export const PODS_TABLE = "inet oakum-pods";
export const CNI_PATH = "/etc/cni/net.d/10-oakum.conflist";
export const RULES_PATH = "/etc/oakum-agent/pod-network.nft";
export const ROUTES_PATH = "/etc/oakum-agent/pod-network.routes";

const UNIT = "oakum-pod-network";

/** The agent runs as root, so it checks again what the hub has checked. */
export function checkPodNetwork({ clusterNetworks, ownNetworks, routes, nodeAddresses }: PodNetwork): void {
  const networks = [...clusterNetworks, ...ownNetworks, ...Object.keys(routes)];
  const addresses = [...nodeAddresses, ...Object.values(routes)];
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

/** Returns the routes as input for `ip -batch`. */
export function routeList({ routes }: PodNetwork): string {
  const lines = sortedEntries(routes).map(([to, via]) => `route replace ${to} via ${via} proto ${ROUTE_PROTOCOL}\n`);
  return OWN_FILE_HEADER + lines.join("");
}

/** Returns a script that replaces the pod network's table in one transaction. `members` are all addresses of nodes. */
export function podRuleset(
  { clusterNetworks, nodeAddresses, guarded }: PodNetwork,
  members: readonly string[],
): string {
  const sets: string[] = [];
  const leaving: string[] = [];
  const arriving: string[] = [];
  for (const { match, type, contains } of FAMILIES) {
    const pods = clusterNetworks.find(contains);
    if (pods === undefined) continue;
    const multicast = match === "ip" ? "224.0.0.0/4" : "ff00::/8";
    sets.push(namedSet(`direct_${match}`, type, [pods, multicast, ...nodeAddresses.filter(contains)]));
    leaving.push(`${match} saddr ${pods} ${match} daddr != @direct_${match} masquerade`);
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
  return `${OWN_FILE_HEADER}${removalOf(PODS_TABLE)}table ${PODS_TABLE} {\n${[...sets, ...chains].join("\n")}\n}\n`;
}

/** The unit that restores the routes and rules at boot. It is retried until the interface between the nodes is up. */
export const BOOT_FILES: readonly OwnFile[] = [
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
ExecStart=nft --file ${RULES_PATH}
ExecStart=ip -force -batch ${ROUTES_PATH}
Restart=on-failure
RestartSec=2
`,
  },
  {
    path: `${UNIT_FOLDER}/multi-user.target.d/${UNIT}.conf`,
    content: `${OWN_FILE_HEADER}[Unit]\nWants=${UNIT}.service\n`,
  },
];
