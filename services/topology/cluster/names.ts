import { sha256 } from "../../../libs/base/digest.js";

/** No vowels, so that no suffix spells a word. */
const ALPHABET = "bcdfghjklmnpqrstvwxz2456789";

/**
 * The first free name of a fixed series, like `shop-front-x7k2m`. Nothing is random, so a plan
 * shows the real names, and a pass repeated after a crash asks for the same machines again.
 */
export function* freeNames(prefix: string, seed: string, isTaken: (name: string) => boolean): Generator<string, never> {
  const stem = prefix.slice(0, 57).replace(/-+$/, "");
  const given = new Set<string>();
  for (let ordinal = 0; ; ordinal++) {
    const bytes = Buffer.from(sha256(`${seed}/${ordinal}`), "hex").subarray(0, 5);
    const name = `${stem}-${[...bytes].map((byte) => ALPHABET[byte % ALPHABET.length]).join("")}`;
    if (given.has(name) || isTaken(name)) continue;
    given.add(name);
    yield name;
  }
}
