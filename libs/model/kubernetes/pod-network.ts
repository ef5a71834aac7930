import type { ClusterNetwork } from "../../api/index.js";

export const ROUTED = "routed";
export const OWN = "own";

/** Whether the pod network is oakum's. */
export const isRouted = (network: ClusterNetwork | undefined): boolean =>
  network !== undefined && network.podNetwork !== OWN;
