import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { EtcdBackup } from "../../../libs/api/index.js";
import { UsageError } from "../../../libs/base/errors.js";
import { KEY_FILES, type KeyFiles } from "../../../libs/model/kubernetes/key-files.js";
import { withServer } from "../../client/connect.js";
import { saveSnapshot } from "../../client/etcd-backups.js";
import { ensurePrivateFolder, saveFile } from "../../output/save-file.js";
import { print } from "../../output/terminal.js";
import type { ExportBackupOptions } from "./command.js";

/** This runs before any download, so that a refusal leaves nothing half written. */
async function prepareKeyFolder(backup: EtcdBackup, folder: string): Promise<void> {
  if (backup.keyFiles.length === 0) {
    throw new Error(
      `the backup ${backup.name} has no keys, as its host was simulated or its agent older than 0.2.0; leave out --keys`,
    );
  }

  const existing = await ensurePrivateFolder(folder);
  if (existing.length > 0) {
    throw new UsageError(`${folder} is not empty, and might hold another cluster's keys; choose another with --keys`);
  }
}

async function saveKeyFiles(folder: string, files: KeyFiles): Promise<void> {
  for (const name of KEY_FILES) {
    const content = files[name];
    if (content === undefined) continue;

    const path = join(folder, name);
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await saveFile(path, (file) => file.writeFile(content));
  }
}

export function exportBackup(name: string, path: string, options: ExportBackupOptions): Promise<void> {
  const { project, deleted, from = "", keys: keyFolder } = options;
  const cluster = { project, name, deleted };

  return withServer("cluster export-backup", async ({ topology }) => {
    // The backup is chosen first, so that the snapshot and the keys belong together even if a newer backup is added.
    const { items } = await topology.listEtcdBackups(cluster);
    const backup = from === "" ? items[0] : items.find((item) => item.name === from);
    const backupName = backup?.name ?? from;
    if (backup && keyFolder !== undefined) await prepareKeyFolder(backup, keyFolder);

    await saveSnapshot(topology, cluster, backupName, path);
    print(`${path} is written. It is not sealed, and holds every Secret of ${name}.`);
    if (keyFolder === undefined) return;

    const { files } = await topology.readEtcdBackupKeys({ ...cluster, backup: backupName });
    await saveKeyFiles(keyFolder, files);
    print(`${keyFolder} has its CAs and keys, which are not sealed either.`);
  });
}
