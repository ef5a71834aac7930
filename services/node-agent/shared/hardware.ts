import type { HostFacts } from "../../../libs/api/index.js";

export type Hardware = Pick<HostFacts, "productUuid" | "hardwareAddresses">;

/**
 * Tells a machine from a copy of it. A cloned disk carries the agent's key and the machine id along, but not the
 * product UUID or the network cards. Where these are unknown, the machine counts as the same.
 */
export function isSameMachine(known: Hardware | undefined, seen: Hardware): boolean {
  if (known?.productUuid && seen.productUuid) return known.productUuid === seen.productUuid;
  if (!known?.hardwareAddresses.length || seen.hardwareAddresses.length === 0) return true;
  return seen.hardwareAddresses.some((address) => known.hardwareAddresses.includes(address));
}
