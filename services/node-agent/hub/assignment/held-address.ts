import type { InfrastructureSpec } from "../../../../libs/api/index.js";
import { isAddress, normalAddress } from "../../../../libs/base/networks.js";
import { isHeldByHosts } from "../../../../libs/model/kubernetes/endpoint.js";

/** Returns the API's address if the control-plane hosts hold it themselves, and otherwise an empty string. */
export function heldAddressOf(infrastructure: InfrastructureSpec | undefined): string {
  const { address = "" } = infrastructure?.endpoint ?? {};
  return isHeldByHosts(infrastructure?.endpoint) && isAddress(address) ? normalAddress(address) : "";
}
