import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

export type Network = Readonly<{ first: bigint; last: bigint; prefix: number; bytes: number }>;

export const isAddress = (text: string): boolean => isIP(text) !== 0 && !text.includes("%");

export const isSameFamily = (one: string, other: string): boolean => one.includes(":") === other.includes(":");

/** The one spelling of an address, so that equal ones compare equal. */
export const normalAddress = (address: string): string => ipaddr.parse(address).toString();

export function numberOf(address: string): bigint {
  return BigInt(`0x${Buffer.from(ipaddr.parse(address).toByteArray()).toString("hex")}`);
}

export function addressIn({ bytes }: Network, value: bigint): string {
  return ipaddr.fromByteArray([...Buffer.from(value.toString(16).padStart(bytes * 2, "0"), "hex")]).toString();
}

/** Reads `ADDRESS/LENGTH`, where the address may be any in the network. */
export function parseNetwork(text: string): Network | undefined {
  const [, address = "", length] = /^([^/]+)\/(0|[1-9]\d{0,2})$/.exec(text) ?? [];
  const bytes = isIP(address) === 4 ? 4 : 16;
  const prefix = Number(length);
  if (!isAddress(address) || prefix > bytes * 8) return undefined;
  const size = 1n << BigInt(bytes * 8 - prefix);
  const first = (numberOf(address) / size) * size;
  return { first, last: first + size - 1n, prefix, bytes };
}

export const withoutPrefix = (text: string): string => text.replace(/\/\d+$/, "");

export function isInNetwork(cidr: string, address: string): boolean {
  const network = parseNetwork(cidr);
  if (network === undefined || !isAddress(address) || (isIP(address) === 4) !== (network.bytes === 4)) return false;
  return network.first <= numberOf(address) && numberOf(address) <= network.last;
}

/** The one spelling of the network that `ADDRESS/LENGTH` is in. */
export function normalNetwork(text: string): string | undefined {
  const network = parseNetwork(text);
  return network && `${addressIn(network, network.first)}/${network.prefix}`;
}
