import type { InfrastructureSpec } from "../../../../libs/api/index.js";
import { isAddress, normalAddress } from "../../../../libs/base/networks.js";
import { isHeldByHosts } from "../../../../libs/model/kubernetes/endpoint.js";

/** Empty unless hosts hold it. */
export function heldAddressOf(infrastructure: InfrastructureSpec | undefined): string {
  const { address = "" } = infrastructure?.endpoint ?? {};
  return isHeldByHosts(infrastructure?.endpoint) && isAddress(address) ? normalAddress(address) : "";
}
