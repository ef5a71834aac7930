import type { Firewall, FirewallRule } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { formatPortRange } from "../../../../../libs/api/units.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { PROTOCOL_NUMBERS } from "../../../../../libs/model/profile/protocols.js";
import type { Members } from "../host/notes.js";
import { POD_INTERFACE_MATCHES } from "./pod-interfaces.js";

export const TABLE = "inet oakum";

/** nft 1.0.6 has no `destroy`, and deleting a table that is not there would fail the whole load. */
export const removalOf = (table: string): string => `add table ${table}\ndelete table ${table}\n`;
export const REMOVE_TABLE = removalOf(TABLE);
export const NO_MEMBERS: Members = { clusterAddresses: [], selectedAddresses: {} };

/** What a host needs to stay on its network and to hear replies, the hub's included. */
const ALWAYS = [
  "ct state established,related accept",
  // Tracking starts with the first rules, so a download that was open by then looks new. This cannot open a connection.
  "ct state new tcp dport >= 1024 tcp flags & (syn | rst | ack) == ack accept",
  'iifname "lo" accept',
  "icmp type { echo-request, destination-unreachable, time-exceeded, parameter-problem } accept",
  "icmpv6 type { echo-request, destination-unreachable, packet-too-big, time-exceeded, parameter-problem, " +
    "mld-listener-query, nd-router-solicit, nd-router-advert, nd-neighbor-solicit, nd-neighbor-advert } accept",
  "meta nfproto ipv4 udp sport 67 udp dport 68 accept",
  "ip6 saddr fe80::/10 udp sport 547 udp dport 546 accept",
];
const LOG_DROPS = 'limit rate 10/second log prefix "oakum drop: "';

export const FAMILIES = [
  { match: "ip", type: "ipv4_addr", holds: (source: string): boolean => !source.includes(":") },
  { match: "ip6", type: "ipv6_addr", holds: (source: string): boolean => source.includes(":") },
];

/** Admission has checked all of these. The agent runs as root, so it checks again before they become nft's syntax. */
export function word(text: string): string {
  if (!/^[A-Za-z0-9:][A-Za-z0-9._:/-]*$/.test(text))
    throw new Error(`${JSON.stringify(text)} cannot be part of a firewall rule`);
  return text;
}

/** `auto-merge` lets ranges overlap, which would otherwise fail the load. */
export function namedSet(name: string, type: string, elements: readonly string[]): string {
  const content = elements.length > 0 ? ` elements = { ${[...new Set(elements)].map(word).join(", ")} };` : "";
  return `set ${name} { type ${type}; flags interval; auto-merge;${content} }`;
}

export function describeRule(rule: FirewallRule): string {
  const { protocol, ports, from, fromCluster, fromSelector, fromPodInterfaces } = rule;
  const labels = sortedEntries(fromSelector?.matchLabels ?? {}).map((pair) => pair.join("="));
  const selected = labels.length > 0 ? `hosts with ${labels.join(",")}` : "the project's hosts";
  const sources = [...from, ...(fromCluster ? ["the cluster's members"] : []), ...(fromSelector ? [selected] : [])];
  if (fromPodInterfaces) sources.push("pods' interfaces");
  const what = ports.length > 0 ? `${protocol} ${ports.map(formatPortRange).join(", ")}` : `protocol ${protocol}`;
  return `${what} from ${sources.join(", ") || "anywhere"}`;
}

export function isFromAnywhere({ from, fromCluster, fromSelector, fromPodInterfaces }: FirewallRule): boolean {
  return from.length === 0 && !fromCluster && !fromSelector && !fromPodInterfaces;
}

export const logsDrops = (script: string): boolean => script.includes(LOG_DROPS);

/** A script that replaces oakum's table, and nothing else, in one transaction. */
export function renderRuleset(firewall: Firewall, { clusterAddresses, selectedAddresses }: Members): string {
  const sets = new Map<string, string>();
  const rules = [...ALWAYS];
  const use = (name: string, type: string, elements: readonly string[]): string => {
    sets.set(name, namedSet(name, type, elements));
    return `@${name}`;
  };
  for (const [index, [name, rule]] of sortedEntries(firewall.allow).entries()) {
    const { protocol, ports, from, fromCluster, fromSelector, fromPodInterfaces } = rule;
    const traffic =
      ports.length > 0
        ? `${word(protocol)} dport ${use(`rule${index}_ports`, "inet_service", ports.map(formatPortRange))}`
        : `meta l4proto ${PROTOCOL_NUMBERS.get(protocol) ?? word(protocol)}`;
    const verdict = `${traffic} accept comment "${word(name)}"`;
    // A selector that matches no host is an empty set, which lets nobody in.
    if (isFromAnywhere(rule)) rules.push(verdict);
    if (fromPodInterfaces) rules.push(...POD_INTERFACE_MATCHES.map((match) => `${match} ${verdict}`));
    for (const { match, type, holds } of FAMILIES) {
      const allow = (set: string, sources: readonly string[]): unknown =>
        rules.push(`${match} saddr ${use(`${set}_${match}`, type, sources.filter(holds))} ${verdict}`);
      if (fromCluster) allow("cluster", clusterAddresses);
      if (fromSelector) allow(`selected${index}`, entryOf(selectedAddresses, name)?.items ?? []);
      if (from.some(holds)) allow(`rule${index}`, from);
    }
  }
  if (firewall.logDrops) rules.push(LOG_DROPS);
  const chain = ["chain input {", "type filter hook input priority filter; policy drop;", ...rules, "}"];
  return `${REMOVE_TABLE}table ${TABLE} {\n${[...sets.values(), ...chain].join("\n")}\n}\n`;
}

/** The chains of a listing, line by line. Sets are written out, except for those of members, which change often. */
export function rulesIn(listing: string): string[] {
  const sets = new Map(
    [...listing.matchAll(/^\tset (rule\w+) \{[^}]*elements = \{([^}]*)\}/gm)].map(([, name, elements = ""]) => [
      `@${name}`,
      `{ ${elements.trim().replace(/\s+/g, " ")} }`,
    ]),
  );
  return [...listing.matchAll(/^\tchain [^\n]*\n(.*?)^\t\}/gms)]
    .flatMap(([, body = ""]) => body.split("\n"))
    .map((line) => line.trim().replace(/@rule\w+/g, (name) => sets.get(name) ?? name))
    .filter(Boolean);
}
