import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { connect } from "node:tls";
import { EnrolmentServiceService, type HostFacts } from "../../../libs/api/index.js";
import { parseAddress } from "../../../libs/base/address.js";
import { readJson, readText, replaceFile } from "../../../libs/base/files.js";
import { type Credentials, SERVER_NAME } from "../../../libs/pki/identity.js";
import { parseJoinToken, pinOf } from "../../../libs/pki/join-token.js";
import { generateKey, publicKeyOf } from "../../../libs/pki/keys.js";
import { Connection } from "../../../libs/rpc/client.js";

export type EnrolmentRequest = Readonly<{ stateDir: string; publicHub: string; joinToken: string; facts: HostFacts }>;

const identityPath = (stateDir: string): string => join(stateDir, "identity.json");

export function storedCredentials(stateDir: string): Promise<Credentials | undefined> {
  return readJson(identityPath(stateDir));
}

/** Nothing is sent on this unverified connection, and what it offers is believed only if it matches the pin. */
async function fetchCa(address: string, caPin: string, signal: AbortSignal): Promise<string> {
  const socket = connect({ ...parseAddress(address), servername: SERVER_NAME, rejectUnauthorized: false });
  try {
    await once(socket, "secureConnect", { signal });
    const offered = socket.getPeerCertificate(true).issuerCertificate?.raw;
    if (offered && pinOf(offered) === caPin) return new X509Certificate(offered).toString();
    throw new Error(`the hub at ${address} is not the one that issued the join token; check the address`);
  } finally {
    socket.destroy();
  }
}

export async function enrol(
  { stateDir, publicHub, joinToken, facts }: EnrolmentRequest,
  signal: AbortSignal,
): Promise<Credentials> {
  const token = parseJoinToken(joinToken);
  if (token === undefined) throw new Error("the join token is malformed; copy it again, whole");
  // The key is stored before the token is spent on it, so that a lost answer can be asked for again.
  const keyPath = join(stateDir, "agent.key");
  const key = (await readText(keyPath)) ?? generateKey();
  await replaceFile(keyPath, key);

  const ca = await fetchCa(publicHub, token.caPin, signal);
  const connection = new Connection(publicHub, { ca });
  try {
    const request = { token: joinToken, publicKey: publicKeyOf(key), facts };
    const { certificate } = await connection.stub(EnrolmentServiceService).enrol(request, signal);
    await replaceFile(identityPath(stateDir), JSON.stringify({ ca, certificate, key }));
    return { ca, certificate, key };
  } finally {
    connection.close();
  }
}
