// Tells a node's agent how to hold the API's address and how to route to the other nodes' pods.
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
import { isSameFamily } from "../../../../libs/base/networks.js";
import { apiPortOf } from "../../../../libs/model/kubernetes/endpoint.js";
import { isRouted } from "../../../../libs/model/kubernetes/pod-network.js";
import { heldAddressOf } from "./held-address.js";
import { managesFirewall } from "./node-network-profile.js";

function apiAddressFor(
  own: MemberNode,
  others: readonly MemberNode[],
  spec: InfrastructureSpec,
): ApiAddress | undefined {
  const address = heldAddressOf(spec);
  const [ownAddress] = own.addresses;
  if (address === "" || ownAddress === undefined || !own.controlPlane) return undefined;
  const firstAddressesOf = (nodes: readonly MemberNode[]): string[] =>
    nodes.flatMap(({ addresses }) => addresses.slice(0, 1));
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

function podsFor(own: MemberNode, others: readonly MemberNode[], spec: InfrastructureSpec): PodNetwork | undefined {
  const [ownAddress] = own.addresses;
  if (!isRouted(spec.network) || ownAddress === undefined) return undefined;
  const routes = others.flatMap(({ podNetworks, addresses }) =>
    podNetworks.flatMap((network) =>
      addresses.filter((via) => isSameFamily(via, network)).map((via) => [network, via]),
    ),
  );
  return {
    clusterNetworks: spec.network?.pods ?? [],
    ownNetworks: own.podNetworks,
    ownAddress,
    routes: Object.fromEntries(routes),
    nodeAddresses: [own, ...others].flatMap(({ addresses }) => addresses),
    guarded: managesFirewall(spec),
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
    pods: podsFor(own, others, infrastructure),
  });
}
