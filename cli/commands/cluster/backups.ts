import { BackupCause, type EtcdBackup } from "../../../libs/api/index.js";
import { UsageError } from "../../../libs/base/errors.js";
import { count, formatTime } from "../../../libs/base/text.js";
import { printMessage } from "../../../libs/model/manifest/print.js";
import { withServer } from "../../client/connect.js";
import { takeBackup } from "../../client/etcd-backups.js";
import { age } from "../../output/columns.js";
import { printData } from "../../output/formats.js";
import { requireConsent } from "../../output/prompts.js";
import { print, printLines, printNote, table } from "../../output/terminal.js";
import type { BackUpClusterOptions, DeleteBackupsOptions, ListBackupsOptions } from "./command.js";

const BACKUP_MESSAGE = "oakum.nodeagent.v1.EtcdBackup";

const CAUSE_NAMES: Partial<Record<BackupCause, string>> = {
  [BackupCause.SCHEDULE]: "schedule",
  [BackupCause.UPGRADE]: "upgrade",
  [BackupCause.REQUEST]: "request",
};

function backupRow({ name, cause, version, size, takenAt, cluster, clusterUid, expiresAt }: EtcdBackup): string[] {
  const row = [name, CAUSE_NAMES[cause] ?? "", version, `${(size / 1024 ** 2).toFixed(1)} MiB`, age(takenAt)];
  // Only a deleted cluster's backups expire. Several deleted clusters may have had the same name, so the uid is shown
  // too.
  if (expiresAt) row.push(`${cluster} (${clusterUid.slice(0, 8)})`, formatTime(expiresAt));
  return row;
}

function backupTable(backups: readonly EtcdBackup[]): string[] {
  const headings = ["NAME", "CAUSE", "VERSION", "SIZE", "AGE"];
  if (backups.some(({ expiresAt }) => expiresAt)) headings.push("DELETED CLUSTER", "KEPT UNTIL");
  return table([headings, ...backups.map(backupRow)]);
}

export async function backUpCluster(name: string, { project, output, timeout }: BackUpClusterOptions): Promise<void> {
  const backup = await withServer("cluster backup", (client) => takeBackup(client, { project, name }, timeout));
  if (output) printData(printMessage(BACKUP_MESSAGE, backup), output);
  else print(`The backup ${backup.name} of ${name} is verified and kept.`);
}

export async function listBackups(
  name: string | undefined,
  { project, output, deleted }: ListBackupsOptions,
): Promise<void> {
  if (name === undefined && !deleted) throw new UsageError("name a cluster, or pass --deleted");
  const { items, ofDeletedClusters } = await withServer("cluster backups", ({ topology }) =>
    topology.listEtcdBackups({ project, name, deleted }),
  );

  if (output) printData({ items: items.map((backup) => printMessage(BACKUP_MESSAGE, backup)) }, output);
  else if (items.length > 0) printLines(backupTable(items));
  else if (deleted) printNote("No backups of a deleted cluster.");
  else printNote(`No backups; \`oakum cluster backup ${name}\` takes one.`);

  if (ofDeletedClusters > 0) {
    printNote(`A deleted cluster of that name has left ${count(ofDeletedClusters, "backup")}; --deleted lists those.`);
  }
}

export async function deleteBackups(name: string, backupNames: string[], options: DeleteBackupsOptions): Promise<void> {
  const { project, deleted, all = false, yes } = options;
  const hasNames = backupNames.length > 0;
  if (all === hasNames) throw new UsageError("name the backups to delete, or pass --all, and not both");

  await withServer("cluster delete-backup", async ({ topology }) => {
    const cluster = { project, name, deleted };
    const { items } = await topology.listEtcdBackups(cluster);
    const requested = all ? items.map((backup) => backup.name) : [...new Set(backupNames)];
    if (requested.length === 0) {
      print("There is no backup to delete.");
      return;
    }

    // If a name is unknown there is nothing to confirm, because the server refuses the call and says why.
    const found = items.filter((backup) => requested.includes(backup.name));
    if (found.length === requested.length) {
      printNote(...backupTable(found));
      if (!yes) await requireConsent(`Delete ${count(found.length, "backup")} of ${name} for good?`, "deleted");
    }

    await topology.deleteEtcdBackups({ ...cluster, backups: requested });
    print(`${count(requested.length, "backup")} of ${name} deleted`);
  });
}
