import type { ClusterMembership, Host, InfrastructureSpec, Machine, MemberNode } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { isAddress, isInNetwork, isSameFamily } from "../../base/networks.js";

export function hasJoined(machine: Whole<Machine>, host: Whole<Host> | undefined): boolean {
  return machine.status.version !== "" || host?.status.kubernetes?.joined === true;
}

/** Those that its provider has named, and then those that its agent reports, without any that it holds for the moment. */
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

/** One network for each family of addresses that the cluster uses, with the main one first. */
export function familiesOf({ network }: Partial<InfrastructureSpec>): string[] {
  const [main = "0.0.0.0/0", ...others] = [...(network?.services ?? []), ...(network?.pods ?? [])];
  return [main, ...others.filter((other) => !isSameFamily(main, other)).slice(0, 1)];
}

/** The address that a machine would go by, and then one of the other family in a dual-stack cluster. */
export function chooseNodeAddresses(
  machine: Whole<Machine>,
  host: Whole<Host> | undefined,
  infrastructure: Partial<InfrastructureSpec> = {},
): string[] {
  if (machine.status.simulated) return machine.status.addresses.slice(0, 1);
  const own = steadyAddressesOf(machine, host, infrastructure);
  const [main, other] = familiesOf(infrastructure).map((family) => {
    const ranges = infrastructure.network?.nodes.filter((range) => isSameFamily(range, family)) ?? [];
    return ranges.length > 0
      ? ranges.flatMap((range) => own.filter((address) => isInNetwork(range, address)))[0]
      : own.find((address) => isSameFamily(address, family));
  });
  return main === undefined ? [] : other === undefined ? [main] : [main, other];
}

/** What the membership has `noted` stands, so that a node keeps its addresses while an interface is down. */
export function nodeAddressesOf(
  machine: Whole<Machine>,
  host: Whole<Host> | undefined,
  infrastructure: Partial<InfrastructureSpec> | undefined,
  noted: MemberNode | undefined,
): string[] {
  return noted?.addresses ?? chooseNodeAddresses(machine, host, infrastructure);
}

/** The address that a machine's kubelet, API server and etcd go by. Undefined while it has none in `network.nodes`. */
export function nodeAddressOf(
  machine: Whole<Machine>,
  host: Whole<Host> | undefined,
  infrastructure?: Partial<InfrastructureSpec>,
  membership?: Whole<ClusterMembership>,
): string | undefined {
  const noted = membership?.spec.members.find(({ node }) => node?.machineUid === machine.metadata.uid)?.node;
  return nodeAddressesOf(machine, host, infrastructure, noted)[0];
}
