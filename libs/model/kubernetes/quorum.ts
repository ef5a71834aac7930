import { formatAddress } from "../../base/address.js";

export const peerUrlOf = (address: string): string => `https://${formatAddress({ host: address, port: 2380 })}`;

/** Whether these members, being all that would be left, have a majority. */
export function hasQuorum(members: readonly Readonly<{ healthy: boolean }>[]): boolean {
  return members.filter(({ healthy }) => healthy).length > members.length / 2;
}
