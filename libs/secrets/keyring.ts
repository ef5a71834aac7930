import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from "node:crypto";

const FORMAT = 1;
const KEY_BYTES = 32;
const HEADER_BYTES = 5;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** The sealing keys by their ids, in the file's order. */
function parseKeys(text: string, source: string): Map<string, Buffer> {
  const keys = text
    .trim()
    .split(/\s+/)
    .map((line) => {
      const key = Buffer.from(line, "base64");
      if (key.length !== KEY_BYTES)
        throw new Error(`${source} is not a master key file, which has ${KEY_BYTES} bytes in base64 on each line`);
      const subkey = (use: string): Buffer => Buffer.from(hkdfSync("sha256", key, "", `oakum ${use}`, KEY_BYTES));
      return [subkey("key id").toString("hex", 0, HEADER_BYTES - 1), subkey("sealing")] as const;
    });
  return new Map(keys);
}

export const keyIdOf = (sealed: Buffer): string => sealed.toString("hex", 1, HEADER_BYTES);

/** The master keys of one key file. Seals values with AES-256-GCM, as: format byte, 4-byte key id, nonce, ciphertext, tag. */
export class Keyring {
  readonly #read: () => string;
  readonly #source: string;
  /** A key that leaves the file stays here, so that a careless edit breaks nothing before a restart. */
  readonly #keys = new Map<string, Buffer>();
  #current: string;
  #seed = "";

  /** `read` gives the key file's content; `source` names that file in errors. */
  constructor(read: () => string, source: string) {
    this.#read = read;
    this.#source = source;
    this.#current = this.reload()[0] ?? "";
  }

  static generate(): string {
    return `${randomBytes(KEY_BYTES).toString("base64")}\n`;
  }

  /** The key that seals. */
  get currentId(): string {
    return this.#current;
  }

  /** Returns the ids of the keys that the file has now, the newest last. */
  reload(): string[] {
    const keys = parseKeys(this.#read(), this.#source);
    for (const [id, key] of keys) this.#keys.set(id, key);
    return [...keys.keys()];
  }

  /** The installation says which key seals, and what secrets are derived from. */
  use(keyId: string, seed: string): void {
    this.#keyFor("the installation", keyId);
    this.#current = keyId;
    this.#seed = seed;
  }

  /** The value opens only under the same `name`, so sealed values cannot be swapped. */
  seal(name: string, value: string | Buffer, keyId = this.#current): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.#keyFor(name, keyId), nonce).setAAD(Buffer.from(name));
    const ciphertext = [cipher.update(typeof value === "string" ? Buffer.from(value) : value), cipher.final()];
    return Buffer.concat([Buffer.of(FORMAT), Buffer.from(keyId, "hex"), nonce, ...ciphertext, cipher.getAuthTag()]);
  }

  unseal(name: string, sealed: Buffer): string {
    return this.unsealBytes(name, sealed).toString("utf8");
  }

  unsealBytes(name: string, sealed: Buffer): Buffer {
    const key = this.#keyFor(name, keyIdOf(sealed));
    try {
      if (sealed[0] !== FORMAT) throw new Error("its format is unknown");
      const nonce = sealed.subarray(HEADER_BYTES, HEADER_BYTES + NONCE_BYTES);
      const decipher = createDecipheriv("aes-256-gcm", key, nonce, { authTagLength: TAG_BYTES });
      decipher.setAAD(Buffer.from(name)).setAuthTag(sealed.subarray(-TAG_BYTES));
      const ciphertext = sealed.subarray(HEADER_BYTES + NONCE_BYTES, -TAG_BYTES);
      return Buffer.concat([decipher.update(ciphertext), decipher.final()]);
    } catch (cause) {
      throw new Error(`the stored form of ${name} is damaged; write it again`, { cause });
    }
  }

  /** A secret that can be made again after a crash, and so need not be stored. */
  derive(name: string): string {
    if (this.#seed === "") throw new Error("no installation has been opened with this keyring");
    return createHmac("sha256", this.#seed).update(name).digest("base64url");
  }

  #keyFor(name: string, keyId: string): Buffer {
    if (!this.#keys.has(keyId)) this.reload();
    const key = this.#keys.get(keyId);
    if (key) return key;
    throw new Error(
      `${name} was sealed under another master key (${keyId}); add it to ${this.#source}, or point OAKUM_MASTER_KEY_FILE to it`,
    );
  }
}
