import { createReadStream } from "node:fs";
import { UsageError } from "../../libs/base/errors.js";
import { readBackup } from "../../libs/store/backup.js";
import { Connections } from "../../libs/store/connections.js";
import { restoreInstallation } from "../../libs/system/installation/restore.js";
import { print, warn } from "../output/terminal.js";
import { Cleanup } from "../server/cleanup.js";
import { dataDirOf, LOCAL_ACTOR, readMasterKey, type StorageOptions, takeDataFolder } from "../server/data-folder.js";

export async function restore(path: string, options: StorageOptions): Promise<void> {
  await readBackup(createReadStream(path)).catch((error: NodeJS.ErrnoException) => {
    throw error.syscall ? new UsageError(`cannot read ${path}: ${error.message.split(",")[0]}`) : error;
  });
  const keyring = await readMasterKey(dataDirOf(options));
  const { takenAt } = await Cleanup.around(async (cleanup) => {
    const connections = await Connections.open(await takeDataFolder(options, cleanup));
    cleanup.add(() => connections.close(1));
    return restoreInstallation(connections.bulkSql, createReadStream(path), keyring, LOCAL_ACTOR);
  });
  warn([
    `revocations since ${takenAt} are lost: identities, join tokens and hosts that were revoked or deleted after that count again; revoke them again`,
  ]);
  print(
    `The state of ${takenAt} is restored. Start oakum at the addresses that its agents know.`,
    "It changes nothing until `oakum resume`; `oakum resume --plan` shows what differs.",
  );
}
