import type { RotateMasterKeyResponse } from "../../api/index.js";
import { type Entry, isKind, kinds, openTofuStateKind } from "../../api/kinds.js";
import { failedPrecondition } from "../../rpc/errors.js";
import { type Keyring, keyIdOf } from "../../secrets/keyring.js";
import { setupSealingName } from "../../secrets/opentofu-setup.js";
import { sealSecretData, unsealSecretData } from "../../secrets/secret-data.js";
import { retryConflicts, type Store } from "../../store/store.js";
import { update, updateStatus, type Write } from "../../store/writes.js";
import { EtcdBackups } from "../etcd-backups.js";
import { outputName } from "../hosts/host-logs.js";
import { CA_KEY, editInstallation, type Installation, SEED } from "./installation.js";
import { requireKeysInUse, requireOfReplicas } from "./replicas.js";

const WRITES_PER_COMMIT = 20;

/**
 * Returns the write that seals a resource's data with the current master key, unless it is sealed with that already.
 */
function resealed(entry: Entry, keyring: Keyring): Write[] {
  const isOld = (sealed: Buffer): boolean => sealed.length > 0 && keyIdOf(sealed) !== keyring.currentId;
  if (isKind(entry, kinds.secret) && isOld(entry.resource.spec.sealed)) {
    const { metadata, spec } = entry.resource;
    const sealed = sealSecretData(keyring, metadata, unsealSecretData(keyring, metadata, spec.sealed));
    return [update(kinds.secret, entry.resource, { spec: { ...spec, sealed } })];
  }
  if (isKind(entry, openTofuStateKind) && isOld(entry.resource.spec.sealedSetup)) {
    const { metadata, spec } = entry.resource;
    const name = setupSealingName(metadata);
    const sealedSetup = keyring.seal(name, keyring.unsealBytes(name, spec.sealedSetup));
    return [update(openTofuStateKind, entry.resource, { spec: { ...spec, sealedSetup } })];
  }
  if (!isKind(entry, kinds.operation) || !isOld(entry.resource.status.sealedOutput)) return [];
  const name = outputName(entry.resource);
  const sealedOutput = keyring.seal(name, keyring.unseal(name, entry.resource.status.sealedOutput));
  return [updateStatus(kinds.operation, entry.resource, { sealedOutput })];
}

/** Reseals everything that has an old key, and returns how many items that was. */
async function resealAll(store: Store, keyring: Keyring): Promise<number> {
  let total = 0;
  async function resealOnce(): Promise<boolean> {
    const { entries } = await store.snapshot([kinds.secret, kinds.operation, openTofuStateKind]);
    const writes = entries.flatMap((entry) => resealed(entry, keyring));
    for (let start = 0; start < writes.length; start += WRITES_PER_COMMIT) {
      const batch = writes.slice(start, start + WRITES_PER_COMMIT);
      await store.commit({ writes: batch });
      total += batch.length;
    }
    return writes.length > 0;
  }

  // Other writes go on meanwhile, so this repeats until a pass finds nothing.
  let foundAny = true;
  while (foundAny) foundAny = await retryConflicts(resealOnce);
  const backups = await new EtcdBackups(store.sql, keyring).resealKeys();
  return total + backups;
}

/**
 * Moves all sealed data to the newest key in the key file. After each step, everything can still be read with that
 * file, so running this again finishes a rotation that was interrupted.
 */
export async function rotateMasterKey(
  store: Store,
  installation: Installation,
  actor: string,
): Promise<RotateMasterKeyResponse> {
  const { keyring } = installation;
  const ids = keyring.reload();
  const masterKeyId = ids.at(-1) ?? "";
  if (ids.length === 1 && masterKeyId === keyring.currentId)
    throw failedPrecondition("NO_NEW_KEY", "there is no new key; run `oakum master-key add` first");
  await requireOfReplicas(
    store,
    ({ masterKeyIds }) => masterKeyIds.includes(masterKeyId),
    (addresses) => `the key file of oakum at ${addresses} lacks the key ${masterKeyId}; copy it there`,
  );

  const reseal = (name: string, sealed: Buffer): Buffer =>
    keyring.seal(name, keyring.unseal(name, sealed), masterKeyId);
  const record = await editInstallation(store, actor, ({ spec }) => {
    if (spec.masterKeyId === masterKeyId) return undefined;
    const authorities = spec.authorities.map((each) => ({ ...each, sealedKey: reseal(CA_KEY, each.sealedKey) }));
    return {
      change: { spec: { ...spec, masterKeyId, authorities, sealedSeed: reseal(SEED, spec.sealedSeed) } },
      reason: "MasterKeyRotated",
      message: `from ${spec.masterKeyId} to ${masterKeyId}`,
    };
  });
  installation.follow(record);
  await requireKeysInUse(store, record.metadata.revision);
  return { masterKeyId, resealed: await resealAll(store, keyring) };
}
