import type { Readable } from "node:stream";
import type { Sql } from "postgres";
import { installationKind, kinds, openTofuStateKind } from "../../api/kinds.js";
import type { Keyring } from "../../secrets/keyring.js";
import { setupSealingName } from "../../secrets/opentofu-setup.js";
import { unsealSecretData } from "../../secrets/secret-data.js";
import { type BackupHeader, loadBackup } from "../../store/backup.js";
import { beginNewHistory } from "../../store/history.js";
import { EtcdBackups } from "../etcd-backups.js";
import { Installation } from "./installation.js";
import { pauseInstallation, readAll } from "./pause.js";

export const PAUSED_AFTER_RESTORE =
  "oakum has been restored to an earlier state of its database, and only observes until `oakum resume`";

/**
 * Fills an empty database from a backup, and pauses oakum. The database stays empty unless the backup is whole and the
 * keys open all of it.
 */
export function restoreInstallation(sql: Sql, file: Readable, keyring: Keyring, actor: string): Promise<BackupHeader> {
  return sql.begin(async (transaction) => {
    const header = await loadBackup(transaction, file, keyring);

    const [record] = await readAll(transaction, installationKind);
    if (record === undefined) throw new Error("this backup holds no installation; use another");
    // The constructor unseals the CA's key and the seed, and so throws if the master key is the wrong one.
    new Installation(record, keyring);
    for (const { metadata, spec } of await readAll(transaction, kinds.secret))
      unsealSecretData(keyring, metadata, spec.sealed);
    for (const { metadata, spec } of await readAll(transaction, openTofuStateKind))
      keyring.unsealBytes(setupSealingName(metadata), spec.sealedSetup);
    await new EtcdBackups(transaction, keyring).requireKeys();

    await beginNewHistory(transaction);
    await pauseInstallation(transaction, { stateAt: new Date(header.takenAt), fromBackup: true, actor });
    return header;
  });
}
