// Docker and Podman publish a container's port by changing the destination of its packets. Those are then
// forwarded, so they never pass oakum's rules, which filter what is addressed to the host itself.
import { findProgram, tryRun } from "../../../../../libs/base/programs.js";

export type PublishedPort = Readonly<{ protocol: string; first: number; last: number }>;

const ENGINES = ["dockerd", "podman", "nerdctl"];
const NFT_TABLES = ["ip docker-bridges", "ip6 docker-bridges", "inet netavark"];

const IPTABLES_RULE = /^-A (?:DOCKER|NETAVARK-DN-|CNI-DN-).* -p (\w+) .*--dport (\d+)(?::(\d+))? .*-j DNAT /;
const NFT_RULE = /\b(tcp|udp|sctp) dport (\d+)(?:-(\d+))? .*\bdnat /;
const ONLY_LOOPBACK = /(?:(?<!!) -d|\bdaddr) (?:127\.|::1\b)/;

/** Reads the output of `iptables-save` and of `nft list`. */
export function parsePublishedPorts(rules: string): PublishedPort[] {
  const found = new Map<string, PublishedPort>();
  for (const line of rules.split("\n")) {
    const [, protocol, first, last = first] = IPTABLES_RULE.exec(line) ?? NFT_RULE.exec(line) ?? [];
    if (protocol === undefined || ONLY_LOOPBACK.test(line)) continue;
    found.set(`${protocol}/${first}-${last}`, { protocol, first: Number(first), last: Number(last) });
  }
  return [...found.values()].sort((a, b) => a.first - b.first);
}

/** Finds the ports that a container engine forwards for other hosts. */
export async function findPublishedPorts(): Promise<PublishedPort[]> {
  // Listing the rules of a large Kubernetes node takes seconds, so it is done only where there is an engine.
  if (!ENGINES.some((engine) => findProgram(engine))) return [];
  const savers = ["iptables-save", "ip6tables-save"].filter((saver) => findProgram(saver));
  const tables = findProgram("nft") ? NFT_TABLES : [];
  // An engine has only some of these tables, and listing another one prints nothing.
  const listings = await Promise.all([
    ...savers.map((saver) => tryRun([saver, "-t", "nat"])),
    ...tables.map((table) => tryRun(["nft", "list", "table", ...table.split(" ")])),
  ]);
  return parsePublishedPorts(listings.map(({ stdout }) => stdout).join("\n"));
}
