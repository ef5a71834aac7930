import { X509Certificate } from "node:crypto";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { EnrolmentServiceService, type HostFacts, type HubServiceService } from "../../../../libs/api/index.js";
import { readText, replaceFile } from "../../../../libs/base/files.js";
import { BACKDATE_MS } from "../../../../libs/pki/identity.js";
import { parseJoinToken, pinOf } from "../../../../libs/pki/join-token.js";
import { generateKey, publicKeyOf } from "../../../../libs/pki/keys.js";
import { Connection, type Stub } from "../../../../libs/rpc/client.js";
import type { Hardware } from "../../shared/hardware.js";
import type { AgentIdentity, StateFolder } from "../state-folder.js";
import { firstContact } from "./first-contact.js";
import { type Clock, grossClockFault } from "./hub-clock.js";

export type EnrolmentRequest = Readonly<{
  folder: StateFolder;
  publicHub: string;
  joinToken: string;
  facts: HostFacts;
  nowMs?: Clock | undefined;
}>;

export function hardwareOf({ productUuid, hardwareAddresses }: HostFacts): Hardware {
  return { productUuid, hardwareAddresses };
}

/** Exchanges a join token for a certificate, and stores the new identity. The token says which CA to trust. */
export async function enrol(
  { folder, publicHub, joinToken, facts, nowMs = Date.now }: EnrolmentRequest,
  signal: AbortSignal,
): Promise<AgentIdentity> {
  const token = parseJoinToken(joinToken);
  if (token === undefined) throw new Error("the join token is malformed; copy it again, whole");

  // The key is stored before the token is spent on it, so that a lost answer can be asked for again.
  const keyPath = join(folder.path, "agent.key");
  const key = (await readText(keyPath)) ?? generateKey();
  await replaceFile(keyPath, key);

  const offered = await firstContact(publicHub, nowMs, signal);
  if (offered.ca === undefined || pinOf(offered.ca) !== token.caPin) {
    throw new Error(`the hub at ${publicHub} is not the one that issued the join token; check the address`);
  }
  const clockFault = grossClockFault(offered.offsetMs);
  if (clockFault) throw new Error(clockFault);

  const ca = offered.ca.toString();
  const connection = new Connection(publicHub, { ca });
  try {
    const request = { token: joinToken, publicKey: publicKeyOf(key), facts };
    const { certificate, host } = await connection.stub(EnrolmentServiceService).enrol(request, signal);
    const identity = { ca, certificate, key, host, hardware: hardwareOf(facts) };
    await folder.forgetStates();
    await folder.keepIdentity(identity);
    await rm(keyPath);
    return identity;
  } finally {
    connection.close();
  }
}

/** A certificate is renewed after a third of its lifetime, so a host can be switched off for the other two thirds. */
export function validityOf({ certificate }: AgentIdentity): Readonly<{ renewAtMs: number; expiresAt: Date }> {
  const { validFrom, validTo } = new X509Certificate(certificate);
  const issuedAtMs = Date.parse(validFrom) + BACKDATE_MS;
  const expiresAtMs = Date.parse(validTo);
  return { renewAtMs: issuedAtMs + (expiresAtMs - issuedAtMs) / 3, expiresAt: new Date(expiresAtMs) };
}

/** Has a new key signed. The old certificate is valid until it expires, so a lost answer does no harm. */
export async function renew(
  hub: Stub<typeof HubServiceService>,
  facts: HostFacts,
  signal: AbortSignal,
): Promise<Pick<AgentIdentity, "key" | "certificate">> {
  const key = generateKey();
  const { certificate } = await hub.renewCertificate({ publicKey: publicKeyOf(key), facts }, signal);
  return { key, certificate };
}
