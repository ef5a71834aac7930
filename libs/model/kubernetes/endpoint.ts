import type { ApiEndpoint, ClusterInfrastructure, InfrastructureSpec } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { isAddress } from "../../base/networks.js";

export const VIA_HOSTS = "hosts";
export const VIA_EXTERNAL = "external";
export const DEFAULT_API_PORT = 6443;

/**
 * Whether the API's address is on a host of the control plane, either through keepalived or as that host's own address.
 */
export function isHeldByHosts(endpoint: ApiEndpoint | undefined): boolean {
  return endpoint?.via ? endpoint.via === VIA_HOSTS : isAddress(endpoint?.address ?? "");
}

/** Returns the port on which each API server listens. With no balancer in between, that is the endpoint's own port. */
export function apiPortOf(endpoint: ApiEndpoint | undefined): number {
  return (isHeldByHosts(endpoint) && endpoint?.port) || DEFAULT_API_PORT;
}

/** Returns the infrastructure's spec, with the API's address filled in if the provider has supplied it. */
export function effectiveSpec(
  infrastructure: Whole<ClusterInfrastructure> | undefined,
): InfrastructureSpec | undefined {
  const { spec, status } = infrastructure ?? {};
  if (spec?.endpoint === undefined || spec.endpoint.address !== "") return spec;
  return { ...spec, endpoint: { ...spec.endpoint, address: status?.endpoint?.address ?? "" } };
}
