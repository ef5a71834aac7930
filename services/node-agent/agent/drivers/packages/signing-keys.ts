// Reads the fingerprint and the expiry of an OpenPGP key (RFC 9580). It verifies no signature, as apt and dnf do that.
//
// The library `openpgp` is not used. Bundling it raised the agent's resident memory from about 60 MB to over 70 MB,
// even while it was never loaded. It is also under the LGPL, whose terms would extend to the agent's single minified
// file.
import { createHash } from "node:crypto";
import { armour, type OpenPgpPacket, readPackets, readSubpackets } from "./openpgp-packets.js";

/** `expiresAtMs` is infinite for a key that never expires. */
export type SigningKey = Readonly<{ fingerprint: string; expiresAtMs: number }>;

/** A primary key or a subkey. Times are in seconds, and a lifetime of zero means that it never expires. */
type KeyComponent = {
  createdAt: number;
  lifetime: number;
  canSign: boolean;
  /** The time of the newest self-signature, which alone sets the lifetime and the usage. */
  signedAt: number;
};

/** A primary key, which is the first component, with its subkeys. */
type ParsedKey = Readonly<{ fingerprint: string; components: KeyComponent[] }>;

const SUPPORTED_VERSION = 4;
const TAG = { signature: 2, key: 6, userId: 13, subkey: 14 };
const SUBPACKET = { createdAt: 2, keyLifetime: 9, issuer: 16, usage: 27, issuerFingerprint: 33 };
/**
 * The types of self-signature: four certifications of a user id, the binding of a subkey, and one directly on the key.
 */
const SELF_SIGNATURES = [0x10, 0x11, 0x12, 0x13, 0x18, 0x1f];
const SIGNING_USAGE = 0x02;

/** A version 4 fingerprint is the SHA-1 of the key's packet, with a fixed first byte and a length of two bytes. */
function fingerprintOf(body: Buffer): string {
  const header = Buffer.of(0x99, body.length >> 8, body.length & 0xff);
  return createHash("sha1").update(header).update(body).digest("hex").toUpperCase();
}

/** Takes a component's lifetime and usage from a signature, if that is the newest self-signature so far. */
function applySignature(component: KeyComponent, fingerprint: string, signature: Buffer): void {
  if (signature[0] !== SUPPORTED_VERSION || !SELF_SIGNATURES.includes(signature.readUInt8(1))) return;
  const subpackets = readSubpackets(signature);
  // The issuer is named by the end of its fingerprint, or by a version byte and the whole fingerprint.
  const issuer = subpackets.get(SUBPACKET.issuer) ?? subpackets.get(SUBPACKET.issuerFingerprint)?.subarray(1);
  const isOwn = issuer !== undefined && fingerprint.endsWith(issuer.toString("hex").toUpperCase());
  const signedAt = subpackets.get(SUBPACKET.createdAt)?.readUInt32BE() ?? 0;
  if (!isOwn || signedAt < component.signedAt) return;

  const usage = subpackets.get(SUBPACKET.usage)?.[0] ?? SIGNING_USAGE;
  component.signedAt = signedAt;
  component.lifetime = subpackets.get(SUBPACKET.keyLifetime)?.readUInt32BE() ?? 0;
  component.canSign = (usage & SIGNING_USAGE) !== 0;
}

/** Groups packets into keys. Each subkey and signature belongs to the key or subkey that precedes it. */
function parseKeys(packets: readonly OpenPgpPacket[]): ParsedKey[] {
  const keys: ParsedKey[] = [];
  for (const { tag, body } of packets) {
    if (tag === TAG.key) keys.push({ fingerprint: fingerprintOf(body), components: [] });
    const { fingerprint = "", components = [] } = keys.at(-1) ?? {};
    if (tag === TAG.key || tag === TAG.subkey)
      components.push({ createdAt: body.readUInt32BE(1), lifetime: 0, canSign: tag === TAG.key, signedAt: 0 });

    const component = components.at(-1);
    if (tag === TAG.signature && component) applySignature(component, fingerprint, body);
  }
  return keys;
}

function expiryMsOf(component: KeyComponent | undefined): number {
  return component?.lifetime ? (component.createdAt + component.lifetime) * 1000 : Number.POSITIVE_INFINITY;
}

/** A key expires with its primary key, or with the last of its components that can sign if that is sooner. */
function summarise({ fingerprint, components }: ParsedKey): SigningKey {
  const signingExpiries = components.filter(({ canSign }) => canSign).map(expiryMsOf);
  const signsUntilMs = signingExpiries.length > 0 ? Math.max(...signingExpiries) : Number.POSITIVE_INFINITY;
  return { fingerprint, expiresAtMs: Math.min(expiryMsOf(components[0]), signsUntilMs) };
}

/**
 * Reads the keys in a file, armoured or not. It finds none if the file is malformed or has a key of another version.
 */
export function readSigningKeys(file: Buffer): SigningKey[] {
  try {
    const packets = readPackets(file);
    if (packets.some(({ tag, body }) => tag === TAG.key && body[0] !== SUPPORTED_VERSION)) return [];
    return parseKeys(packets).map(summarise);
  } catch (error) {
    if (error instanceof RangeError) return [];
    throw error;
  }
}

/**
 * Armours only the packets that `readSigningKeys` looks at, so that no other reader can find a further key in the file.
 */
export function rearmour(file: Buffer): string {
  const knownTags = Object.values(TAG);
  return armour(readPackets(file).filter(({ tag }) => knownTags.includes(tag)));
}
