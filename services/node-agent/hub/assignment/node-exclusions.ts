import { isInNetwork } from "../../../../libs/base/networks.js";
import type { NodeFacts } from "./node-facts.js";

/** What a node reaches without the proxy. Members are named by their networks, so that a new one restarts no kubelet. */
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
