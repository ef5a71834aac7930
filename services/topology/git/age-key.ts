import type { GitSource } from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { ageKeyOf } from "../../../libs/api/uses.js";
import { sealSecretData } from "../../../libs/secrets/secret-data.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { readSecretEntry } from "../../../libs/server/secret-entries.js";
import { retryConflicts } from "../../../libs/store/store.js";
import { create } from "../../../libs/store/writes.js";

/** Most installations have no secrets file, so the library is loaded on first use. */
export const loadSecretsFile = (): Promise<typeof import("../../../libs/model/git-secrets/secrets-file.js")> =>
  import("../../../libs/model/git-secrets/secrets-file.js");

/**
 * Returns the age keys that decrypt a source's secrets file, and generates one first if the source names none. The
 * generated key is an ordinary Secret. It outlives its source, so a new source of the same name can still read the
 * file.
 */
export async function ageIdentitiesOf(context: ServiceContext, source: Whole<GitSource>): Promise<string[]> {
  const { store, installation } = context;
  const { project } = source.metadata;
  const key = ageKeyOf(source);
  await retryConflicts(async () => {
    if (source.spec.ageKey || (await store.get(kinds.secret, project, key.name))) return;
    const metadata = { project, name: key.name };
    const { generateX25519Identity } = await import("age-encryption");
    const sealed = sealSecretData(installation.keyring, metadata, { [key.key]: await generateX25519Identity() });
    const write = create(kinds.secret, { metadata, spec: { sealed }, status: { keys: [key.key] } });
    const message = `the age key of GitSource ${source.metadata.name}`;
    await store.commit({
      writes: [write],
      events: [{ subject: referenceTo(kinds.secret, write.resource), reason: "Created", message }],
      actor: "service:topology",
    });
  });

  const keyText = await readSecretEntry(context, project, key);
  const { identitiesIn } = await loadSecretsFile();
  return identitiesIn(keyText, `Secret ${key.name}`);
}
