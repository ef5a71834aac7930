import type { Firewall, FirewallRule } from "../../../../libs/api/index.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import { formatPortRange } from "../../../../libs/manifest/units.js";

export const TABLE = "inet oakum";

/** nft 1.0.6 has no `destroy`, and deleting a table that is not there would fail the whole load. */
export const REMOVE_TABLE = `add table ${TABLE}\ndelete table ${TABLE}\n`;

/** What a host needs to stay on its network and to hear replies, the hub's included. */
const ALWAYS = [
  "ct state established,related accept",
  'iifname "lo" accept',
  "icmp type { echo-request, destination-unreachable, time-exceeded, parameter-problem } accept",
  "icmpv6 type { echo-request, destination-unreachable, packet-too-big, time-exceeded, parameter-problem, " +
    "mld-listener-query, nd-router-solicit, nd-router-advert, nd-neighbor-solicit, nd-neighbor-advert } accept",
  "meta nfproto ipv4 udp sport 67 udp dport 68 accept",
  "ip6 saddr fe80::/10 udp sport 547 udp dport 546 accept",
];

const FAMILIES = [
  { match: "ip", type: "ipv4_addr", holds: (source: string): boolean => !source.includes(":") },
  { match: "ip6", type: "ipv6_addr", holds: (source: string): boolean => source.includes(":") },
];

/** Admission has checked all of these. The agent runs as root, so it checks again before they become nft's syntax. */
function word(text: string): string {
  if (!/^[A-Za-z0-9:][A-Za-z0-9._:/-]*$/.test(text))
    throw new Error(`${JSON.stringify(text)} cannot be part of a firewall rule`);
  return text;
}

/** `auto-merge` lets ranges overlap, which would otherwise fail the load. */
function namedSet(name: string, type: string, elements: readonly string[]): string {
  const content = elements.length > 0 ? ` elements = { ${[...new Set(elements)].map(word).join(", ")} };` : "";
  return `set ${name} { type ${type}; flags interval; auto-merge;${content} }`;
}

export function describeRule({ protocol, ports, from, fromCluster }: FirewallRule): string {
  const sources = [...from, ...(fromCluster ? ["the cluster's members"] : [])];
  return `${protocol} ${ports.map(formatPortRange).join(", ")} from ${sources.join(", ") || "anywhere"}`;
}

export function usesCluster(firewall: Firewall | undefined): boolean {
  return Object.values(firewall?.allow ?? {}).some((rule) => rule.fromCluster);
}

/** A script that replaces oakum's table, and nothing else, in one transaction. */
export function renderRuleset(firewall: Firewall, clusterAddresses: readonly string[]): string {
  const sets = usesCluster(firewall)
    ? FAMILIES.map(({ match, type, holds }) => namedSet(`cluster_${match}`, type, clusterAddresses.filter(holds)))
    : [];
  const rules = [...ALWAYS];
  for (const [index, [name, rule]] of sortedEntries(firewall.allow).entries()) {
    sets.push(namedSet(`rule${index}_ports`, "inet_service", rule.ports.map(formatPortRange)));
    const verdict = `${word(rule.protocol)} dport @rule${index}_ports accept comment "${word(name)}"`;
    if (rule.from.length === 0 && !rule.fromCluster) rules.push(verdict);
    for (const { match, type, holds } of FAMILIES) {
      if (rule.fromCluster) rules.push(`${match} saddr @cluster_${match} ${verdict}`);
      if (!rule.from.some(holds)) continue;
      sets.push(namedSet(`rule${index}_${match}`, type, rule.from.filter(holds)));
      rules.push(`${match} saddr @rule${index}_${match} ${verdict}`);
    }
  }
  const chain = ["chain input {", "type filter hook input priority filter; policy drop;", ...rules, "}"];
  return `${REMOVE_TABLE}table ${TABLE} {\n${[...sets, ...chain].join("\n")}\n}\n`;
}
