import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

/** An IPv4 or IPv6 network, with its addresses as numbers. */
export type Network = Readonly<{
  first: bigint;
  last: bigint;
  /** The length of its prefix in bits. */
  prefix: number;
  /** The length of one address: 4 for IPv4 and 16 for IPv6. */
  bytes: number;
}>;

const CIDR = /^([^/]+)\/(0|[1-9]\d{0,2})$/;

/** Whether the text is an IP address. An IPv6 address with a zone, such as `fe80::1%eth0`, does not count. */
export function isAddress(text: string): boolean {
  return isIP(text) !== 0 && !text.includes("%");
}

/** Whether both addresses are IPv4, or both are IPv6. */
export function isSameFamily(one: string, other: string): boolean {
  return one.includes(":") === other.includes(":");
}

/** Returns the canonical spelling of an address, so that equal addresses compare equal. */
export function normalAddress(address: string): string {
  return ipaddr.parse(address).toString();
}

/** Returns an IP address as a number. */
export function numberOf(address: string): bigint {
  const bytes = Buffer.from(ipaddr.parse(address).toByteArray());
  return BigInt(`0x${bytes.toString("hex")}`);
}

/** Returns the address that has this number, in the network's family. */
export function addressIn({ bytes }: Network, value: bigint): string {
  const hex = value.toString(16).padStart(bytes * 2, "0");
  return ipaddr.fromByteArray([...Buffer.from(hex, "hex")]).toString();
}

function bytesOfFamily(address: string): number {
  return isIP(address) === 4 ? 4 : 16;
}

/** Parses `ADDRESS/LENGTH`, where the address may be any in the network. */
export function parseNetwork(text: string): Network | undefined {
  const [, address = "", length] = CIDR.exec(text) ?? [];
  const bytes = bytesOfFamily(address);
  const prefix = Number(length);
  if (!isAddress(address) || prefix > bytes * 8) return undefined;

  const size = 1n << BigInt(bytes * 8 - prefix);
  const first = (numberOf(address) / size) * size;
  return { first, last: first + size - 1n, prefix, bytes };
}

/** Returns the address of `ADDRESS/LENGTH`. */
export function withoutPrefix(text: string): string {
  return text.replace(/\/\d+$/, "");
}

/** Returns false if either argument is malformed, or if they are of different families. */
export function isInNetwork(cidr: string, address: string): boolean {
  const network = parseNetwork(cidr);
  if (network === undefined || !isAddress(address) || bytesOfFamily(address) !== network.bytes) return false;
  const value = numberOf(address);
  return network.first <= value && value <= network.last;
}

/** Returns the canonical spelling of the network that `ADDRESS/LENGTH` is in. */
export function normalNetwork(text: string): string | undefined {
  const network = parseNetwork(text);
  return network && `${addressIn(network, network.first)}/${network.prefix}`;
}

/** Whether the text is a DNS name in lower case. */
export function isDomain(text: string): boolean {
  return /^(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/.test(text);
}
