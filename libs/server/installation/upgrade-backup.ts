// Backs the database up before a new release migrates it.
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { Sql } from "postgres";
import { messageOf } from "../../base/errors.js";
import { replaceFile } from "../../base/files.js";
import { release } from "../../base/package-files.js";
import type { Keyring } from "../../secrets/keyring.js";
import { holdsResources, writeBackup } from "../../store/backup.js";
import { Connections, type Database } from "../../store/connections.js";
import { migrations, schemaVersion } from "../../store/migrate.js";
import type { BackupSchedule } from "./scheduled-backups.js";

function awaitsMigration(sql: Sql): Promise<boolean> {
  return sql.begin(async (transaction) => {
    if (!(await holdsResources(transaction))) return false;
    return (await schemaVersion(transaction)) < migrations.length;
  });
}

/** The name is not that of a scheduled backup, so that those never push it out. */
async function saveBackup(sql: Sql, keyring: Keyring, folder: string): Promise<string> {
  const path = join(folder, `before-upgrade-to-${release()}.backup`);
  try {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    await replaceFile(path, "", 0o600, async (file) => {
      await writeBackup(sql, keyring, (data) => file.writeFile(data));
    });
    return path;
  } catch (cause) {
    throw new Error(
      `cannot back the database up before migrating it, so nothing was changed: ${messageOf(cause)}; ` +
        "mend that, name another folder in OAKUM_BACKUP_DIR, or go without backups by OAKUM_BACKUP_EVERY=0",
      { cause },
    );
  }
}

/** Takes a backup if backups are on and an earlier release has written the database. Resolves to its path, if so. */
export async function backUpBeforeMigrating(
  database: Database,
  schedule: BackupSchedule,
  readKeyring: () => Promise<Keyring>,
): Promise<string | undefined> {
  if (schedule.everyMs === 0) return undefined;
  const connections = await Connections.open(database);
  try {
    if (!(await awaitsMigration(connections.sql))) return undefined;
    return await saveBackup(connections.bulkSql, await readKeyring(), schedule.folder);
  } finally {
    await connections.close(0);
  }
}
