import type { ApiEndpoint } from "../api/index.js";
import { isAddress } from "../base/networks.js";

export const VIA_HOSTS = "hosts";
export const VIA_EXTERNAL = "external";
export const DEFAULT_API_PORT = 6443;

/** Whether the address is on a host of the control plane: through keepalived, or as that host's own. */
export function isHeldByHosts(endpoint: ApiEndpoint | undefined): boolean {
  return endpoint?.via ? endpoint.via === VIA_HOSTS : isAddress(endpoint?.address ?? "");
}

/** Where each API server listens. With no balancer in between, that is the endpoint's own port. */
export function apiPortOf(endpoint: ApiEndpoint | undefined): number {
  return (isHeldByHosts(endpoint) && endpoint?.port) || DEFAULT_API_PORT;
}
