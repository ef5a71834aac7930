// Gives containers their network interfaces, and allocates their addresses from Subnets.

import { status } from "@grpc/grpc-js";
import { Life, type Machine, NetworkInterface, type Subnet } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { macAddressFor } from "../../../libs/base/mac-address.js";
import { addressIn, numberOf, parseNetwork, withoutPrefix } from "../../../libs/base/networks.js";
import { ApiError, failedPrecondition } from "../../../libs/rpc/errors.js";
import { changesAnything, updateStatus, type Write } from "../../../libs/store/writes.js";
import { editStatus, type MachineEdit } from "../edits/edit.js";
import { allBridgesOf, type ContainerPlace, subnetsOn, wantedSpaces } from "./bridges.js";

/** Returns a hardware address that is the same for a repeated start. */
function macFor(uid: string, index: number): string {
  return macAddressFor(`${uid} ${index}`);
}

/** Returns the address that the container already has in the Subnet, or else the lowest free one of its range. */
function chooseAddress(subnet: Whole<Subnet>, containerName: string, inUse: ReadonlySet<string>): string {
  const { allocations } = subnet.status;
  const allocated = Object.keys(allocations).find((address) => allocations[address] === containerName);
  if (allocated) return allocated;

  const { cidr, containerRange, gateway } = subnet.spec;
  const network = parseNetwork(cidr);
  const [first = 1n, last = 0n] = containerRange.split("-").map(numberOf);
  for (let value = first; network && value <= last; value++) {
    const address = addressIn(network, value);
    if (!Object.hasOwn(allocations, address) && !inUse.has(address) && address !== gateway) return address;
  }
  const message = `Subnet ${subnet.metadata.name} has no free address; widen its containerRange`;
  throw new ApiError(status.RESOURCE_EXHAUSTED, "SUBNET_FULL", message);
}

function staticSettings({ metadata, spec }: Whole<Subnet>, address: string): Partial<NetworkInterface> {
  const { cidr, gateway, dns, routes, providerId } = spec;
  const prefixLength = cidr.split("/")[1];
  return {
    method: "static",
    addresses: [`${address}/${prefixLength}`],
    gateway,
    dns,
    routes,
    providerId,
    subnet: metadata.name,
  };
}

/**
 * Gives a container one interface on each of its bridges. The interfaces and the Subnets' allocations change in one
 * transaction. `inUse` holds the addresses of other machines.
 */
export function prepareInterfaces(place: ContainerPlace, inUse: ReadonlySet<string>): MachineEdit {
  const { container } = place;
  const { name, uid } = container.metadata;
  if (container.status.life === Life.DEAD) throw failedPrecondition("NOT_ALIVE", `the container ${name} is dead`);

  const writesBySubnet = new Map<string, Write>();
  const canAllocateFrom = ({ metadata, spec }: Whole<Subnet>): boolean =>
    spec.containerRange !== "" && wantedSpaces(place).includes(spec.space) && !writesBySubnet.has(metadata.name);
  const interfaces: NetworkInterface[] = [];
  for (const [index, bridge] of allBridgesOf(place).entries()) {
    const { mtu, vlan } = bridge;
    const link = { name: `eth${index}`, type: "ethernet", parent: bridge.name, mac: macFor(uid, index), mtu, vlan };
    const subnet = subnetsOn(bridge, place.subnets).find(canAllocateFrom);
    if (subnet === undefined) {
      interfaces.push(NetworkInterface.fromPartial({ ...link, method: "dhcp" }));
      continue;
    }
    const address = chooseAddress(subnet, name, new Set([...inUse, ...bridge.addresses.map(withoutPrefix)]));
    const allocations = { ...subnet.status.allocations, [address]: name };
    writesBySubnet.set(subnet.metadata.name, updateStatus(kinds.subnet, subnet, { allocations }));
    interfaces.push(NetworkInterface.fromPartial({ ...link, ...staticSettings(subnet, address) }));
  }

  // Only the first gateway is kept, because a second default route would compete with it.
  const withGateway = interfaces.filter(({ gateway }) => gateway !== "");
  for (const later of withGateway.slice(1)) later.gateway = "";
  return editStatus(container, { interfaces }, undefined, [...writesBySubnet.values()]);
}

/** Returns the writes that give a container's addresses back to their Subnets. */
export function releaseWrites({ metadata }: Whole<Machine>, subnets: readonly Whole<Subnet>[]): Write[] {
  const writes = subnets.map((subnet) => {
    const others = Object.entries(subnet.status.allocations).filter(([, name]) => name !== metadata.name);
    return updateStatus(kinds.subnet, subnet, { allocations: Object.fromEntries(others) });
  });
  return writes.filter(changesAnything);
}

export function releaseAddresses(container: Whole<Machine>, subnets: readonly Whole<Subnet>[]): MachineEdit {
  return editStatus(container, { interfaces: [], addresses: [] }, undefined, releaseWrites(container, subnets));
}
