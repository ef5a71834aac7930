import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from "node:crypto";

const FORMAT = 1;
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** Seals values with AES-256-GCM, as: format byte, 4-byte key id, nonce, ciphertext, tag. */
export class MasterKey {
  readonly #header: Buffer;
  readonly #sealingKey: Buffer;
  readonly #derivingKey: Buffer;

  /** `text` is the content of a key file; `source` names that file in errors. */
  constructor(text: string, source: string) {
    const key = Buffer.from(text.trim(), "base64");
    if (key.length !== KEY_BYTES)
      throw new Error(`${source} is not a master key, which is ${KEY_BYTES} bytes in base64`);
    const subkey = (purpose: string): Buffer => Buffer.from(hkdfSync("sha256", key, "", `oakum ${purpose}`, KEY_BYTES));
    this.#header = Buffer.concat([Buffer.of(FORMAT), subkey("key id").subarray(0, 4)]);
    this.#sealingKey = subkey("sealing");
    this.#derivingKey = subkey("deriving");
  }

  static generate(): string {
    return `${randomBytes(KEY_BYTES).toString("base64")}\n`;
  }

  /** The value opens only under the same `name`, so sealed values cannot be swapped. */
  seal(name: string, value: string): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.#sealingKey, nonce).setAAD(Buffer.from(name));
    return Buffer.concat([this.#header, nonce, cipher.update(value, "utf8"), cipher.final(), cipher.getAuthTag()]);
  }

  unseal(name: string, sealed: Buffer): string {
    const start = this.#header.length;
    if (!this.#header.equals(sealed.subarray(0, start))) {
      throw new Error(`${name} was sealed under another master key; point OAKUM_MASTER_KEY_FILE to that one`);
    }
    try {
      const nonce = sealed.subarray(start, start + NONCE_BYTES);
      const decipher = createDecipheriv("aes-256-gcm", this.#sealingKey, nonce, { authTagLength: TAG_BYTES });
      decipher.setAAD(Buffer.from(name)).setAuthTag(sealed.subarray(-TAG_BYTES));
      const ciphertext = sealed.subarray(start + NONCE_BYTES, -TAG_BYTES);
      return Buffer.concat([decipher.update(ciphertext), decipher.final()]).toString("utf8");
    } catch (cause) {
      throw new Error(`the stored form of ${name} is damaged; write it again`, { cause });
    }
  }

  /** A secret that can be made again after a crash, and so need not be stored. */
  derive(name: string): string {
    return createHmac("sha256", this.#derivingKey).update(name).digest("base64url");
  }
}
