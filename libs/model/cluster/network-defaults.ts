// Merges a cluster's endpoint and network with those of its class, field by field, and fills in the defaults.

import { type ApiEndpoint, ClusterNetwork } from "../../api/index.js";
import { DEFAULT_API_PORT } from "../kubernetes/endpoint.js";
import { OWN } from "../kubernetes/pod-network.js";

const DEFAULT_SERVICES = "10.96.0.0/12";
const DEFAULT_PODS = "10.244.0.0/16";
const DEFAULT_SERVICE_DOMAIN = "cluster.local";

const firstNonEmpty = (...lists: string[][]): string[] => lists.find((list) => list.length > 0) ?? [];

export function mergeEndpoint(ofCluster: ApiEndpoint | undefined, ofClass: ApiEndpoint | undefined): ApiEndpoint {
  return {
    address: ofCluster?.address || ofClass?.address || "",
    port: ofCluster?.port || ofClass?.port || DEFAULT_API_PORT,
    via: ofCluster?.via || ofClass?.via || "",
  };
}

export function mergeNetwork(ofCluster = ClusterNetwork.create(), ofClass = ClusterNetwork.create()): ClusterNetwork {
  const podNetwork = ofCluster.podNetwork || ofClass.podNetwork;
  const services = firstNonEmpty(ofCluster.services, ofClass.services, [DEFAULT_SERVICES]);

  // The default range of pods is IPv4, and only oakum's own pod network needs a range at all.
  const hasIpv6 = services.some((range) => range.includes(":"));
  const defaultPods = podNetwork === OWN || hasIpv6 ? [] : [DEFAULT_PODS];
  return {
    pods: firstNonEmpty(ofCluster.pods, ofClass.pods, defaultPods),
    services,
    nodes: firstNonEmpty(ofCluster.nodes, ofClass.nodes),
    podNetwork,
    kubeProxy: ofCluster.kubeProxy ?? ofClass.kubeProxy,
    serviceDomain: ofCluster.serviceDomain || ofClass.serviceDomain || DEFAULT_SERVICE_DOMAIN,
  };
}
