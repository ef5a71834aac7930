import { networkInterfaces } from "node:os";
import { isInNetwork } from "../../../../libs/base/networks.js";

type DeviceAddress = Readonly<{ device: string; address: string; cidr: string }>;

function listAddresses(): DeviceAddress[] {
  return Object.entries(networkInterfaces()).flatMap(([label, addresses = []]) => {
    // An address may have a label, such as eth0:1.
    const device = label.replace(/:.*/, "");
    return addresses.map(({ address, cidr }) => ({ device, address, cidr: cidr ?? "" }));
  });
}

/** Returns the network interface that has the address now. */
export function deviceWith(address: string): string | undefined {
  return listAddresses().find((own) => own.address === address)?.device;
}

/** Returns the network interface that a floating address belongs on. */
export function deviceFor(address: string): string {
  const neighbour = listAddresses().find((own) => own.address !== address && isInNetwork(own.cidr, address));
  if (neighbour === undefined) {
    throw new Error(`no interface is in the network of ${address}; choose an address in one of the hosts' networks`);
  }
  return neighbour.device;
}
