// Derives the firewall rules and the packages that a Kubernetes node's network needs.
import {
  type ClusterMembership,
  type FirewallRule,
  HostProfileSpec,
  type InfrastructureSpec,
  Presence,
  ServiceState,
} from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { CLUSTER_LABEL, CONTROL_PLANE, GROUP_LABEL } from "../../../../libs/api/labels.js";
import type { OwnedProfile } from "../../../../libs/model/kinds/host-profile/merge.js";
import { apiPortOf, isBalancedByNodes } from "../../../../libs/model/kubernetes/endpoint.js";
import { managesPodNetwork } from "../../../../libs/model/kubernetes/pod-network.js";
import { NODE_RULE_PREFIX, SSH_RULE } from "../../shared/firewall-rules.js";
import { heldAddressOf } from "./held-address.js";
import { declaresNginx, streamPackageOf } from "./ingresses.js";
import type { NodeFacts } from "./node-facts.js";

type FirewallRules = Record<string, Partial<FirewallRule>>;

export const ETCD_RULE = `${NODE_RULE_PREFIX}etcd`;

export const managesFirewall = ({ unmanaged }: InfrastructureSpec): boolean => !unmanaged.includes("firewall");

const portsOf = (protocol: string, ...ranges: [first: number, last?: number][]): Partial<FirewallRule> => ({
  protocol,
  ports: ranges.map(([first, last = first]) => ({ first, last })),
});

/** Opens every port to the sources, except those of SSH and etcd, which have rules of their own. */
const allPortsFrom = (name: string, sources: Partial<FirewallRule>): FirewallRules => ({
  [`${name}.tcp`]: { ...portsOf("tcp", [1, 21], [23, 2378], [2381, 65535]), ...sources },
  [`${name}.udp`]: { ...portsOf("udp", [1, 65535]), ...sources },
});

function controlPlaneRules({ host }: NodeFacts, { endpoint }: InfrastructureSpec, floats: boolean): FirewallRules {
  const matchLabels = { [CLUSTER_LABEL]: host.metadata.labels[CLUSTER_LABEL] ?? "", [GROUP_LABEL]: CONTROL_PLANE };
  return {
    api: portsOf("tcp", [apiPortOf(endpoint)]),
    etcd: { ...portsOf("tcp", [2379, 2380]), fromSelector: { matchLabels } },
    ...(floats && { vrrp: { protocol: "vrrp", fromCluster: true } }),
  };
}

function nodeRules({ network }: InfrastructureSpec): FirewallRules {
  const pods = network?.pods ?? [];
  const isOwn = !managesPodNetwork(network);
  // oakum cannot know which tunnels a pod network of the user's own uses, so it allows the usual ones.
  const tunnels = {
    "members.ipip": { protocol: "ipip", fromCluster: true },
    "members.esp": { protocol: "esp", fromCluster: true },
  };
  return {
    kubelet: { ...portsOf("tcp", [10250]), fromCluster: true },
    // A pod with `hostNetwork`, such as MetalLB's speaker, has its node's address, and needs the same access as other
    // pods.
    // A pod network of the user's own may ignore `network.pods`, as Cilium does, so its pods are also matched by
    // interface.
    // That match is part of the members' rule, because an old agent would open a rule with no other source to everyone.
    ...allPortsFrom("members", { fromCluster: true, fromPodInterfaces: isOwn }),
    health: portsOf("tcp", [10256]),
    "node-ports.tcp": portsOf("tcp", [30000, 32767]),
    "node-ports.udp": portsOf("udp", [30000, 32767]),
    ...(pods.length > 0 && allPortsFrom("pods", { from: pods })),
    ...(isOwn && tunnels),
  };
}

function neededPackages(
  host: NodeFacts["host"],
  { filters, routes, floats, balances }: Readonly<Record<"filters" | "routes" | "floats" | "balances", boolean>>,
): string[] {
  const isRhel = host.status.facts?.osFamily === "rhel";
  const needed: string[] = [];
  if (filters || routes) needed.push("nftables");
  if (routes || floats) needed.push(isRhel ? "iproute" : "iproute2");
  if (floats) needed.push("keepalived");
  // Red Hat's family always has curl, from one of two packages that exclude each other.
  if (floats && !isRhel) needed.push("curl");
  if (balances) needed.push(streamPackageOf(host));
  return needed;
}

/** Returns a node's firewall, and the programs that its network needs, as a profile. Packages give way to `others`. */
export function networkProfile(
  node: NodeFacts,
  others: readonly OwnedProfile[],
  membership: Whole<ClusterMembership> | undefined,
): OwnedProfile[] {
  const { versions, infrastructure, host } = node;
  if (versions === undefined || infrastructure === undefined || host.status.facts?.simulated) return [];
  const isControlPlane = host.metadata.labels[GROUP_LABEL] === CONTROL_PLANE;
  const address = heldAddressOf(infrastructure);
  // The API's address floats, with keepalived, unless it is one host's own.
  const floats = isControlPlane && address !== "" && address !== node.address && !membership?.spec.apiAddressOwner;
  const filters = managesFirewall(infrastructure);
  const routes = managesPodNetwork(infrastructure.network);
  const balances = isBalancedByNodes(infrastructure.endpoint);

  const needed = neededPackages(host, { filters, routes, floats, balances });
  const packages = needed.filter((name) => !others.some(({ spec }) => Object.hasOwn(spec.packages, name)));
  // nginx's package starts a site of its own on port 80. The node's balancer is a second nginx.
  const stopsNginx = balances && !others.some(({ spec }) => declaresNginx(spec));

  const rules = {
    ...nodeRules(infrastructure),
    ...(isControlPlane && controlPlaneRules(node, infrastructure, floats)),
  };
  const allow = Object.fromEntries(Object.entries(rules).map(([name, rule]) => [NODE_RULE_PREFIX + name, rule]));
  const spec = HostProfileSpec.fromPartial({
    packages: Object.fromEntries(packages.map((name) => [name, { state: Presence.PRESENT }])),
    services: stopsNginx ? { nginx: { state: ServiceState.STOPPED } } : {},
    firewall: filters ? { allow: { ...allow, [SSH_RULE]: portsOf("tcp", [22]) } } : undefined,
  });
  return [{ owner: "of its cluster's network", spec }];
}
