import { createReadStream } from "node:fs";
import { UsageError } from "../../../libs/base/errors.js";
import type { Keyring } from "../../../libs/secrets/keyring.js";
import { openInstallation } from "../../../libs/server/installation/installation.js";
import { restoreInstallation } from "../../../libs/server/installation/restore.js";
import { type BackupHeader, readBackup } from "../../../libs/store/backup.js";
import { Connections, type Database } from "../../../libs/store/connections.js";
import { checkSealedFile } from "../../../libs/store/sealed-file.js";
import { Store } from "../../../libs/store/store.js";
import { describeSystemError, isSystemCallError } from "../../output/system-errors.js";
import { print } from "../../output/terminal.js";
import { Cleanup } from "../../server/cleanup.js";
import { dataDirOf, ensureAdminFiles, LOCAL_ACTOR, lockDataFolder, readMasterKey } from "../../server/data-folder.js";
import type { RestoreOptions } from "./command.js";

async function verifyChecksum(path: string): Promise<void> {
  try {
    await checkSealedFile(createReadStream(path));
  } catch (error) {
    throw isSystemCallError(error) ? new UsageError(`cannot read ${path}: ${describeSystemError(error)}`) : error;
  }
}

async function loadIntoDatabase(path: string, database: Database, keyring: Keyring): Promise<BackupHeader> {
  const connections = await Connections.open(database);
  try {
    return await restoreInstallation(connections.bulkSql, createReadStream(path), keyring, LOCAL_ACTOR);
  } finally {
    await connections.close(1);
  }
}

export async function run(path: string, options: RestoreOptions): Promise<void> {
  // The checksum is verified first, so that a damaged file is not reported as a wrong key.
  await verifyChecksum(path);
  const dataDir = dataDirOf(options);
  const keyring = await readMasterKey(dataDir);
  // This fails if the key does not open the backup, before any database is created.
  await readBackup(createReadStream(path), keyring);

  const { takenAt } = await Cleanup.around(async (cleanup) => {
    const database = await lockDataFolder(options, cleanup);
    const header = await loadIntoDatabase(path, database, keyring);

    const store = await Store.open(database);
    cleanup.add(() => store.close());
    await ensureAdminFiles({ dataDir, store, installation: await openInstallation(store, keyring) });
    return header;
  });

  print(
    `The state of ${takenAt} is restored. Start oakum at the addresses that its agents know.`,
    "It changes nothing until `oakum resume`; `oakum resume --plan` shows what differs.",
    `The admin has new files in ${dataDir}. Other identities are suspended until \`oakum identity confirm\`,`,
    "and join tokens are revoked.",
  );
}
