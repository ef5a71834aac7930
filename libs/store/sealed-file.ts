// The outer form of a backup: a line that names the format, followed by frames. A frame is a 4-byte length and that
// many bytes.
//
// 1. The first frame holds a key for this file alone, sealed under the master key.
// 2. The pieces of the content follow, sealed under the file's key, and an empty piece ends them. Each is sealed with
//    its position, so none can be dropped or moved.
// 3. The last frame is a SHA-256 of all before it, with which a client that has no key can check that a file is whole.
import { createHash } from "node:crypto";
import { UsageError } from "../base/errors.js";
import { Keyring } from "../secrets/keyring.js";

const FORMAT_PREFIX = "oakum backup, format ";
const FIRST_LINE = Buffer.from(`${FORMAT_PREFIX}2\n`);
const KEY_NAME = "this backup";
const LENGTH_BYTES = 4;
const DIGEST_BYTES = 32;
/** Far more than a piece that oakum writes, and little enough to hold in memory if a length is damaged. */
const MAX_FRAME_BYTES = 16 * 1024 * 1024;

const damaged = (): UsageError => new UsageError("this backup is damaged; use another");
const cutShort = (): UsageError => new UsageError("this backup is cut short; use another");

function framed(content: Buffer): Buffer {
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeUInt32BE(content.length);
  return Buffer.concat([length, content]);
}

/** Yields the bytes of a sealed file that holds these pieces. */
export async function* seal(pieces: AsyncIterable<Buffer>, keyring: Keyring): AsyncGenerator<Buffer> {
  const key = Keyring.generate();
  const fileKeyring = new Keyring(() => key, KEY_NAME);
  const hash = createHash("sha256");
  function hashed(data: Buffer): Buffer {
    hash.update(data);
    return data;
  }

  yield hashed(Buffer.concat([FIRST_LINE, framed(keyring.seal(KEY_NAME, key))]));
  let position = 0;
  for await (const piece of pieces) {
    if (piece.length > 0) yield hashed(framed(fileKeyring.seal(`piece ${position++}`, piece)));
  }
  yield hashed(framed(fileKeyring.seal(`piece ${position}`, "")));
  yield framed(hash.digest());
}

/** Reads exact numbers of bytes from a stream. */
class ByteReader {
  readonly #source: AsyncIterator<Buffer>;
  #buffered: Buffer = Buffer.alloc(0);

  constructor(source: AsyncIterable<Buffer>) {
    this.#source = source[Symbol.asyncIterator]();
  }

  /** Resolves to the next bytes without consuming them. They are fewer than asked for only at the end of the stream. */
  async peek(length: number): Promise<Buffer> {
    while (this.#buffered.length < length) {
      const next = await this.#source.next();
      if (next.done) break;
      this.#buffered = Buffer.concat([this.#buffered, next.value]);
    }
    return this.#buffered.subarray(0, length);
  }

  async take(length: number): Promise<Buffer> {
    const bytes = await this.peek(length);
    if (bytes.length < length) throw cutShort();
    this.#buffered = this.#buffered.subarray(length);
    return bytes;
  }

  async *rest(): AsyncGenerator<Buffer> {
    yield this.#buffered;
    yield* { [Symbol.asyncIterator]: () => this.#source };
  }
}

/** Yields every frame but the last, and checks the digest that the last one holds. */
async function* framesOf(reader: ByteReader): AsyncGenerator<Buffer> {
  const hash = createHash("sha256").update(await reader.take(FIRST_LINE.length));
  for (;;) {
    const lengthBytes = await reader.take(LENGTH_BYTES);
    const length = lengthBytes.readUInt32BE();
    if (length > MAX_FRAME_BYTES) throw damaged();
    const frame = await reader.take(length);
    // Whatever is sealed is longer than a digest, even if it is empty.
    if (length === DIGEST_BYTES) {
      if (!frame.equals(hash.digest()) || (await reader.peek(1)).length > 0) throw damaged();
      return;
    }
    hash.update(lengthBytes).update(frame);
    yield frame;
  }
}

async function isSealed(reader: ByteReader): Promise<boolean> {
  const start = await reader.peek(FIRST_LINE.length);
  if (start.equals(FIRST_LINE)) return true;
  if (start.length === FIRST_LINE.length && start.toString().startsWith(FORMAT_PREFIX))
    throw new UsageError("this backup is from a newer release of oakum; restore it with that one");
  return false;
}

/**
 * Refuses a sealed file that is cut short or damaged, and needs no key. Resolves to whether the file is a sealed one.
 */
export async function checkSealedFile(file: AsyncIterable<Buffer>): Promise<boolean> {
  const reader = new ByteReader(file);
  if (!(await isSealed(reader))) return false;
  for await (const _ of framesOf(reader)) {
    // Reading the frames is what checks them.
  }
  return true;
}

/**
 * Yields the pieces of a sealed file. Damage may be noticed only after the last piece. Release 0.1.0 did not seal its
 * backups, so a file that is not sealed is passed on as it is.
 */
export async function* unseal(file: AsyncIterable<Buffer>, keyring: Keyring): AsyncGenerator<Buffer> {
  const reader = new ByteReader(file);
  if (!(await isSealed(reader))) return yield* reader.rest();
  let fileKeyring: Keyring | undefined;
  let position = 0;
  let hasEnded = false;
  for await (const frame of framesOf(reader)) {
    if (fileKeyring === undefined) {
      const key = keyring.unseal(KEY_NAME, frame);
      fileKeyring = new Keyring(() => key, KEY_NAME);
      continue;
    }
    const piece = unsealPiece(fileKeyring, position++, frame);
    hasEnded = piece.length === 0;
    yield piece;
  }
  if (!hasEnded) throw cutShort();
}

function unsealPiece(fileKeyring: Keyring, position: number, frame: Buffer): Buffer {
  try {
    return fileKeyring.unsealBytes(`piece ${position}`, frame);
  } catch {
    throw damaged();
  }
}
