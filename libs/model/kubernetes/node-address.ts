// Chooses the address that a node's kubelet, API server and etcd use.
import type { ClusterMembership, Host, InfrastructureSpec, Machine, MemberNode } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { isAddress, isInNetwork, isSameFamily } from "../../base/networks.js";

export function hasJoined(machine: Whole<Machine>, host: Whole<Host> | undefined): boolean {
  return machine.status.version !== "" || host?.status.kubernetes?.joined === true;
}

/**
 * Lists the addresses that a machine's provider has named, and then those that its agent reports. A floating address,
 * of the API or of an ingress, that the host holds for the moment is left out.
 */
export function steadyAddressesOf(
  { status: { addresses } }: Whole<Machine>,
  host: Whole<Host> | undefined,
  { endpoint, ingresses = [] }: Partial<InfrastructureSpec> = {},
): string[] {
  const { addresses: reported = [], singleAddresses = [] } = host?.status.facts ?? {};
  const floating = [endpoint?.address, ...ingresses.map(({ address }) => address)];
  const isHeld = (address: string): boolean =>
    address !== addresses[0] &&
    floating.includes(address) &&
    (singleAddresses.includes(address) || !reported.includes(address));
  return [...new Set([...addresses, ...reported])].filter((address) => isAddress(address) && !isHeld(address));
}

/** Returns one network of each address family that the cluster uses, with the main family first. */
export function familiesOf({ network }: Partial<InfrastructureSpec>): string[] {
  const [main = "0.0.0.0/0", ...others] = [...(network?.services ?? []), ...(network?.pods ?? [])];
  return [main, ...others.filter((other) => !isSameFamily(main, other)).slice(0, 1)];
}

/** Returns the node's main address and, in a dual-stack cluster, one of the other family. It may find none. */
export function chooseNodeAddresses(
  machine: Whole<Machine>,
  host: Whole<Host> | undefined,
  infrastructure: Partial<InfrastructureSpec> = {},
): string[] {
  if (machine.status.simulated) return machine.status.addresses.slice(0, 1);

  const addresses = steadyAddressesOf(machine, host, infrastructure);
  const [main, other] = familiesOf(infrastructure).map((family) => {
    const ranges = infrastructure.network?.nodes.filter((range) => isSameFamily(range, family)) ?? [];
    if (ranges.length === 0) return addresses.find((address) => isSameFamily(address, family));
    const inRanges = ranges.flatMap((range) => addresses.filter((address) => isInNetwork(range, address)));
    return inRanges[0];
  });
  if (main === undefined) return [];
  return other === undefined ? [main] : [main, other];
}

/** The addresses that the membership has recorded come first, so that a node keeps them while an interface is down. */
export function nodeAddressesOf(
  machine: Whole<Machine>,
  host: Whole<Host> | undefined,
  infrastructure: Partial<InfrastructureSpec> | undefined,
  recorded: MemberNode | undefined,
): string[] {
  return recorded?.addresses ?? chooseNodeAddresses(machine, host, infrastructure);
}

/** Returns the node's main address, or undefined while it has none in `network.nodes`. */
export function nodeAddressOf(
  machine: Whole<Machine>,
  host: Whole<Host> | undefined,
  infrastructure?: Partial<InfrastructureSpec>,
  membership?: Whole<ClusterMembership>,
): string | undefined {
  const recorded = membership?.spec.members.find(({ node }) => node?.machineUid === machine.metadata.uid)?.node;
  return nodeAddressesOf(machine, host, infrastructure, recorded)[0];
}
