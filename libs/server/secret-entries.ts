import type { SecretKey } from "../api/index.js";
import { kinds } from "../api/kinds.js";
import { entryOf } from "../api/labels.js";
import { unsealSecretData } from "../secrets/secret-data.js";
import type { ServiceContext } from "./process/service.js";

/** Reads and decrypts one entry of a Secret. Throws if the Secret or the entry is missing. */
export async function readSecretEntry(
  { store, installation }: Pick<ServiceContext, "store" | "installation">,
  project: string,
  { name, key }: SecretKey,
): Promise<string> {
  const stored = await store.get(kinds.secret, project, name);
  const value = stored && entryOf(unsealSecretData(installation.keyring, stored.metadata, stored.spec.sealed), key);
  if (value === undefined) throw new Error(`Secret ${name} has no entry ${key}; add it`);
  return value;
}
