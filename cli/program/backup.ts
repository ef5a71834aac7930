import { type Command, Option } from "commander";
import { output, project, timeout } from "./options.js";

const from = (): Option => new Option("--from <backup>", "the backup's name (default: the newest)");

const deleted = (): Option => new Option("--deleted", "those of a deleted cluster, even if a new one has its name");

export function addClusterBackupCommands(program: Command): void {
  const backups = () => import("../commands/cluster-backup.js");
  const parent = program.command("cluster").description("back up and restore a Kubernetes cluster's etcd");
  const command = (name: string, description: string): Command =>
    parent.command(name).description(description).argument("<cluster>").addOption(project());
  command("backup", "take a backup now, and wait until it is verified and kept")
    .addOption(timeout("how long to wait"))
    .addOption(output())
    .action(async (cluster, options) => (await backups()).backUp(cluster, options));
  parent
    .command("backups")
    .description("list the backups, the newest first, also of a cluster that has been deleted")
    .argument("[cluster]", "with --deleted and no name: of all deleted clusters")
    .addOption(deleted())
    .addOption(project())
    .addOption(output())
    .action(async (cluster, options) => (await backups()).listBackups(cluster, options));
  command("export-backup", "write a backup as a plain snapshot, for etcdutl; the request is recorded")
    .argument("<file>")
    .addOption(from())
    .addOption(deleted())
    .option("--keys <dir>", "also write the cluster's CAs and keys into this new or empty folder")
    .action(async (cluster, file, options) => (await backups()).exportBackup(cluster, file, options));
  command("delete-backup", "delete backups for good; the request is recorded")
    .argument("[backup...]")
    .option("--all", "every one that `oakum cluster backups` lists")
    .addOption(deleted())
    .option("-y, --yes", "do not ask first")
    .action(async (cluster, names, options) => (await backups()).deleteBackups(cluster, names, options));
  command("restore", "put etcd back to a backup, and follow that to its end")
    .addOption(from())
    .option("-y, --yes", "do not ask first")
    .addOption(new Option("--abandon", "give up the restore that is under way").conflicts("from"))
    .addOption(timeout("how long to follow it"))
    .action(async (cluster, options) =>
      (await import("../commands/cluster-restore.js")).restoreCluster(cluster, options),
    );
}
