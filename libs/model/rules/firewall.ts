import { isIP } from "node:net";

/** Whether the text is an IP address or a network in CIDR form, which a firewall rule can name as a source. */
export function isSource(text: string): boolean {
  const [address = "", prefix, ...rest] = text.split("/");
  const family = address.includes("%") ? 0 : isIP(address);
  if (family === 0 || rest.length > 0) return false;
  if (prefix === undefined) return true;

  const maxPrefix = family === 4 ? 32 : 128;
  return /^(0|[1-9]\d*)$/.test(prefix) && Number(prefix) <= maxPrefix;
}
