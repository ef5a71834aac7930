// Checks a cluster's networks and its API endpoint, once they have been merged with those of its class.
import { BlockList, isIP } from "node:net";
import { deepEqual } from "fast-equals";
import type { ClusterInfrastructure, ClusterNetwork, InfrastructureSpec } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import {
  isAddress,
  isDomain,
  isInNetwork,
  isSameFamily,
  normalAddress,
  normalNetwork,
  withoutPrefix,
} from "../../../base/networks.js";
import { quote } from "../../../base/text.js";
import {
  apiPortOf,
  effectiveSpec,
  isBalancedByNodes,
  isHeldByHosts,
  NODE_BALANCER,
  VIA_EXTERNAL,
  VIA_HOSTS,
  VIA_NODES,
  VIA_PROVIDER,
} from "../../kubernetes/endpoint.js";
import { familiesOf } from "../../kubernetes/node-address.js";
import { OWN, podNetworkOf, ROUTED, VXLAN } from "../../kubernetes/pod-network.js";
import type { Field } from "../../manifest/field.js";

type NetworkRange = Readonly<{ text: string; address: string; prefix: number; family: "ipv4" | "ipv6" }>;

/**
 * The shortest and longest prefixes that kubeadm accepts. Each node takes a /24 or a /64 of the pods' range, which may
 * be at most 16 bits wider.
 */
const PREFIX_LIMITS = {
  pods: { ipv4: [8, 24], ipv6: [48, 64] },
  services: { ipv4: [12, 28], ipv6: [108, 124] },
} as const;

function contains({ address, prefix, family }: NetworkRange, other: string): boolean {
  const list = new BlockList();
  list.addSubnet(address, prefix, family);
  return `ipv${isIP(other)}` === family && list.check(other, family);
}

/** Returns the valid ranges, and reports the others. */
function parseRanges(name: keyof typeof PREFIX_LIMITS, texts: readonly string[], field: Field): NetworkRange[] {
  const ranges: NetworkRange[] = [];
  for (const [index, text] of texts.entries()) {
    const [, address = "", length] = /^([0-9a-fA-F.:]+)\/(\d{1,3})$/.exec(text) ?? [];
    const family = isIP(address) === 6 ? "ipv6" : "ipv4";
    const prefix = Number(length);
    const [widest, narrowest] = PREFIX_LIMITS[name][family];
    if (isIP(address) === 0) {
      field.at(index).report(`${quote(text)} is not a network, such as 10.244.0.0/16`);
    } else if (prefix < widest || prefix > narrowest) {
      field.at(index).report(`must be between /${widest} and /${narrowest}`);
    } else if (ranges.some((other) => other.family === family)) {
      field.at(index).report("a cluster has one such network for IPv4 and one for IPv6; remove one");
    } else {
      ranges.push({ text, address, prefix, family });
    }
  }
  return ranges;
}

/** The word may have come from a patch, so its case cannot be corrected here. */
function checkWord(given: string, known: readonly string[], field: Field): void {
  if (given !== "" && field.choose(given, known) !== given) field.report("must be in lower case");
}

function checkNodes(
  infrastructure: InfrastructureSpec,
  nodes: readonly string[],
  clusterRanges: readonly NetworkRange[],
  field: Field,
): void {
  for (const [index, text] of nodes.entries()) {
    const clash = clusterRanges.find(
      (range) => isInNetwork(text, range.address) || contains(range, withoutPrefix(text)),
    );
    if (normalNetwork(text) === undefined) {
      field.at(index).report(`${quote(text)} is not a network, such as 192.0.2.0/24`);
    } else if (clash) {
      field.at(index).report(`overlaps the cluster's own network ${clash.text}; move one`);
    } else if (!familiesOf(infrastructure).some((family) => isSameFamily(family, text))) {
      field.at(index).report("is of a family of addresses that neither pods nor services use; remove it");
    }
  }
}

function checkPodNetwork(network: ClusterNetwork, field: Field): void {
  checkWord(network.podNetwork, [ROUTED, VXLAN, OWN], field.at("podNetwork"));
  const kind = podNetworkOf(network);
  if (kind !== ROUTED && kind !== VXLAN) return;
  if (network.kubeProxy === false) {
    field
      .at("kubeProxy")
      .report(`a ${kind} pod network has no Services without it; remove this, or set podNetwork: own`);
  }
  const withoutPods = network.services.find((range) => !network.pods.some((pods) => isSameFamily(pods, range)));
  if (withoutPods) field.at("pods").report(`needs a network of the family of the services' ${withoutPods}`);
}

/** The ports on which a node's own programs listen. */
const NODE_PORTS = [22, 2379, 2380, 2381, 10248, 10249, 10250, 10256, 10257, 10259];
/** The networks whose addresses no host can hold, such as loopback and multicast. */
const RESERVED_NETWORKS = ["0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/127", "fe80::/10", "ff00::/8"];

function checkHeldAddress(infrastructure: InfrastructureSpec, field: Field): void {
  const { endpoint, ingresses } = infrastructure;
  const { address = "" } = endpoint ?? {};
  if (address === "") return;
  const place = field.at("address");
  const [family = ""] = familiesOf(infrastructure);
  if (!isAddress(address)) {
    place.report("hosts can hold only an IP address; give one, or set via: external");
  } else if (RESERVED_NETWORKS.some((range) => isInNetwork(range, address))) {
    place.report("is not one that a host can hold; give a free one of the hosts' network, or set via: external");
  } else if (!isSameFamily(address, family)) {
    place.report(`must be of the family of ${family} for hosts to hold it; change it, or set via: external`);
  } else if (ingresses.some((ingress) => ingress.address === normalAddress(address))) {
    place.report("is also that of an ingress; change one");
  }
}

function checkVia(infrastructure: InfrastructureSpec, field: Field): void {
  const { endpoint } = infrastructure;
  const { address = "", via = "" } = endpoint ?? {};
  checkWord(via, [VIA_HOSTS, VIA_EXTERNAL, VIA_PROVIDER, VIA_NODES], field.at("via"));
  if (isHeldByHosts(endpoint)) checkHeldAddress(infrastructure, field);
  if (via === VIA_PROVIDER && address !== "" && !isAddress(address)) {
    field
      .at("address")
      .report("a provider's load balancer can be given only an IP address; remove this to let it choose");
  }

  const takenPorts = isBalancedByNodes(endpoint) ? [...NODE_PORTS, NODE_BALANCER.port] : NODE_PORTS;
  if (takenPorts.includes(apiPortOf(endpoint))) {
    field.at("port").report("is one that a node needs for something else; choose another");
  }
}

/** kubeadm itself accepts ranges that overlap. */
function checkRanges(pods: readonly NetworkRange[], services: readonly NetworkRange[], field: Field): void {
  for (const range of pods) {
    const clash = services.find((other) => contains(range, other.address) || contains(other, range.address));
    if (clash) field.at("pods").report(`${range.text} overlaps the services' ${clash.text}; move one`);
  }
  if (pods[0] && services[0] && pods[0].family !== services[0].family) {
    field.at("services").report("must start with the same family of addresses as pods");
  }
}

function checkEndpoint({ endpoint }: InfrastructureSpec, clusterRanges: readonly NetworkRange[], field: Field): void {
  const { address = "", port = 0 } = endpoint ?? {};
  const enclosing = clusterRanges.find((range) => contains(range, address));
  if (enclosing) field.at("address").report(`is inside the cluster's own network ${enclosing.text}; move one`);

  // `isIP` accepts an IPv6 address with a zone, such as fe80::1%eth0.
  const isPlainIp = isIP(address) !== 0 && !address.includes("%");
  if (address !== "" && !isPlainIp && !isDomain(address)) {
    field.at("address").report(`${quote(address)} is neither an IP address nor a name in lower case`);
  }
  if (port > 65_535) field.at("port").report("ports run from 1 to 65535");
}

export function checkNetwork(infrastructure: InfrastructureSpec, field: Field): void {
  const { network } = infrastructure;
  if (network === undefined) return;
  const problemsBefore = field.problemCount;

  const pods = parseRanges("pods", network.pods, field.at("network", "pods"));
  const services = parseRanges("services", network.services, field.at("network", "services"));
  const clusterRanges = [...pods, ...services];
  checkRanges(pods, services, field.at("network"));
  if (!isDomain(network.serviceDomain)) {
    field.at("network", "serviceDomain").report(`${quote(network.serviceDomain)} is not a domain in lower case`);
  }
  checkEndpoint(infrastructure, clusterRanges, field.at("endpoint"));

  // The remaining checks would only report the same mistakes in other words.
  if (field.problemCount > problemsBefore) return;
  checkNodes(infrastructure, network.nodes, clusterRanges, field.at("network", "nodes"));
  checkPodNetwork(network, field.at("network"));
  checkVia(infrastructure, field.at("endpoint"));
}

/** Returns the settings that end up in certificates, nodes and pods, and so can never change. */
function fixedSettings({ endpoint, network }: InfrastructureSpec): Record<"endpoint" | "network", unknown> {
  return {
    endpoint: endpoint && { address: endpoint.address, port: endpoint.port },
    network: network && {
      pods: network.pods,
      services: network.services,
      serviceDomain: network.serviceDomain,
      podNetwork: podNetworkOf(network),
      kubeProxy: network.kubeProxy ?? true,
    },
  };
}

/** Networks can be added after those that nodes have taken their addresses from, but an empty list must stay empty. */
function checkNodeNetworksChange(before: readonly string[], after: readonly string[], field: Field): void {
  const hadNetworks = before.length > 0;
  if (deepEqual(before, hadNetworks ? after.slice(0, before.length) : after)) return;
  const remedy = hadNetworks ? `keep ${before.join(", ")} and add others after that` : "remove this";
  field.report(`nodes have taken their addresses; ${remedy}, or make a new cluster`);
}

/** Nodes know a balancer of oakum's by its address, which would go away with the balancer. */
function checkBalancerChange(stored: Whole<ClusterInfrastructure>, after: InfrastructureSpec, field: Field): void {
  const oldVia = effectiveSpec(stored)?.endpoint?.via ?? "";
  const isUnedited = after.endpoint?.via === stored.spec.endpoint?.via;
  const newVia = isUnedited ? oldVia : (after.endpoint?.via ?? "");
  const balanced = [oldVia, newVia].find((via) => via === VIA_PROVIDER || via === VIA_NODES);
  if (balanced && oldVia !== newVia) {
    field.at("endpoint", "via").report(`cannot be changed to or from ${balanced}; make a new cluster`);
  } else if (oldVia === VIA_PROVIDER && after.provider !== stored.spec.provider) {
    const cause = `the API is behind a load balancer of Provider ${stored.spec.provider}`;
    field.at("class").report(`${cause}; keep that as the class's infrastructure.provider`);
  }
}

/** Reports each change that a running cluster could not follow. */
export function checkNetworkChange(
  stored: Whole<ClusterInfrastructure>,
  after: InfrastructureSpec,
  hasNodes: boolean,
  field: Field,
): void {
  const before = stored.spec;
  const oldSettings = fixedSettings(before);
  const newSettings = fixedSettings(after);
  for (const name of ["endpoint", "network"] as const) {
    if (!deepEqual(oldSettings[name], newSettings[name])) {
      field.at(name).report(`cannot be changed from ${JSON.stringify(oldSettings[name])}; make a new cluster`);
    }
  }
  if (!hasNodes) return;

  checkBalancerChange(stored, after, field);
  const oldPort = apiPortOf(before.endpoint);
  if (deepEqual(oldSettings.endpoint, newSettings.endpoint) && oldPort !== apiPortOf(after.endpoint)) {
    field.at("endpoint", "via").report(`would move the API servers from port ${oldPort}; make a new cluster`);
  }
  checkNodeNetworksChange(before.network?.nodes ?? [], after.network?.nodes ?? [], field.at("network", "nodes"));
}
