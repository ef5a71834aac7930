// What an agent can learn from the hub's public listener before it trusts it. The agent sends nothing of its own.
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { connect, type TLSSocket } from "node:tls";
import { parseAddress } from "../../../../libs/base/address.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { SERVER_NAME } from "../../../../libs/pki/identity.js";

export type FirstContact = Readonly<{
  /** The CA that the hub presents. */
  ca: X509Certificate | undefined;
  /** How far this host's clock is ahead of the hub's, or NaN if the hub has not given its time. */
  offsetMs: number;
}>;

const RESPONSE_TIMEOUT_MS = 5_000;
/** The Date header leaves out the fraction of its second. */
const HALF_A_SECOND_MS = 500;

async function readHubTime(socket: TLSSocket, signal: AbortSignal): Promise<number> {
  const headRequest = request({ method: "HEAD", host: SERVER_NAME, createConnection: () => socket, signal });
  socket.setTimeout(RESPONSE_TIMEOUT_MS, () => headRequest.destroy(new Error("no answer")));
  headRequest.on("error", () => undefined);
  const [response] = (await once(headRequest.end(), "response").catch(() => [])) as IncomingMessage[];
  return Date.parse(response?.headers.date ?? "") + HALF_A_SECOND_MS;
}

/** Reads the hub's CA and time. It checks no certificate, because that check is what a wrong clock breaks. */
export async function firstContact(address: string, nowMs: () => number, signal: AbortSignal): Promise<FirstContact> {
  const socket = connect({ ...parseAddress(address), servername: SERVER_NAME, rejectUnauthorized: false });
  try {
    await once(socket, "secureConnect", { signal }).catch((cause: unknown) => {
      throw new Error(`cannot reach the hub at ${address}: ${messageOf(signal.reason ?? cause)}`, { cause });
    });
    const issuer = socket.getPeerCertificate(true).issuerCertificate?.raw;
    const hubMs = await readHubTime(socket, signal);
    return { ca: issuer && new X509Certificate(issuer), offsetMs: nowMs() - hubMs };
  } finally {
    socket.destroy();
  }
}
