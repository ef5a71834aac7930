// Reads just enough of an OpenPGP key (RFC 9580) to say which it is and when it ends. It verifies nothing: apt and dnf do.
import { createHash } from "node:crypto";

export type SigningKey = Readonly<{ fingerprint: string; expiresAtMs: number }>;

type Packet = Readonly<{ tag: number; body: Buffer }>;
/** `signedAt` is the time of the newest self-signature, which alone sets the lifetime and the usage. */
type Part = { createdAt: number; lifetime: number; signs: boolean; signedAt: number };

const TAG = { signature: 2, key: 6, userId: 13, subkey: 14 };
const SUBPACKET = { createdAt: 2, keyLifetime: 9, issuer: 16, usage: 27, issuerFingerprint: 33 };
/** Certifications of a user id, the binding of a subkey, and a signature directly on the key. */
const SELF_SIGNATURES = [0x10, 0x11, 0x12, 0x13, 0x18, 0x1f];

export function isArmoured(file: Buffer): boolean {
  return file.includes("-----BEGIN PGP PUBLIC KEY BLOCK-----");
}

function dearmour(file: Buffer): Buffer {
  const blocks = [...file.toString("latin1").matchAll(/-----BEGIN PGP PUBLIC KEY BLOCK-----(.*?)-----END/gs)];
  const lines = (block = ""): string[] => block.split(/\r?\n/).filter((line) => /^\s*[A-Za-z0-9+/]+=*\s*$/.test(line));
  return blocks.length > 0
    ? Buffer.concat(blocks.map(([, block]) => Buffer.from(lines(block).join(""), "base64")))
    : file;
}

/** A length of one, two or five bytes, and where its content starts. */
function readLength(bytes: Buffer, at: number): [length: number, start: number] {
  const first = bytes.readUInt8(at);
  if (first === 255) return [bytes.readUInt32BE(at + 1), at + 5];
  return first < 192 ? [first, at + 1] : [((first - 192) << 8) + bytes.readUInt8(at + 1) + 192, at + 2];
}

function* packetsIn(bytes: Buffer): Generator<Packet> {
  for (let at = 0; at < bytes.length; ) {
    const header = bytes.readUInt8(at);
    if (header < 0x80) throw new RangeError("not a packet");
    const oldSize = 1 << (header & 3);
    const [length, start] =
      header & 0x40 ? readLength(bytes, at + 1) : [bytes.readUIntBE(at + 1, oldSize), at + 1 + oldSize];
    yield { tag: header & 0x40 ? header & 0x3f : (header >> 2) & 0xf, body: bytes.subarray(start, start + length) };
    at = start + length;
  }
}

/** Those of a signature of version 4: the hashed ones win over the others. */
function subpacketsIn(signature: Buffer): Map<number, Buffer> {
  const found = new Map<number, Buffer>();
  let at = 4;
  for (const _area of ["hashed", "unhashed"]) {
    const end = at + 2 + signature.readUInt16BE(at);
    for (at += 2; at < end; ) {
      const [length, start] = readLength(signature, at);
      const type = signature.readUInt8(start) & 0x7f;
      if (!found.has(type)) found.set(type, signature.subarray(start + 1, start + length));
      at = start + length;
    }
  }
  return found;
}

function applySignature(part: Part, fingerprint: string, signature: Buffer): void {
  if (signature[0] !== 4 || !SELF_SIGNATURES.includes(signature.readUInt8(1))) return;
  const subpackets = subpacketsIn(signature);
  const issuer = subpackets.get(SUBPACKET.issuer) ?? subpackets.get(SUBPACKET.issuerFingerprint)?.subarray(1);
  const signedAt = subpackets.get(SUBPACKET.createdAt)?.readUInt32BE() ?? 0;
  if (!issuer || !fingerprint.endsWith(issuer.toString("hex").toUpperCase()) || signedAt < part.signedAt) return;
  const lifetime = subpackets.get(SUBPACKET.keyLifetime)?.readUInt32BE() ?? 0;
  Object.assign(part, { signedAt, lifetime, signs: ((subpackets.get(SUBPACKET.usage)?.[0] ?? 2) & 2) !== 0 });
}

/** The keys of version 4 in a file, armoured or not. Each ends when the last of its parts that can sign does. */
export function readSigningKeys(file: Buffer): SigningKey[] {
  const keys: { fingerprint: string; parts: Part[] }[] = [];
  try {
    for (const { tag, body } of packetsIn(dearmour(file))) {
      if (tag === TAG.key && body[0] !== 4) return [];
      if (tag === TAG.key) {
        const hash = createHash("sha1").update(Buffer.of(0x99, body.length >> 8, body.length & 0xff));
        keys.push({ fingerprint: hash.update(body).digest("hex").toUpperCase(), parts: [] });
      }
      const { fingerprint = "", parts = [] } = keys.at(-1) ?? {};
      if (tag === TAG.key || tag === TAG.subkey) {
        parts.push({ createdAt: body.readUInt32BE(1), lifetime: 0, signs: tag === TAG.key, signedAt: 0 });
      }
      const part = parts.at(-1);
      if (tag === TAG.signature && part) applySignature(part, fingerprint, body);
    }
  } catch (error) {
    if (error instanceof RangeError) return [];
    throw error;
  }
  const endOf = (part: Part | undefined): number =>
    part?.lifetime ? (part.createdAt + part.lifetime) * 1000 : Number.POSITIVE_INFINITY;
  return keys.map(({ fingerprint, parts }) => {
    const signing = parts.filter(({ signs }) => signs).map(endOf);
    return {
      fingerprint,
      expiresAtMs: Math.min(endOf(parts[0]), signing.length > 0 ? Math.max(...signing) : endOf(undefined)),
    };
  });
}

function crc24(bytes: Buffer): Buffer {
  let crc = 0xb704ce;
  for (const byte of bytes) {
    crc ^= byte << 16;
    for (let bit = 0; bit < 8; bit++) crc = crc & 0x800000 ? (crc << 1) ^ 0x1864cfb : crc << 1;
  }
  return Buffer.of(crc >> 16, crc >> 8, crc);
}

/** Only what `readSigningKeys` has seen of a file, armoured afresh, so that no other reader can find a further key in it. */
export function rearmour(file: Buffer): string {
  const packets = [...packetsIn(dearmour(file))].filter(({ tag }) => Object.values(TAG).includes(tag));
  const bytes = Buffer.concat(
    packets.flatMap(({ tag, body }) => {
      const header = Buffer.of(0x81 | (tag << 2), 0, 0);
      header.writeUInt16BE(body.length, 1);
      return [header, body];
    }),
  );
  const lines = [...(bytes.toString("base64").match(/.{1,64}/g) ?? []), `=${crc24(bytes).toString("base64")}`];
  return `-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n${lines.join("\n")}\n-----END PGP PUBLIC KEY BLOCK-----\n`;
}
