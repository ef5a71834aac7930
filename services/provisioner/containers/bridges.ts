// Decides which bridges a container needs on its host.
import { crc32 } from "node:zlib";
import type { InstanceSettings, Machine, NetworkInterface, NewBridge, Subnet } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { durationMs } from "../../../libs/api/units.js";
import { isInNetwork, withoutPrefix } from "../../../libs/base/networks.js";
import { DEFAULT_SPACE } from "../../../libs/model/machine/known-values.js";
import { failedPrecondition } from "../../../libs/rpc/errors.js";
import { requireKnownSpaces, spacesOf } from "../placement/spaces.js";

/** A container, with all that its network depends on. */
export type ContainerPlace = Readonly<{
  container: Whole<Machine>;
  host: Whole<Machine>;
  subnets: readonly Whole<Subnet>[];
  settings: InstanceSettings;
}>;

/** The bridge that a container runtime makes for itself, by the type of container. */
const PRIVATE_BRIDGES: Readonly<Record<string, string>> = { lxd: "lxdbr0", kvm: "virbr0" };
/** This is Linux's limit. */
const MAX_DEVICE_NAME_LENGTH = 15;

const naturalOrder = new Intl.Collator("en", { numeric: true });

/** Drops repeats, and sorts so that `eth2` comes before `eth10`. */
function distinctInNaturalOrder(devices: readonly NetworkInterface[]): NetworkInterface[] {
  return [...new Set(devices)].sort((a, b) => naturalOrder.compare(a.name, b.name));
}

/** Returns the name of a device's bridge, shortened step by step until it fits. */
function bridgeNameFor(device: string): string {
  const name = device.replaceAll(".", "-");
  const fitting = [`br-${name}`, `b-${name}`].find(({ length }) => length <= MAX_DEVICE_NAME_LENGTH);
  if (fitting) return fitting;
  if (name.startsWith("en")) return `b-${name.slice("en".length)}`;
  const hash = (crc32(name) & 0xffffff).toString(16).padStart(6, "0");
  return `b-${hash}-${name.slice(-6)}`;
}

/** Returns the Subnets in which a device has an address. */
export function subnetsOn({ addresses }: NetworkInterface, subnets: readonly Whole<Subnet>[]): Whole<Subnet>[] {
  return subnets.filter(({ spec }) => addresses.some((address) => isInNetwork(spec.cidr, withoutPrefix(address))));
}

function declaredSpacesOf(device: NetworkInterface, subnets: readonly Whole<Subnet>[]): string[] {
  return subnetsOn(device, subnets).map(({ spec }) => spec.space);
}

/** A device whose addresses no Subnet covers is in the default space. */
function isInSpace(device: NetworkInterface, space: string, subnets: readonly Whole<Subnet>[]): boolean {
  const spaces = declaredSpacesOf(device, subnets);
  if (spaces.length > 0) return spaces.includes(space);
  return space === DEFAULT_SPACE && device.addresses.length > 0;
}

/** Returns the spaces that the container asks for. If it asks for none, it joins its host's only space. */
export function wantedSpaces({ container, host, subnets, settings }: ContainerPlace): string[] {
  const requested = spacesOf(container.spec);
  requireKnownSpaces(requested, subnets);
  if (requested.length > 0) return requested;

  const hostSpaces = [...new Set(host.status.interfaces.flatMap((device) => declaredSpacesOf(device, subnets)))];
  if (settings.containerNetworking === "local" || hostSpaces.length === 0) return [DEFAULT_SPACE];
  if (hostSpaces.length === 1) return hostSpaces;
  const message = `its host is in the spaces ${hostSpaces.sort().join(", ")}; choose some with constraints.spaces`;
  throw failedPrecondition("SPACE_UNCLEAR", message);
}

function usesPrivateBridge(space: string, { settings }: ContainerPlace): boolean {
  return settings.containerNetworking === "local" && space === DEFAULT_SPACE;
}

function existingBridgesIn(space: string, place: ContainerPlace): NetworkInterface[] {
  const { container, host, subnets } = place;
  const bridges = host.status.interfaces.filter(({ type }) => type === "bridge");
  if (usesPrivateBridge(space, place)) {
    return bridges.filter(({ name }) => name === PRIVATE_BRIDGES[container.spec.container?.type ?? ""]);
  }
  const privateNames = Object.values(PRIVATE_BRIDGES);
  return bridges.filter((bridge) => !privateNames.includes(bridge.name) && isInSpace(bridge, space, subnets));
}

/** Returns the host's bridges that the container is attached to. It throws if one of its spaces has none. */
export function allBridgesOf(place: ContainerPlace): NetworkInterface[] {
  const bridges = wantedSpaces(place).flatMap((space) => {
    const existing = existingBridgesIn(space, place);
    if (existing.length > 0) return existing;
    throw failedPrecondition("NO_BRIDGE", `the host ${place.host.metadata.name} has no bridge in the space ${space}`);
  });
  return distinctInNaturalOrder(bridges);
}

/** A device that has a parent can be bridged only if it is a VLAN on an Ethernet device or a bond. */
function canBeBridged({ type, parent }: NetworkInterface, allDevices: readonly NetworkInterface[]): boolean {
  if (type === "loopback" || type === "bridge") return false;
  if (parent === "") return true;
  const parentType = allDevices.find(({ name }) => name === parent)?.type;
  return type === "vlan" && (parentType === "ethernet" || parentType === "bond");
}

/** The default space has all of its devices bridged, and any other space only its first. */
function devicesToBridge(space: string, place: ContainerPlace): NetworkInterface[] {
  if (existingBridgesIn(space, place).length > 0) return [];
  const hostName = place.host.metadata.name;
  if (usesPrivateBridge(space, place)) {
    const message = `the host ${hostName} has no private bridge for this type of container; set containerNetworking to bridge`;
    throw failedPrecondition("NO_BRIDGE", message);
  }

  const { interfaces } = place.host.status;
  const candidates = distinctInNaturalOrder(
    interfaces.filter((device) => canBeBridged(device, interfaces) && isInSpace(device, space, place.subnets)),
  );
  if (candidates.length === 0) {
    throw failedPrecondition(
      "NO_DEVICE",
      `the host ${hostName} has no device in the space ${space} that can be bridged`,
    );
  }
  return space === DEFAULT_SPACE ? candidates : candidates.slice(0, 1);
}

/** Returns the bridges that the host must still make, and how long it must wait afterwards if one is on a bond. */
export function planBridges(place: ContainerPlace): Readonly<{ bridges: NewBridge[]; delayMs: number }> {
  const devices = distinctInNaturalOrder(wantedSpaces(place).flatMap((space) => devicesToBridge(space, place)));
  return {
    bridges: devices.map(({ name, mac }) => ({ device: name, name: bridgeNameFor(name), mac })),
    delayMs: devices.some(({ type }) => type === "bond") ? durationMs(place.settings.bondDelay) : 0,
  };
}
