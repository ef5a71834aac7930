import { networkInterfaces } from "node:os";
import { isInNetwork } from "../../../../libs/base/networks.js";

const devices = (): { name: string; address: string; cidr: string }[] =>
  Object.entries(networkInterfaces()).flatMap(([name, all = []]) =>
    // An address may have a label, such as eth0:1.
    all.map(({ address, cidr }) => ({ name: name.replace(/:.*/, ""), address, cidr: cidr ?? "" })),
  );

/** The interface that has the address now. */
export const deviceWith = (address: string): string | undefined =>
  devices().find((device) => device.address === address)?.name;

/** The interface that a floating address belongs on. */
export function deviceFor(address: string): string {
  const device = devices().find((each) => each.address !== address && isInNetwork(each.cidr, address));
  if (device === undefined)
    throw new Error(`no interface is in the network of ${address}; choose an address in one of the hosts' networks`);
  return device.name;
}
