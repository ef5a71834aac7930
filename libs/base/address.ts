import { isIP, isIPv6 } from "node:net";
import { UsageError } from "./errors.js";
import { quote } from "./text.js";

export type Address = Readonly<{ host: string; port: number }>;

export function parseAddress(text: string): Address {
  const [, bracketed, plain, port] = /^(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9._-]*)):(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65535 || (bracketed !== undefined && isIP(bracketed) === 0)) {
    throw new UsageError(`${quote(text)} is not an address; write HOST:PORT, such as 127.0.0.1:7443`);
  }
  return { host: bracketed ?? (plain || "0.0.0.0"), port: Number(port) };
}

/** One or more, joined by commas. */
export function parseAddresses(text: string): Address[] {
  return text.split(",").map(parseAddress);
}

export function isLoopback(address: string): boolean {
  return /^(127\.|localhost:|\[::1\])/.test(address);
}

export function formatAddress({ host, port }: Address): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

export function isWildcard(host: string): boolean {
  return host === "0.0.0.0" || host === "::";
}
