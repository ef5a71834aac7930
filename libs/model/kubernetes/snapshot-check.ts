import { createHash } from "node:crypto";

/** The most bytes of a snapshot that one message, or one row of the database, holds. */
export const PIECE_BYTES = 512 * 1024;

const DIGEST_BYTES = 32;
const SECTOR_BYTES = 512;

/** Checks an etcd snapshot while it streams. A snapshot is a database of whole sectors, followed by its SHA-256. */
export class SnapshotCheck {
  readonly #hash = createHash("sha256");
  #tail: Buffer = Buffer.alloc(0);
  #size = 0;

  add(data: Buffer): void {
    const unhashed = Buffer.concat([this.#tail, data]);
    this.#hash.update(unhashed.subarray(0, -DIGEST_BYTES));
    this.#tail = unhashed.subarray(-DIGEST_BYTES);
    this.#size += data.length;
  }

  /** Throws unless a whole snapshot has been added. The digest that it returns is that of the whole file. */
  finish(): Readonly<{ size: number; sha256: string }> {
    const size = this.#size;
    const hasValidSize = size >= SECTOR_BYTES && size % SECTOR_BYTES === DIGEST_BYTES;
    if (!hasValidSize || !this.#hash.copy().digest().equals(this.#tail)) {
      throw new Error("the snapshot is cut short or damaged: it does not end with its own SHA-256");
    }
    return { size, sha256: this.#hash.update(this.#tail).digest("hex") };
  }
}
