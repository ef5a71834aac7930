// Which bridges a container needs on its host.

import { crc32 } from "node:zlib";
import type { InstanceSettings, Machine, NetworkInterface, NewBridge, Subnet } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { durationMs } from "../../../libs/api/units.js";
import { isInNetwork, withoutPrefix } from "../../../libs/base/networks.js";
import { DEFAULT_SPACE } from "../../../libs/model/machine/known-values.js";
import { failedPrecondition } from "../../../libs/rpc/errors.js";
import { requireKnownSpaces, spacesOf } from "../placement/spaces.js";

export type ContainerPlace = Readonly<{
  container: Whole<Machine>;
  host: Whole<Machine>;
  subnets: readonly Whole<Subnet>[];
  settings: InstanceSettings;
}>;

const PRIVATE_BRIDGES: Readonly<Record<string, string>> = { lxd: "lxdbr0", kvm: "virbr0" };
const natural = new Intl.Collator("en", { numeric: true });
const inNaturalOrder = (devices: readonly NetworkInterface[]): NetworkInterface[] =>
  devices.toSorted((a, b) => natural.compare(a.name, b.name));

export function bridgeNameFor(device: string): string {
  const name = device.replaceAll(".", "-");
  if (name.length <= 13) return `${name.length <= 12 ? "br" : "b"}-${name}`;
  if (name.startsWith("en")) return `b-${name.slice(2)}`;
  return `b-${(crc32(name) & 0xffffff).toString(16).padStart(6, "0")}-${name.slice(-6)}`;
}

export function subnetsOn({ addresses }: NetworkInterface, subnets: readonly Whole<Subnet>[]): Whole<Subnet>[] {
  return subnets.filter(({ spec }) => addresses.some((address) => isInNetwork(spec.cidr, withoutPrefix(address))));
}

/** A device with an address that no Subnet covers is in the default space. */
function isIn(device: NetworkInterface, space: string, subnets: readonly Whole<Subnet>[]): boolean {
  const own = subnetsOn(device, subnets).map(({ spec }) => spec.space);
  return own.length > 0 ? own.includes(space) : space === DEFAULT_SPACE && device.addresses.length > 0;
}

export function wantedSpaces({ container, host, subnets, settings }: ContainerPlace): string[] {
  const asked = spacesOf(container.spec);
  requireKnownSpaces(asked, subnets);
  if (asked.length > 0) return asked;
  const ofHost = new Set(
    host.status.interfaces.flatMap((device) => subnetsOn(device, subnets).map(({ spec }) => spec.space)),
  );
  if (settings.containerNetworking === "local" || ofHost.size === 0) return [DEFAULT_SPACE];
  if (ofHost.size === 1) return [...ofHost];
  throw failedPrecondition(
    "SPACE_UNCLEAR",
    `its host is in the spaces ${[...ofHost].sort().join(", ")}; choose some with constraints.spaces`,
  );
}

function bridgesIn(space: string, { container, host, subnets, settings }: ContainerPlace): NetworkInterface[] {
  const bridges = host.status.interfaces.filter(({ type }) => type === "bridge");
  if (settings.containerNetworking === "local" && space === DEFAULT_SPACE)
    return bridges.filter(({ name }) => name === PRIVATE_BRIDGES[container.spec.container?.type ?? ""]);
  return bridges.filter(
    (bridge) => !Object.values(PRIVATE_BRIDGES).includes(bridge.name) && isIn(bridge, space, subnets),
  );
}

export function allBridgesOf(place: ContainerPlace): NetworkInterface[] {
  const bridges = wantedSpaces(place).flatMap((space) => {
    const own = bridgesIn(space, place);
    if (own.length === 0)
      throw failedPrecondition("NO_BRIDGE", `the host ${place.host.metadata.name} has no bridge in the space ${space}`);
    return own;
  });
  return inNaturalOrder([...new Set(bridges)]);
}

export function planBridges(place: ContainerPlace): Readonly<{ bridges: NewBridge[]; delayMs: number }> {
  const { host, subnets, settings } = place;
  const { interfaces } = host.status;
  const isEligible = ({ type, parent }: NetworkInterface): boolean =>
    !["loopback", "bridge"].includes(type) &&
    (parent === "" ||
      (type === "vlan" &&
        interfaces.some((other) => other.name === parent && ["ethernet", "bond"].includes(other.type))));
  const devices = wantedSpaces(place).flatMap((space) => {
    if (bridgesIn(space, place).length > 0) return [];
    if (settings.containerNetworking === "local" && space === DEFAULT_SPACE)
      throw failedPrecondition(
        "NO_BRIDGE",
        `the host ${host.metadata.name} has no private bridge for this type of container; set containerNetworking to bridge`,
      );
    const eligible = inNaturalOrder(interfaces.filter((device) => isEligible(device) && isIn(device, space, subnets)));
    if (eligible.length === 0)
      throw failedPrecondition(
        "NO_DEVICE",
        `the host ${host.metadata.name} has no device in the space ${space} that can be bridged`,
      );
    return space === DEFAULT_SPACE ? eligible : eligible.slice(0, 1);
  });
  return {
    bridges: inNaturalOrder([...new Set(devices)]).map(({ name, mac }) => ({
      device: name,
      name: bridgeNameFor(name),
      mac,
    })),
    delayMs: devices.some(({ type }) => type === "bond") ? durationMs(settings.bondDelay) : 0,
  };
}
