// The dashboard shows whatever its user's certificate may read, and has no login. These checks protect it instead.
import { timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { isIPv4 } from "node:net";
import { type Address, parseAddress } from "../../libs/base/address.js";
import { sha256 } from "../../libs/base/digest.js";
import { UsageError } from "../../libs/base/errors.js";
import { quote } from "../../libs/base/text.js";

export type HttpRefusal = Readonly<{ status: number; message: string }>;

export const SECURITY_HEADERS = {
  "Content-Security-Policy": [
    "default-src 'none'",
    ...["script", "style", "img", "connect"].map((what) => `${what}-src 'self'`),
    ...["base-uri", "form-action", "frame-ancestors", "trusted-types"].map((what) => `${what} 'none'`),
    "require-trusted-types-for 'script'",
  ].join("; "),
  "Cache-Control": "no-store",
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Resource-Policy": "same-origin",
  "Referrer-Policy": "no-referrer",
  "X-Content-Type-Options": "nosniff",
} as const;

const isLoopback = (host: string): boolean =>
  host === "localhost" || host === "::1" || (isIPv4(host) && host.startsWith("127."));

export function loopbackAddress(text: string): Address {
  const { host, port } = parseAddress(text);
  // The address is written out, because /etc/hosts could resolve `localhost` to anything.
  if (isLoopback(host)) return { host: host === "localhost" ? "127.0.0.1" : host, port };
  throw new UsageError(
    `${quote(text)} is not a loopback address, and the dashboard has no TLS; write 127.0.0.1:${port}, and reach it from elsewhere with ssh -L`,
  );
}

/** The token is in the path and not in a cookie, which a browser would also send to this machine's other ports. */
export function refusalOf({ headers, method }: IncomingMessage, given: string, token: string): HttpRefusal | undefined {
  // Any port is accepted, as a tunnel may change it. Other names are refused, which defeats DNS rebinding.
  const [, bracketed, plain] = /^(?:\[(.+)\]|([^:]+))(?::\d+)?$/.exec(headers.host?.toLowerCase() ?? "") ?? [];
  if (!isLoopback(bracketed ?? plain ?? ""))
    return { status: 421, message: "The dashboard answers only to localhost and loopback addresses." };
  if (!timingSafeEqual(Buffer.from(sha256(given)), Buffer.from(sha256(token))))
    return { status: 403, message: "Open the whole address that `oakum dashboard` printed. It changes at each start." };
  return method === "GET" ? undefined : { status: 405, message: "The dashboard is read-only, and answers only GET." };
}
