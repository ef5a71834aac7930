// The framing of OpenPGP data (RFC 9580): ASCII armour, packets, and the subpackets of a signature.
// Every reader here throws a RangeError for data that is malformed.

export type OpenPgpPacket = Readonly<{ tag: number; body: Buffer }>;

/** The position and the length of the content that follows a header. */
type Extent = Readonly<{ start: number; length: number }>;

const ARMOUR_BEGIN = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const ARMOUR_END = "-----END PGP PUBLIC KEY BLOCK-----";
const ARMOURED_BLOCK = new RegExp(`${ARMOUR_BEGIN}(.*?)-----END`, "gs");
/** Matches a line of an armoured block's data, and neither its headers nor its checksum. */
const BASE64_LINE = /^\s*[A-Za-z0-9+/]+=*\s*$/;

// The bits of a packet's first byte (section 4.2).
const PACKET_BIT = 0x80;
const NEW_FORMAT_BIT = 0x40;
/** In the legacy format, the two lowest bits say how many bytes the length has. This value stands for two. */
const TWO_BYTE_LENGTH = 0x01;

/** A version 4 signature has its version, its type and two algorithms before its subpackets. */
const SIGNATURE_HEADER_BYTES = 4;
/** The highest bit of a subpacket's type only marks it as critical. */
const SUBPACKET_TYPE_MASK = 0x7f;

// The parameters of the armour's checksum (section 6.1).
const CRC24_INIT = 0xb704ce;
const CRC24_GENERATOR = 0x1864cfb;

export function isArmoured(file: Buffer): boolean {
  return file.includes(ARMOUR_BEGIN);
}

/** Decodes and joins all armoured blocks of a file. A file that has none is taken to be binary already. */
function dearmour(file: Buffer): Buffer {
  const blocks = [...file.toString("latin1").matchAll(ARMOURED_BLOCK)];
  if (blocks.length === 0) return file;
  const decoded = blocks.map(([, block = ""]) => {
    const lines = block.split(/\r?\n/).filter((line) => BASE64_LINE.test(line));
    return Buffer.from(lines.join(""), "base64");
  });
  return Buffer.concat(decoded);
}

/** Reads a length of one, two or five bytes (section 4.2.1). */
function readLength(bytes: Buffer, offset: number): Extent {
  const first = bytes.readUInt8(offset);
  if (first < 192) return { start: offset + 1, length: first };
  if (first === 255) return { start: offset + 5, length: bytes.readUInt32BE(offset + 1) };
  return { start: offset + 2, length: ((first - 192) << 8) + bytes.readUInt8(offset + 1) + 192 };
}

function readPacketHeader(bytes: Buffer, offset: number): Extent & Readonly<{ tag: number }> {
  const first = bytes.readUInt8(offset);
  if ((first & PACKET_BIT) === 0) throw new RangeError("not a packet");
  if (first & NEW_FORMAT_BIT) return { tag: first & 0x3f, ...readLength(bytes, offset + 1) };

  const lengthBytes = 1 << (first & 0x03);
  const length = bytes.readUIntBE(offset + 1, lengthBytes);
  return { tag: (first >> 2) & 0x0f, start: offset + 1 + lengthBytes, length };
}

/** Splits a file, armoured or not, into its packets. */
export function readPackets(file: Buffer): OpenPgpPacket[] {
  const bytes = dearmour(file);
  const packets: OpenPgpPacket[] = [];
  let offset = 0;
  while (offset < bytes.length) {
    const { tag, start, length } = readPacketHeader(bytes, offset);
    offset = start + length;
    packets.push({ tag, body: bytes.subarray(start, offset) });
  }
  return packets;
}

/** Reads the subpackets of a version 4 signature, by type. A hashed subpacket wins over an unhashed one. */
export function readSubpackets(signature: Buffer): Map<number, Buffer> {
  const subpackets = new Map<number, Buffer>();
  let offset = SIGNATURE_HEADER_BYTES;
  for (const _area of ["hashed", "unhashed"]) {
    const areaBytes = signature.readUInt16BE(offset);
    offset += 2;
    const areaEnd = offset + areaBytes;
    while (offset < areaEnd) {
      const { start, length } = readLength(signature, offset);
      const type = signature.readUInt8(start) & SUBPACKET_TYPE_MASK;
      offset = start + length;
      if (!subpackets.has(type)) subpackets.set(type, signature.subarray(start + 1, offset));
    }
  }
  return subpackets;
}

function crc24(bytes: Buffer): Buffer {
  let crc = CRC24_INIT;
  for (const byte of bytes) {
    crc ^= byte << 16;
    for (let bit = 0; bit < 8; bit++) crc = crc & 0x800000 ? (crc << 1) ^ CRC24_GENERATOR : crc << 1;
  }
  return Buffer.of(crc >> 16, crc >> 8, crc);
}

/** Encodes a packet in the legacy format. */
function encodePacket({ tag, body }: OpenPgpPacket): Buffer {
  const header = Buffer.of(PACKET_BIT | (tag << 2) | TWO_BYTE_LENGTH, 0, 0);
  header.writeUInt16BE(body.length, 1);
  return Buffer.concat([header, body]);
}

/** Writes packets as one armoured block of public keys. */
export function armour(packets: readonly OpenPgpPacket[]): string {
  const bytes = Buffer.concat(packets.map(encodePacket));
  const dataLines = bytes.toString("base64").match(/.{1,64}/g) ?? [];
  const checksum = `=${crc24(bytes).toString("base64")}`;
  return `${[ARMOUR_BEGIN, "", ...dataLines, checksum, ARMOUR_END].join("\n")}\n`;
}
