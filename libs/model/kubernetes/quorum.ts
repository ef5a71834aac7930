import { formatAddress } from "../../base/address.js";

const ETCD_PEER_PORT = 2380;

export const peerUrlOf = (address: string): string =>
  `https://${formatAddress({ host: address, port: ETCD_PEER_PORT })}`;

/** Whether most of these members of etcd are healthy. The caller passes the members that a step would leave. */
export function hasQuorum(members: readonly Readonly<{ healthy: boolean }>[]): boolean {
  return members.filter(({ healthy }) => healthy).length > members.length / 2;
}
