import {
  type ClusterMembership,
  type FirewallRule,
  HostProfileSpec,
  type InfrastructureSpec,
  Presence,
} from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { CLUSTER_LABEL, CONTROL_PLANE, GROUP_LABEL } from "../../../../libs/api/labels.js";
import { apiPortOf } from "../../../../libs/model/kubernetes/endpoint.js";
import { isRouted } from "../../../../libs/model/kubernetes/pod-network.js";
import type { Declared } from "../../../../libs/model/profile/merge.js";
import { NODE_RULE_PREFIX, SSH_RULE } from "../../shared/firewall-rules.js";
import { heldAddressOf } from "./held-address.js";
import type { NodeFacts } from "./node-facts.js";

type Rules = Record<string, Partial<FirewallRule>>;

export const ETCD_RULE = `${NODE_RULE_PREFIX}etcd`;

export const managesFirewall = ({ unmanaged }: InfrastructureSpec): boolean => !unmanaged.includes("firewall");

const on = (protocol: string, ...ranges: [first: number, last?: number][]): Partial<FirewallRule> => ({
  protocol,
  ports: ranges.map(([first, last = first]) => ({ first, last })),
});

/** SSH and etcd have rules of their own. */
const everything = (name: string, sources: Partial<FirewallRule>): Rules => ({
  [`${name}.tcp`]: { ...on("tcp", [1, 21], [23, 2378], [2381, 65535]), ...sources },
  [`${name}.udp`]: { ...on("udp", [1, 65535]), ...sources },
});

function controlPlaneRules({ host }: NodeFacts, { endpoint }: InfrastructureSpec, floats: boolean): Rules {
  const matchLabels = { [CLUSTER_LABEL]: host.metadata.labels[CLUSTER_LABEL] ?? "", [GROUP_LABEL]: CONTROL_PLANE };
  return {
    api: on("tcp", [apiPortOf(endpoint)]),
    etcd: { ...on("tcp", [2379, 2380]), fromSelector: { matchLabels } },
    ...(floats && { vrrp: { protocol: "vrrp", fromCluster: true } }),
  };
}

function nodeRules({ network }: InfrastructureSpec): Rules {
  const pods = network?.pods ?? [];
  const isOwn = !isRouted(network);
  // Which tunnels another's pod network uses is not known.
  const tunnels = {
    "members.ipip": { protocol: "ipip", fromCluster: true },
    "members.esp": { protocol: "esp", fromCluster: true },
  };
  return {
    kubelet: { ...on("tcp", [10250]), fromCluster: true },
    // A pod with `hostNetwork`, such as MetalLB's speaker, has its node's address and needs what other pods may do.
    // Another's pod network may ignore `network.pods`, as Cilium does, so its pods are also known by their interfaces.
    // Those share the members' rule, because an agent that is too old to know them opens a rule with no source to all.
    ...everything("members", { fromCluster: true, fromPodInterfaces: isOwn }),
    health: on("tcp", [10256]),
    "node-ports.tcp": on("tcp", [30000, 32767]),
    "node-ports.udp": on("udp", [30000, 32767]),
    ...(pods.length > 0 && everything("pods", { from: pods })),
    ...(isOwn && tunnels),
  };
}

/** A node's firewall, and the programs that its network needs, as one more profile. Packages yield to `others`. */
export function networkProfile(
  node: NodeFacts,
  others: readonly Declared[],
  membership: Whole<ClusterMembership> | undefined,
): Declared[] {
  const { versions, infrastructure, host } = node;
  if (versions === undefined || infrastructure === undefined || host.status.facts?.simulated) return [];
  const isControlPlane = host.metadata.labels[GROUP_LABEL] === CONTROL_PLANE;
  const address = heldAddressOf(infrastructure);
  const floats = isControlPlane && ![node.address, ""].includes(address) && !membership?.spec.apiAddressOwner;
  const filters = managesFirewall(infrastructure);
  const routes = isRouted(infrastructure.network);
  // There, one of two packages that exclude each other always brings curl.
  const isRhel = host.status.facts?.osFamily === "rhel";
  const packages = [
    ...(filters || routes ? ["nftables"] : []),
    ...(routes || floats ? [isRhel ? "iproute" : "iproute2"] : []),
    ...(floats ? ["keepalived", ...(isRhel ? [] : ["curl"])] : []),
  ].filter((name) => !others.some(({ spec }) => Object.hasOwn(spec.packages, name)));
  const rules = {
    ...nodeRules(infrastructure),
    ...(isControlPlane && controlPlaneRules(node, infrastructure, floats)),
  };
  const allow = Object.fromEntries(Object.entries(rules).map(([name, rule]) => [NODE_RULE_PREFIX + name, rule]));
  const spec = HostProfileSpec.fromPartial({
    packages: Object.fromEntries(packages.map((name) => [name, { state: Presence.PRESENT }])),
    firewall: filters ? { allow: { ...allow, [SSH_RULE]: on("tcp", [22]) } } : undefined,
  });
  return [{ owner: "of its cluster's network", spec }];
}
