import { isInNetwork } from "../../../../libs/base/networks.js";
import type { NodeFacts } from "./node-facts.js";

/**
 * Lists what a node must reach without the proxy. Other nodes are covered by their networks and not by their addresses,
 * so that adding a node does not change the list and restart every kubelet.
 */
export function nodeExclusions({ versions, host, address, infrastructure }: NodeFacts): string[] {
  const { endpoint, network } = infrastructure ?? {};
  if (versions === undefined || network === undefined) return [];
  const own = (host.status.facts?.networks ?? []).filter((each) => isInNetwork(each, address));
  const nodes = network.nodes.length > 0 ? network.nodes : own;
  return [
    endpoint?.address ?? "",
    address,
    ...nodes,
    ...network.pods,
    ...network.services,
    `.${network.serviceDomain}`,
  ].filter(Boolean);
}
