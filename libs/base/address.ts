import { isIP, isIPv6 } from "node:net";
import { UsageError } from "./errors.js";
import { quote } from "./text.js";

export type Address = Readonly<{ host: string; port: number }>;

const HOST_AND_PORT = /^(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9._-]*)):(\d{1,5})$/;
const MAX_PORT = 65_535;

/** Parses `HOST:PORT`, where an IPv6 host is in brackets and an empty host means every interface. */
export function parseAddress(text: string): Address {
  const [, bracketedHost, plainHost, port] = HOST_AND_PORT.exec(text) ?? [];
  const hasBadBrackets = bracketedHost !== undefined && isIP(bracketedHost) === 0;
  if (port === undefined || Number(port) > MAX_PORT || hasBadBrackets) {
    throw new UsageError(`${quote(text)} is not an address; write HOST:PORT, such as 127.0.0.1:7443`);
  }
  return { host: bracketedHost ?? (plainHost || "0.0.0.0"), port: Number(port) };
}

/** Parses one address, or several that are joined by commas. */
export function parseAddresses(text: string): Address[] {
  return text.split(",").map(parseAddress);
}

/** Whether a `HOST:PORT` can be reached only from this machine. It judges by the text, and resolves no name. */
export function isLoopback(address: string): boolean {
  return /^(127(\.\d+){3}(:|$)|localhost:|\[::1\])/.test(address);
}

export function formatAddress({ host, port }: Address): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Whether listening on this host means listening on every interface. */
export function isWildcard(host: string): boolean {
  return host === "0.0.0.0" || host === "::";
}
