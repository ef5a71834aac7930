// Master keys for tests that seal data without an installation.
import { Keyring } from "../../libs/secrets/keyring.js";

/** Returns a keyring with a new master key that exists only in memory. */
export function freshKeyring() {
  const text = Keyring.generate();
  return new Keyring(() => text, "test");
}
