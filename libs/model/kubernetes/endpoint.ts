import type { ApiEndpoint, ClusterInfrastructure, InfrastructureSpec } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { isAddress } from "../../base/networks.js";
import { VIA_PROVIDER } from "../machine/ingresses.js";

export const VIA_HOSTS = "hosts";
export const VIA_EXTERNAL = "external";
export const VIA_NODES = "nodes";
export { VIA_PROVIDER };
export const DEFAULT_API_PORT = 6443;

/** Where a node's own balancer listens, in a cluster whose endpoint is `via: nodes`. */
export const NODE_BALANCER = { host: "127.0.0.1", port: 6444 } as const;

/**
 * Whether the API's address is on a host of the control plane, either through keepalived or as that host's own address.
 */
export function isHeldByHosts(endpoint: ApiEndpoint | undefined): boolean {
  return endpoint?.via ? endpoint.via === VIA_HOSTS : isAddress(endpoint?.address ?? "");
}

export function isBalancedByNodes(endpoint: ApiEndpoint | undefined): boolean {
  return endpoint?.via === VIA_NODES;
}

/** Returns the port on which each API server listens. If clients reach them directly, that is the endpoint's port. */
export function apiPortOf(endpoint: ApiEndpoint | undefined): number {
  const isDirect = isHeldByHosts(endpoint) || isBalancedByNodes(endpoint);
  return (isDirect && endpoint?.port) || DEFAULT_API_PORT;
}

/**
 * Returns the infrastructure's spec, with the API's address filled in if the provider has supplied it, and with
 * `via: provider` if that has become the default.
 */
export function effectiveSpec(
  infrastructure: Whole<ClusterInfrastructure> | undefined,
): InfrastructureSpec | undefined {
  const { spec, status } = infrastructure ?? {};
  if (spec?.endpoint === undefined || spec.endpoint.address !== "") return spec;
  const address = status?.endpoint?.address ?? "";
  const defaultVia = status?.endpoint?.via === VIA_PROVIDER ? VIA_PROVIDER : "";
  return { ...spec, endpoint: { ...spec.endpoint, address, via: spec.endpoint.via || defaultVia } };
}

export function hasProviderBalancer(infrastructure: Whole<ClusterInfrastructure> | undefined): boolean {
  return effectiveSpec(infrastructure)?.endpoint?.via === VIA_PROVIDER;
}
