// What an agent can learn from the hub's public listener before it trusts it. Nothing of its own is sent.
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { connect, type TLSSocket } from "node:tls";
import { parseAddress } from "../../../../libs/base/address.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { SERVER_NAME } from "../../../../libs/pki/identity.js";

/** `offsetMs` is how far this host's clock is ahead of the hub's. NaN if the hub has not said. */
export type FirstContact = Readonly<{ ca: X509Certificate | undefined; offsetMs: number }>;

async function timeAt(socket: TLSSocket, signal: AbortSignal): Promise<number> {
  const sent = request({ method: "HEAD", host: SERVER_NAME, createConnection: () => socket, signal });
  socket.setTimeout(5_000, () => sent.destroy(new Error("no answer")));
  sent.on("error", () => undefined);
  const [response] = (await once(sent.end(), "response").catch(() => [])) as IncomingMessage[];
  // The header leaves out the fraction of its second.
  return Date.parse(response?.headers.date ?? "") + 500;
}

/** No certificate is checked, since that check is what a wrong clock breaks. */
export async function firstContact(address: string, nowMs: () => number, signal: AbortSignal): Promise<FirstContact> {
  const socket = connect({ ...parseAddress(address), servername: SERVER_NAME, rejectUnauthorized: false });
  try {
    await once(socket, "secureConnect", { signal }).catch((cause: unknown) => {
      throw new Error(`cannot reach the hub at ${address}: ${messageOf(signal.reason ?? cause)}`, { cause });
    });
    const offered = socket.getPeerCertificate(true).issuerCertificate?.raw;
    const hubMs = await timeAt(socket, signal);
    return { ca: offered && new X509Certificate(offered), offsetMs: nowMs() - hubMs };
  } finally {
    socket.destroy();
  }
}
