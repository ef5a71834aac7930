import type { ClusterNetwork } from "../../api/index.js";

// The values of `network.podNetwork`: oakum routes the pods' traffic or sends it through a tunnel, or the user installs
// a network of their own.
export const ROUTED = "routed";
export const VXLAN = "vxlan";
export const OWN = "own";

/** Returns the kind of a cluster's pod network. A cluster with no network has none of oakum's. */
export function podNetworkOf(network: ClusterNetwork | undefined): string {
  return network === undefined ? OWN : network.podNetwork || ROUTED;
}

/** Whether the pod network is oakum's. */
export const managesPodNetwork = (network: ClusterNetwork | undefined): boolean => podNetworkOf(network) !== OWN;
