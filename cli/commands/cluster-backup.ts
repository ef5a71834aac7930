import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { TopologyServiceService } from "../../libs/api/index.js";
import { messageOf, UsageError } from "../../libs/base/errors.js";
import { namesIn } from "../../libs/base/files.js";
import { count } from "../../libs/base/text.js";
import { KEY_FILES, type KeyFiles } from "../../libs/model/kubernetes/key-files.js";
import { printMessage } from "../../libs/model/manifest/print.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { saveSnapshot, takeBackup } from "../client/etcd-backups.js";
import { backupRows } from "../output/backups.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { saveFile } from "../output/save-file.js";
import { print, requireConsent, table, tell } from "../output/terminal.js";

type Options = ProjectOptions & OutputOptions;
type Which = Readonly<{ deleted?: boolean }>;

const TYPE = "oakum.nodeagent.v1.EtcdBackup";

export function backUp(cluster: string, { project, output, timeout }: Options & { timeout: number }): Promise<void> {
  return withApi("cluster backup", async (_, connection) => {
    const name = await takeBackup(connection, { project, cluster }, timeout);
    if (output === undefined) return print(`The backup ${name} of ${cluster} is verified and kept.`);
    const { items } = await connection
      .stub(TopologyServiceService)
      .listEtcdBackups({ project, name: cluster, deleted: false });
    printData(printMessage(TYPE, items.find((backup) => backup.name === name) ?? { name }), output);
  });
}

export function listBackups(cluster: string | undefined, options: Options & Which): Promise<void> {
  const { project, output, deleted = false } = options;
  if (cluster === undefined && !deleted) throw new UsageError("name a cluster, or pass --deleted");
  return withApi("cluster backups", async (_, connection) => {
    const request = { project, name: cluster ?? "", deleted };
    const { items, ofDeletedClusters } = await connection.stub(TopologyServiceService).listEtcdBackups(request);
    if (output) printData({ items: items.map((backup) => printMessage(TYPE, backup)) }, output);
    else if (items.length > 0) print(...table(backupRows(items)));
    else if (deleted) tell("No backups of a deleted cluster.");
    else tell(`No backups; \`oakum cluster backup ${cluster}\` takes one.`);
    if (ofDeletedClusters > 0)
      tell(`A deleted cluster of that name has left ${count(ofDeletedClusters, "backup")}; --deleted lists those.`);
  });
}

/** It comes before any download, so that a refusal leaves nothing half written. */
async function prepareKeyFolder(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 }).catch((error: unknown) => {
    throw new UsageError(`cannot make ${folder}: ${messageOf(error)}`);
  });
  if ((await namesIn(folder)).length > 0)
    throw new UsageError(`${folder} is not empty, and might hold another cluster's keys; choose another with --keys`);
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

export function exportBackup(
  cluster: string,
  path: string,
  { project, from = "", deleted = false, keys }: ProjectOptions & Which & Readonly<{ from?: string; keys?: string }>,
): Promise<void> {
  return withApi("cluster export-backup", async (_, connection) => {
    const topology = connection.stub(TopologyServiceService);
    const request = { project, name: cluster, deleted };
    // The name is settled first, so that the snapshot and the keys are of one backup even if another is added.
    const { items } = await topology.listEtcdBackups(request);
    const backup = items.find(({ name }) => from === "" || name === from);
    if (backup && keys !== undefined) {
      if (backup.keyFiles.length === 0)
        throw new Error(
          `the backup ${backup.name} has no keys, as its host was simulated or its agent older than 0.2.0; leave out --keys`,
        );
      await prepareKeyFolder(keys);
    }

    const name = backup?.name ?? from;
    await saveSnapshot(connection, { project, cluster, deleted }, name, path);
    print(`${path} is written. It is not sealed, and holds every Secret of ${cluster}.`);
    if (keys === undefined) return;
    await saveKeyFiles(keys, (await topology.readEtcdBackupKeys({ ...request, backup: name })).files);
    print(`${keys} has its CAs and keys, which are not sealed either.`);
  });
}

export function deleteBackups(
  cluster: string,
  names: string[],
  { project, deleted = false, all = false, yes }: ProjectOptions & Which & Readonly<{ all?: boolean; yes?: boolean }>,
): Promise<void> {
  if (all === names.length > 0) throw new UsageError("name the backups to delete, or pass --all, and not both");
  return withApi("cluster delete-backup", async (_, connection) => {
    const topology = connection.stub(TopologyServiceService);
    const request = { project, name: cluster, deleted };
    const { items } = await topology.listEtcdBackups(request);
    const backups = all ? items.map(({ name }) => name) : [...new Set(names)];
    if (backups.length === 0) return print("There is no backup to delete.");

    const doomed = items.filter(({ name }) => backups.includes(name));
    // If a name is unknown there is nothing to ask, as the call is refused and says why.
    if (doomed.length === backups.length) {
      tell(...table(backupRows(doomed)));
      if (!yes) await requireConsent(`Delete ${count(doomed.length, "backup")} of ${cluster} for good?`, "deleted");
    }
    await topology.deleteEtcdBackups({ ...request, backups });
    print(`${count(backups.length, "backup")} of ${cluster} deleted`);
  });
}
