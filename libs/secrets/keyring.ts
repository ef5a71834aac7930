import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from "node:crypto";

const FORMAT = 1;
const KEY_BYTES = 32;
const KEY_ID_BYTES = 4;
/** The header of a sealed value is the format byte and the key's id. */
const HEADER_BYTES = 1 + KEY_ID_BYTES;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

function deriveSubkey(masterKey: Buffer, purpose: string): Buffer {
  return Buffer.from(hkdfSync("sha256", masterKey, "", `oakum ${purpose}`, KEY_BYTES));
}

/** Returns the sealing keys of a key file by their ids, in the file's order. */
function parseKeys(text: string, source: string): Map<string, Buffer> {
  const keys = new Map<string, Buffer>();
  for (const line of text.trim().split(/\s+/)) {
    const masterKey = Buffer.from(line, "base64");
    if (masterKey.length !== KEY_BYTES) {
      throw new Error(`${source} is not a master key file, which has ${KEY_BYTES} bytes in base64 on each line`);
    }
    const id = deriveSubkey(masterKey, "key id").toString("hex", 0, KEY_ID_BYTES);
    keys.set(id, deriveSubkey(masterKey, "sealing"));
  }
  return keys;
}

/** Returns the id of the master key under which a value was sealed. */
export function keyIdOf(sealed: Buffer): string {
  return sealed.toString("hex", 1, HEADER_BYTES);
}

/**
 * The master keys of one key file. It seals values with AES-256-GCM. A sealed value consists of a format byte, the
 * key's id, a nonce, the ciphertext and the authentication tag.
 */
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

  /** Returns a new master key, as a line of a key file. */
  static generate(): string {
    return `${randomBytes(KEY_BYTES).toString("base64")}\n`;
  }

  /** The id of the key under which new values are sealed. */
  get currentId(): string {
    return this.#current;
  }

  /** Reads the key file again, and returns the ids of the keys that it has now, the newest last. */
  reload(): string[] {
    const keys = parseKeys(this.#read(), this.#source);
    for (const [id, key] of keys) this.#keys.set(id, key);
    return [...keys.keys()];
  }

  /**
   * Takes on the installation's choices: the key that seals new values, and the seed from which secrets are derived.
   */
  use(keyId: string, seed: string): void {
    this.#keyFor("the installation", keyId);
    this.#current = keyId;
    this.#seed = seed;
  }

  /** Encrypts a value. It can be unsealed only under the same `name`, so sealed values cannot be swapped. */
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

  /**
   * Returns a secret that depends only on the name and the seed. It can be made again after a crash, so it is not
   * stored.
   */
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
