import type { Host, InfrastructureSpec, Machine } from "../api/index.js";
import type { Whole } from "../api/kinds.js";
import { isInNetwork } from "../base/networks.js";

/** The address that a machine's kubelet, API server and etcd go by. Undefined while it has none in `network.nodes`. */
export function nodeAddressOf(
  machine: Whole<Machine>,
  host: Whole<Host> | undefined,
  { network, endpoint, ingresses = [] }: Partial<InfrastructureSpec> = {},
): string | undefined {
  const { addresses } = machine.status;
  if (!network?.nodes.length || machine.status.simulated) return addresses[0];
  // An agent reports the floating addresses that its host holds for the moment too.
  const floating = [endpoint?.via === "external" ? "" : endpoint?.address, ...ingresses.map(({ address }) => address)];
  const own = [...addresses, ...(host?.status.facts?.addresses ?? []).filter((each) => !floating.includes(each))];
  return network.nodes.flatMap((range) => own.filter((address) => isInNetwork(range, address)))[0];
}
