import { createReadStream } from "node:fs";
import { UsageError } from "../../libs/base/errors.js";
import type { Keyring } from "../../libs/secrets/keyring.js";
import { openInstallation } from "../../libs/server/installation/installation.js";
import { restoreInstallation } from "../../libs/server/installation/restore.js";
import { type BackupHeader, readBackup } from "../../libs/store/backup.js";
import { Connections, type Database } from "../../libs/store/connections.js";
import { checkSealedFile } from "../../libs/store/sealed-file.js";
import { Store } from "../../libs/store/store.js";
import { print } from "../output/terminal.js";
import { Cleanup } from "../server/cleanup.js";
import {
  dataDirOf,
  ensureAdminFiles,
  LOCAL_ACTOR,
  readMasterKey,
  type StorageOptions,
  takeDataFolder,
} from "../server/data-folder.js";

async function load(path: string, database: Database, keyring: Keyring): Promise<BackupHeader> {
  const connections = await Connections.open(database);
  return restoreInstallation(connections.bulkSql, createReadStream(path), keyring, LOCAL_ACTOR).finally(() =>
    connections.close(1),
  );
}

export async function restore(path: string, options: StorageOptions): Promise<void> {
  // The checksum comes first, so that a damaged file is not blamed on the key.
  await checkSealedFile(createReadStream(path)).catch((error: NodeJS.ErrnoException) => {
    throw error.syscall ? new UsageError(`cannot read ${path}: ${error.message.split(",")[0]}`) : error;
  });
  const dataDir = dataDirOf(options);
  const keyring = await readMasterKey(dataDir);
  await readBackup(createReadStream(path), keyring);
  const { takenAt } = await Cleanup.around(async (cleanup) => {
    const database = await takeDataFolder(options, cleanup);
    const header = await load(path, database, keyring);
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
