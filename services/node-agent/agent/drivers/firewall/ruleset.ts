import type { Firewall, FirewallRule } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { formatPortRange } from "../../../../../libs/api/units.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { PROTOCOL_NUMBERS } from "../../../../../libs/model/profile/protocols.js";
import type { Members } from "../host/notes.js";
import { POD_INTERFACE_MATCHES } from "./pod-interfaces.js";

export const TABLE = "inet oakum";

/**
 * Returns a script that removes a table. nft 1.0.6 has no `destroy`, and deleting a missing table fails the whole load.
 */
export function removalOf(table: string): string {
  return `add table ${table}\ndelete table ${table}\n`;
}

export const REMOVE_TABLE = removalOf(TABLE);
export const NO_MEMBERS: Members = { clusterAddresses: [], selectedAddresses: {} };

/** The rules that a host needs to stay on its network and to receive replies, the hub's included. */
const BASE_RULES = [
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

/** IPv4 and IPv6, each with nft's keyword for matching it and the type of its addresses in a set. */
export const FAMILIES = [
  { match: "ip", type: "ipv4_addr", contains: (source: string): boolean => !source.includes(":") },
  { match: "ip6", type: "ipv6_addr", contains: (source: string): boolean => source.includes(":") },
];

/** Returns the text if it is one token for nft. Admission has checked that too, but the agent runs as root. */
function safeToken(text: string): string {
  if (!/^[A-Za-z0-9:][A-Za-z0-9._:/-]*$/.test(text)) {
    throw new Error(`${JSON.stringify(text)} cannot be part of a firewall rule`);
  }
  return text;
}

/** Declares a set. `auto-merge` lets ranges overlap, which would otherwise fail the load. */
export function namedSet(name: string, type: string, elements: readonly string[]): string {
  const content = elements.length > 0 ? ` elements = { ${[...new Set(elements)].map(safeToken).join(", ")} };` : "";
  return `set ${name} { type ${type}; flags interval; auto-merge;${content} }`;
}

export function describeRule(rule: FirewallRule): string {
  const { protocol, ports, from, fromCluster, fromSelector, fromPodInterfaces } = rule;
  const labels = sortedEntries(fromSelector?.matchLabels ?? {}).map((pair) => pair.join("="));
  const selected = labels.length > 0 ? `hosts with ${labels.join(",")}` : "the project's hosts";

  const sources = [...from];
  if (fromCluster) sources.push("the cluster's members");
  if (fromSelector) sources.push(selected);
  if (fromPodInterfaces) sources.push("pods' interfaces");

  const what = ports.length > 0 ? `${protocol} ${ports.map(formatPortRange).join(", ")}` : `protocol ${protocol}`;
  return `${what} from ${sources.join(", ") || "anywhere"}`;
}

export function isFromAnywhere({ from, fromCluster, fromSelector, fromPodInterfaces }: FirewallRule): boolean {
  return from.length === 0 && !fromCluster && !fromSelector && !fromPodInterfaces;
}

export function logsDrops(script: string): boolean {
  return script.includes(LOG_DROPS);
}

/** Adds a set to the table, and returns the reference to it. */
type DeclareSet = (name: string, type: string, elements: readonly string[]) => string;

/** Returns the lines of the chain for one rule. `index` makes the names of its sets unique. */
function renderRule(
  name: string,
  rule: FirewallRule,
  index: number,
  members: Members,
  declareSet: DeclareSet,
): string[] {
  const { protocol, ports, from, fromCluster, fromSelector, fromPodInterfaces } = rule;
  const traffic =
    ports.length > 0
      ? `${safeToken(protocol)} dport ${declareSet(`rule${index}_ports`, "inet_service", ports.map(formatPortRange))}`
      : `meta l4proto ${PROTOCOL_NUMBERS.get(protocol) ?? safeToken(protocol)}`;
  const accept = `${traffic} accept comment "${safeToken(name)}"`;
  if (isFromAnywhere(rule)) return [accept];

  const sourceMatches = fromPodInterfaces ? [...POD_INTERFACE_MATCHES] : [];
  // A selector that matches no host makes an empty set, which lets nobody in.
  const selected = entryOf(members.selectedAddresses, name)?.items ?? [];
  for (const { match, type, contains } of FAMILIES) {
    const matchSet = (set: string, sources: readonly string[]): string =>
      `${match} saddr ${declareSet(`${set}_${match}`, type, sources.filter(contains))}`;
    if (fromCluster) sourceMatches.push(matchSet("cluster", members.clusterAddresses));
    if (fromSelector) sourceMatches.push(matchSet(`selected${index}`, selected));
    if (from.some(contains)) sourceMatches.push(matchSet(`rule${index}`, from));
  }
  return sourceMatches.map((source) => `${source} ${accept}`);
}

/** Returns a script that replaces oakum's table, and nothing else, in one transaction. */
export function renderRuleset(firewall: Firewall, members: Members): string {
  const sets = new Map<string, string>();
  const declareSet: DeclareSet = (name, type, elements) => {
    sets.set(name, namedSet(name, type, elements));
    return `@${name}`;
  };

  const rules = [...BASE_RULES];
  for (const [index, [name, rule]] of sortedEntries(firewall.allow).entries()) {
    rules.push(...renderRule(name, rule, index, members, declareSet));
  }
  if (firewall.logDrops) rules.push(LOG_DROPS);
  const chain = ["chain input {", "type filter hook input priority filter; policy drop;", ...rules, "}"];
  return `${REMOVE_TABLE}table ${TABLE} {\n${[...sets.values(), ...chain].join("\n")}\n}\n`;
}

/** Returns the lines of a listing's chains. Sets are written out, except those of members, which change often. */
export function rulesIn(listing: string): string[] {
  const sets = new Map<string, string>();
  for (const [, name, elements = ""] of listing.matchAll(/^\tset (rule\w+) \{[^}]*elements = \{([^}]*)\}/gm)) {
    sets.set(`@${name}`, `{ ${elements.trim().replace(/\s+/g, " ")} }`);
  }

  const chains = [...listing.matchAll(/^\tchain [^\n]*\n(.*?)^\t\}/gms)];
  const lines = chains.flatMap(([, body = ""]) => body.split("\n")).map((line) => line.trim());
  return lines.filter(Boolean).map((line) => line.replace(/@rule\w+/g, (name) => sets.get(name) ?? name));
}
