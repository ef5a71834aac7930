// Tells a node's agent how to hold the API's address or reach its servers, and how to route to the other nodes' pods.
import type { NodeBalancer } from "../../../../libs/api/index.js";
import {
  type ApiAddress,
  type ClusterMembershipSpec,
  type InfrastructureSpec,
  type Machine,
  type MemberNode,
  NodeNetwork,
  type PodNetwork,
} from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { sha256 } from "../../../../libs/base/digest.js";
import { isSameFamily } from "../../../../libs/base/networks.js";
import { compareText } from "../../../../libs/base/order.js";
import { apiPortOf, isBalancedByNodes } from "../../../../libs/model/kubernetes/endpoint.js";
import { managesPodNetwork, podNetworkOf, VXLAN } from "../../../../libs/model/kubernetes/pod-network.js";
import { heldAddressOf } from "./held-address.js";
import { managesFirewall } from "./node-network-profile.js";

function firstAddressesOf(nodes: readonly MemberNode[]): string[] {
  return nodes.flatMap(({ addresses }) => addresses.slice(0, 1));
}

function apiAddressFor(
  own: MemberNode,
  others: readonly MemberNode[],
  spec: InfrastructureSpec,
): ApiAddress | undefined {
  const address = heldAddressOf(spec);
  const [ownAddress] = own.addresses;
  if (address === "" || ownAddress === undefined || !own.controlPlane) return undefined;
  // A node that is about to be taken out hands the address to those that are not.
  const heirs = own.yielding ? others.filter((other) => other.mayHoldApiAddress && !other.yielding) : [];
  return {
    address,
    ownAddress,
    port: apiPortOf(spec.endpoint),
    peers: firstAddressesOf(others.filter(({ controlPlane }) => controlPlane)),
    active: own.mayHoldApiAddress,
    alone: !others.some(({ mayHoldApiAddress }) => mayHoldApiAddress),
    heirs: firstAddressesOf(heirs),
  };
}

function apiBalancerFor(
  own: MemberNode,
  nodes: readonly MemberNode[],
  spec: InfrastructureSpec,
): NodeBalancer | undefined {
  if (!isBalancedByNodes(spec.endpoint)) return undefined;
  const controlPlane = nodes.filter((node) => node.controlPlane);
  // A balancer begins with its first member. Each node gets an order of its own, which spreads the kubelets.
  const rankOf = (address: string): string => sha256(`${own.machineUid} ${address}`);
  return {
    port: apiPortOf(spec.endpoint),
    members: firstAddressesOf(controlPlane).sort((a, b) => compareText(rankOf(a), rankOf(b))),
    yielding: firstAddressesOf(controlPlane.filter((node) => node.yielding)),
  };
}

function podsFor(own: MemberNode, others: readonly MemberNode[], spec: InfrastructureSpec): PodNetwork | undefined {
  const [ownAddress] = own.addresses;
  if (!managesPodNetwork(spec.network) || ownAddress === undefined) return undefined;
  // One tunnel between the nodes' main addresses carries both families.
  const tunnelled = podNetworkOf(spec.network) === VXLAN;
  const routes = others.flatMap(({ podNetworks, addresses }) =>
    podNetworks.flatMap((network) => {
      const via = tunnelled ? addresses[0] : addresses.find((address) => isSameFamily(address, network));
      return via === undefined ? [] : [[network, via]];
    }),
  );
  return {
    clusterNetworks: spec.network?.pods ?? [],
    ownNetworks: own.podNetworks,
    ownAddress,
    routes: Object.fromEntries(routes),
    nodeAddresses: [own, ...others].flatMap(({ addresses }) => addresses),
    guarded: managesFirewall(spec),
    tunnelled: tunnelled || undefined,
  };
}

/**
 * Returns undefined for a host that is not a member. A node of a released cluster then keeps the network that it has.
 */
export function nodeNetworkOf(
  machine: Whole<Machine> | undefined,
  infrastructure: InfrastructureSpec | undefined,
  membership: ClusterMembershipSpec | undefined,
): NodeNetwork | undefined {
  const nodes = membership?.members.flatMap(({ node }) => node ?? []) ?? [];
  const own = nodes.find(({ machineUid }) => machineUid === machine?.metadata.uid);
  if (own === undefined || infrastructure === undefined) return undefined;
  const others = nodes.filter((node) => node !== own);
  return NodeNetwork.fromPartial({
    apiAddress: membership?.apiAddressOwner ? undefined : apiAddressFor(own, others, infrastructure),
    apiBalancer: apiBalancerFor(own, nodes, infrastructure),
    pods: podsFor(own, others, infrastructure),
  });
}
