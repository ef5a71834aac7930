import type { ClusterNetwork } from "../../api/index.js";

// The values of `network.podNetwork`: oakum routes the pods' traffic, or the user installs a network of their own.
export const ROUTED = "routed";
export const OWN = "own";

/** Whether the pod network is oakum's. */
export const isRouted = (network: ClusterNetwork | undefined): boolean =>
  network !== undefined && network.podNetwork !== OWN;
