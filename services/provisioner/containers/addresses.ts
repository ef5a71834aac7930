import { status } from "@grpc/grpc-js";
import { Life, type Machine, NetworkInterface, type Subnet } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { sha256 } from "../../../libs/base/digest.js";
import { addressIn, numberOf, parseNetwork, withoutPrefix } from "../../../libs/base/networks.js";
import { ApiError, failedPrecondition } from "../../../libs/rpc/errors.js";
import { updateStatus, type Write } from "../../../libs/store/writes.js";
import { type Edit, editStatus } from "../edits/edit.js";
import { allBridgesOf, type ContainerPlace, subnetsOn, wantedSpaces } from "./bridges.js";

/** The same for a repeated start, and marked as locally administered. */
function macFor(uid: string, index: number): string {
  return ["02", ...(sha256(`${uid} ${index}`).slice(0, 10).match(/../g) ?? [])].join(":");
}

function allocate(
  { metadata, spec, status: { allocations } }: Whole<Subnet>,
  container: string,
  inUse: ReadonlySet<string>,
): string {
  const own = Object.keys(allocations).find((address) => allocations[address] === container);
  const network = parseNetwork(spec.cidr);
  const [first = 1n, last = 0n] = spec.containerRange.split("-").map(numberOf);
  for (let value = first; network && !own && value <= last; value++) {
    const address = addressIn(network, value);
    if (!Object.hasOwn(allocations, address) && !inUse.has(address) && address !== spec.gateway) return address;
  }
  if (own) return own;
  throw new ApiError(
    status.RESOURCE_EXHAUSTED,
    "SUBNET_FULL",
    `Subnet ${metadata.name} has no free address; widen its containerRange`,
  );
}

/** The container's interfaces and the Subnets' allocations change together. `inUse` are the addresses of other machines. */
export function prepareInterfaces(place: ContainerPlace, inUse: ReadonlySet<string>): Edit {
  const { container } = place;
  const { name, uid } = container.metadata;
  if (container.status.life === Life.DEAD) throw failedPrecondition("NOT_ALIVE", `the container ${name} is dead`);
  const writes = new Map<string, Write>();
  const interfaces = allBridgesOf(place).map((bridge, index) => {
    const link = {
      name: `eth${index}`,
      type: "ethernet",
      parent: bridge.name,
      mac: macFor(uid, index),
      mtu: bridge.mtu,
      vlan: bridge.vlan,
    };
    const subnet = subnetsOn(bridge, place.subnets).find(
      ({ metadata, spec }) =>
        spec.containerRange !== "" && wantedSpaces(place).includes(spec.space) && !writes.has(metadata.name),
    );
    if (subnet === undefined) return NetworkInterface.fromPartial({ ...link, method: "dhcp" });
    const address = allocate(subnet, name, new Set([...inUse, ...bridge.addresses.map(withoutPrefix)]));
    writes.set(
      subnet.metadata.name,
      updateStatus(kinds.subnet, subnet, { allocations: { ...subnet.status.allocations, [address]: name } }),
    );
    const { cidr, gateway, dns, routes, providerId } = subnet.spec;
    const addresses = [`${address}/${cidr.split("/")[1]}`];
    return NetworkInterface.fromPartial({
      ...link,
      method: "static",
      addresses,
      gateway,
      dns,
      routes,
      providerId,
      subnet: subnet.metadata.name,
    });
  });
  // A second default route would only fight with the first.
  for (const later of interfaces.filter(({ gateway }) => gateway).slice(1)) later.gateway = "";
  return editStatus(container, { interfaces }, undefined, [...writes.values()]);
}

export function releaseWrites({ metadata }: Whole<Machine>, subnets: readonly Whole<Subnet>[]): Write[] {
  return subnets.flatMap((subnet) => {
    const others = Object.entries(subnet.status.allocations).filter(([, name]) => name !== metadata.name);
    const write = updateStatus(kinds.subnet, subnet, { allocations: Object.fromEntries(others) });
    return write.op === "keep" ? [] : write;
  });
}

export function releaseAddresses(container: Whole<Machine>, subnets: readonly Whole<Subnet>[]): Edit {
  return editStatus(container, { interfaces: [], addresses: [] }, undefined, releaseWrites(container, subnets));
}
