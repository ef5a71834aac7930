// The form of the SSH public keys with which users log in.
/** Options may come before the key, and a comment after it. */
const SSH_KEY = /(?:^|\s)((?:ssh|ecdsa|sk)-[\w@.-]+)[ \t]+([A-Za-z0-9+/]+=*)(?:\s|$)/;

/** Each string in a key is preceded by its length, which takes this many bytes. */
const LENGTH_BYTES = 4;

/** Finds the key in a line of `authorized_keys`. */
export function keyIn(line: string): Readonly<{ type: string; encoded: string }> | undefined {
  const [, type, encoded] = SSH_KEY.exec(line) ?? [];
  return type && encoded ? { type, encoded } : undefined;
}

/** Catches a key that was cut short. A whole key is a series of strings, of which the first repeats the key's type. */
export function isWholeKey(line: string): boolean {
  const { type = "", encoded = "" } = keyIn(line) ?? {};
  const blob = Buffer.from(encoded, "base64");

  let offset = 0;
  let stringCount = 0;
  while (offset + LENGTH_BYTES <= blob.length) {
    offset += LENGTH_BYTES + blob.readUInt32BE(offset);
    stringCount++;
  }

  const repeatedType = blob.toString("latin1", LENGTH_BYTES, LENGTH_BYTES + type.length);
  return offset === blob.length && stringCount > 1 && repeatedType === type;
}
