import type { Readable } from "node:stream";
import type { Sql } from "postgres";
import { installationKind, kinds, referenceTo } from "../../api/kinds.js";
import type { Keyring } from "../../secrets/keyring.js";
import { unsealSecretData } from "../../secrets/secret-data.js";
import { type BackupHeader, loadBackup } from "../../store/backup.js";
import { commitComparing } from "../../store/commit.js";
import { EtcdBackups } from "../../store/etcd-backups.js";
import { decodeRow, type Row } from "../../store/rows.js";
import { update, updateStatus } from "../../store/writes.js";
import { Installation } from "./installation.js";

export const PAUSED_AFTER_RESTORE = "oakum has been restored from a backup, and only observes until `oakum resume`";

/** Fills an empty database, paused. It stays empty unless the backup is whole and the keys open all of it. */
export function restoreInstallation(sql: Sql, file: Readable, keyring: Keyring, actor: string): Promise<BackupHeader> {
  return sql.begin(async (transaction) => {
    const header = await loadBackup(transaction, file);
    const rowsOf = (kind: string): Promise<Row[]> =>
      transaction<Row[]>`select revision, body from oakum.resources where kind = ${kind}`;

    const [row] = await rowsOf(installationKind.name);
    if (row === undefined) throw new Error("this backup holds no installation; use another");
    const { record } = new Installation(decodeRow(installationKind, row), keyring);
    for (const { metadata, spec } of (await rowsOf(kinds.secret.name)).map((each) => decodeRow(kinds.secret, each)))
      unsealSecretData(keyring, metadata, spec.sealed);
    await new EtcdBackups(transaction, keyring).requireKeys();

    // They were granted for how the hosts stood then.
    const permitsEnded = (await rowsOf(kinds.disruptionBudget.name))
      .map((each) => decodeRow(kinds.disruptionBudget, each))
      .map((budget) => update(kinds.disruptionBudget, budget, { spec: { ...budget.spec, permits: {} } }));
    const backupAt = new Date(header.takenAt);
    const restore = { backupAt, restoredAt: new Date(), paused: true };
    const message = `from the backup of ${header.takenAt}; nothing is changed until \`oakum resume\``;
    await commitComparing(transaction, {
      writes: [updateStatus(installationKind, record, { restore, lastBackupAt: backupAt }), ...permitsEnded],
      events: [{ subject: referenceTo(installationKind, record), reason: "Restored", message, warning: true }],
      actor,
    });
    return header;
  });
}
