import { BlockList, isIP } from "node:net";
import { deepEqual } from "fast-equals";
import type { ClusterNetwork, InfrastructureSpec } from "../../../api/index.js";
import {
  isAddress,
  isInNetwork,
  isSameFamily,
  normalAddress,
  normalNetwork,
  withoutPrefix,
} from "../../../base/networks.js";
import { quote } from "../../../base/text.js";
import { apiPortOf, isHeldByHosts, VIA_EXTERNAL, VIA_HOSTS } from "../../kubernetes/endpoint.js";
import { familiesOf } from "../../kubernetes/node-address.js";
import { isRouted, OWN, ROUTED } from "../../kubernetes/pod-network.js";
import type { Field } from "../../manifest/field.js";

type Range = Readonly<{ text: string; address: string; prefix: number; family: "ipv4" | "ipv6" }>;

/** kubeadm's limits. Each node takes a /24 or a /64 of the pods' range, which may be at most 16 bits wider. */
const PREFIXES = { pods: { ipv4: [8, 24], ipv6: [48, 64] }, services: { ipv4: [12, 28], ipv6: [108, 124] } } as const;
const isDomain = (text: string): boolean =>
  /^(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/.test(text);

function contains({ address, prefix, family }: Range, other: string): boolean {
  const list = new BlockList();
  list.addSubnet(address, prefix, family);
  return `ipv${isIP(other)}` === family && list.check(other, family);
}

function rangesOf(name: keyof typeof PREFIXES, texts: readonly string[], field: Field): Range[] {
  const ranges: Range[] = [];
  for (const [at, text] of texts.entries()) {
    const [, address = "", length] = /^([0-9a-fA-F.:]+)\/(\d{1,3})$/.exec(text) ?? [];
    const family = isIP(address) === 6 ? "ipv6" : "ipv4";
    const prefix = Number(length);
    const [widest, narrowest] = PREFIXES[name][family];
    if (isIP(address) === 0) field.at(at).report(`${quote(text)} is not a network, such as 10.244.0.0/16`);
    else if (prefix < widest || prefix > narrowest) field.at(at).report(`must be between /${widest} and /${narrowest}`);
    else if (ranges.some((other) => other.family === family))
      field.at(at).report("a cluster has one such network for IPv4 and one for IPv6; remove one");
    else ranges.push({ text, address, prefix, family });
  }
  return ranges;
}

/** It may have come from a patch, and so cannot be respelled here. */
function checkWord(given: string, known: readonly string[], field: Field): void {
  if (given !== "" && field.choose(given, known) !== given) field.report("must be in lower case");
}

function checkNodes(
  infrastructure: InfrastructureSpec,
  nodes: readonly string[],
  own: readonly Range[],
  field: Field,
): void {
  for (const [at, text] of nodes.entries()) {
    const clash = own.find((range) => isInNetwork(text, range.address) || contains(range, withoutPrefix(text)));
    if (normalNetwork(text) === undefined) field.at(at).report(`${quote(text)} is not a network, such as 192.0.2.0/24`);
    else if (clash) field.at(at).report(`overlaps the cluster's own network ${clash.text}; move one`);
    else if (!familiesOf(infrastructure).some((family) => isSameFamily(family, text)))
      field.at(at).report("is of a family of addresses that neither pods nor services use; remove it");
  }
}

function checkPodNetwork(network: ClusterNetwork, field: Field): void {
  checkWord(network.podNetwork, [ROUTED, OWN], field.at("podNetwork"));
  if (!["", ROUTED].includes(network.podNetwork)) return;
  if (network.kubeProxy === false)
    field
      .at("kubeProxy")
      .report("a routed pod network has no Services without it; remove this, or set podNetwork: own");
  const lacking = network.services.find((range) => !network.pods.some((pods) => isSameFamily(pods, range)));
  if (lacking) field.at("pods").report(`needs a network of the family of the services' ${lacking}`);
}

/** A node's own programs listen on these. */
const TAKEN_PORTS = [22, 2379, 2380, 2381, 10248, 10249, 10250, 10256, 10257, 10259];
const NO_HOST_NETWORKS = ["0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/127", "fe80::/10", "ff00::/8"];

function checkHeldAddress(infrastructure: InfrastructureSpec, field: Field): void {
  const { endpoint, ingresses } = infrastructure;
  const { address = "", port = 0, via = "" } = endpoint ?? {};
  checkWord(via, [VIA_HOSTS, VIA_EXTERNAL], field.at("via"));
  if (!isHeldByHosts(endpoint) || address === "") return;
  const place = field.at("address");
  const [family = ""] = familiesOf(infrastructure);
  if (!isAddress(address)) place.report("hosts can hold only an IP address; give one, or set via: external");
  else if (NO_HOST_NETWORKS.some((range) => isInNetwork(range, address)))
    place.report("is not one that a host can hold; give a free one of the hosts' network, or set via: external");
  else if (!isSameFamily(address, family))
    place.report(`must be of the family of ${family} for hosts to hold it; change it, or set via: external`);
  else if (ingresses.some((ingress) => ingress.address === normalAddress(address)))
    place.report("is also that of an ingress; change one");
  if (TAKEN_PORTS.includes(port))
    field.at("port").report("is one that a node needs for something else; choose another");
}

/** kubeadm itself lets overlapping ranges through. */
export function checkNetwork(infrastructure: InfrastructureSpec, field: Field): void {
  const { endpoint, network } = infrastructure;
  const problemsBefore = field.problemCount;
  if (network === undefined) return;
  const [pods, services] = (["pods", "services"] as const).map((name) =>
    rangesOf(name, network[name], field.at("network", name)),
  ) as [Range[], Range[]];
  for (const range of pods) {
    const clash = services.find((other) => contains(range, other.address) || contains(other, range.address));
    if (clash) field.at("network", "pods").report(`${range.text} overlaps the services' ${clash.text}; move one`);
  }
  if (pods[0] && services[0] && pods[0].family !== services[0].family)
    field.at("network", "services").report("must start with the same family of addresses as pods");
  if (!isDomain(network.serviceDomain))
    field.at("network", "serviceDomain").report(`${quote(network.serviceDomain)} is not a domain in lower case`);

  const { address = "", port = 0 } = endpoint ?? {};
  const around = [...pods, ...services].find((range) => contains(range, address));
  if (around) field.at("endpoint", "address").report(`is inside the cluster's own network ${around.text}; move one`);
  if (address !== "" && (address.includes("%") || (isIP(address) === 0 && !isDomain(address)))) {
    field.at("endpoint", "address").report(`${quote(address)} is neither an IP address nor a name in lower case`);
  }
  if (port > 65535) field.at("endpoint", "port").report("ports run from 1 to 65535");
  // The rest would only say the same in other words.
  if (field.problemCount > problemsBefore) return;
  checkNodes(infrastructure, network.nodes, [...pods, ...services], field.at("network", "nodes"));
  checkPodNetwork(network, field.at("network"));
  checkHeldAddress(infrastructure, field.at("endpoint"));
}

/** What certificates, nodes and pods have taken in stays as it is. */
export function checkNetworkChange(
  before: InfrastructureSpec,
  after: InfrastructureSpec,
  hasNodes: boolean,
  field: Field,
): void {
  const fixed = ({ endpoint, network }: InfrastructureSpec): Record<"endpoint" | "network", unknown> => ({
    endpoint: endpoint && { address: endpoint.address, port: endpoint.port },
    network: network && {
      pods: network.pods,
      services: network.services,
      serviceDomain: network.serviceDomain,
      podNetwork: isRouted(network) ? ROUTED : OWN,
      kubeProxy: network.kubeProxy ?? true,
    },
  });
  const was = fixed(before);
  const is = fixed(after);
  for (const name of ["endpoint", "network"] as const) {
    if (!deepEqual(was[name], is[name]))
      field.at(name).report(`cannot be changed from ${JSON.stringify(was[name])}; make a new cluster`);
  }
  if (!hasNodes) return;
  if (deepEqual(was.endpoint, is.endpoint) && apiPortOf(before.endpoint) !== apiPortOf(after.endpoint))
    field
      .at("endpoint", "via")
      .report(`would move the API servers from port ${apiPortOf(before.endpoint)}; make a new cluster`);
  const had = before.network?.nodes ?? [];
  const has = after.network?.nodes ?? [];
  if (!deepEqual(had, had.length > 0 ? has.slice(0, had.length) : has)) {
    const remedy = had.length > 0 ? `keep ${had.join(", ")} and add others after that` : "remove this";
    field.at("network", "nodes").report(`nodes have taken their addresses; ${remedy}, or make a new cluster`);
  }
}
