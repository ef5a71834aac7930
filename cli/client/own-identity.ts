import { generateKey, publicKeyOf } from "../../libs/pki/keys.js";
import type { SystemApi } from "../sdk/client.js";
import { configPath, readConfig, writeCredentials } from "../sdk/config.js";

/**
 * Replaces the caller's key and certificate, and the CA certificates beside them, in the files that client.yaml names.
 */
export async function renewOwnCredentials(system: SystemApi): Promise<void> {
  const { files } = await readConfig(configPath());
  const key = generateKey();
  const { certificate, caCertificates } = await system.renewIdentity({ publicKey: publicKeyOf(key) });
  await writeCredentials(files, { ca: caCertificates, certificate, key });
}
