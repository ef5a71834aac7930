import { Command, Option } from "@commander-js/extra-typings";
import { defineGroup, type OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { outputOption, projectOption, timeoutOption, yesOption } from "../../program/options.js";

function commandOnCluster(name: string) {
  return new Command(name).argument("<cluster>", "the cluster's name").addOption(projectOption());
}

function fromOption() {
  return new Option("--from <backup>", "the backup's name (default: the newest backup)");
}

function deletedOption() {
  return new Option("--deleted", "use the backups of a deleted cluster, even if a new cluster has the same name");
}

const backUpCluster = commandOnCluster("backup")
  .description("take a backup now, and wait until it is verified and stored")
  .addOption(timeoutOption("how long to wait for the backup"))
  .addOption(outputOption());

addExamples(backUpCluster, { "Take a backup before a risky change": "oakum cluster backup prod" });

const listBackups = new Command("backups")
  .description("list the backups of a cluster, or of a deleted one, newest first")
  .argument("[cluster]", "the cluster's name; with --deleted, leave it out to list the backups of all deleted clusters")
  .addOption(deletedOption())
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(listBackups, {
  "See which backups can be restored": "oakum cluster backups prod",
  "See the backups that deleted clusters have left": "oakum cluster backups --deleted",
});

const exportBackup = commandOnCluster("export-backup")
  .description("write a backup as an unencrypted snapshot for etcdutl; the request is recorded as an event")
  .argument("<file>", "the snapshot file to write")
  .addOption(fromOption())
  .addOption(deletedOption())
  .option("--keys <dir>", "also write the cluster's CAs and keys into this new or empty folder");

addExamples(exportBackup, { "Write the newest backup as a snapshot": "oakum cluster export-backup prod prod.db" });

const deleteBackups = commandOnCluster("delete-backup")
  .description("delete backups permanently; the request is recorded as an event")
  .argument("[backup...]", "the backups' names")
  .option("--all", "delete every backup that `oakum cluster backups` lists")
  .addOption(deletedOption())
  .addOption(yesOption());

addExamples(deleteBackups, {
  "Delete all backups of a deleted cluster": "oakum cluster delete-backup prod --deleted --all",
});

const restoreCluster = commandOnCluster("restore")
  .description("restore etcd from a backup, and wait until the restore has finished")
  .addOption(fromOption())
  .addOption(yesOption())
  .addOption(new Option("--abandon", "abandon the restore that is in progress").conflicts("from"))
  .addOption(timeoutOption("how long to wait for the restore"));

addExamples(restoreCluster, {
  "Restore the newest backup, after confirmation": "oakum cluster restore prod",
  "Restore an earlier backup": "oakum cluster restore prod --from 20300131-020000-4f1a --yes",
  "Abandon a restore that is stuck": "oakum cluster restore prod --abandon",
});

export type BackUpClusterOptions = OptionsOf<typeof backUpCluster>;
export type ListBackupsOptions = OptionsOf<typeof listBackups>;
export type ExportBackupOptions = OptionsOf<typeof exportBackup>;
export type DeleteBackupsOptions = OptionsOf<typeof deleteBackups>;
export type RestoreClusterOptions = OptionsOf<typeof restoreCluster>;

export const clusterCommands = defineGroup("cluster", "back up and restore a Kubernetes cluster's etcd", {
  backUpCluster,
  listBackups,
  exportBackup,
  deleteBackups,
  restoreCluster,
});
