import { type Command, Option } from "commander";
import { output, project, timeout } from "./options.js";

const from = (): Option => new Option("--from <backup>", "the backup's name (default: the newest)");

export function addClusterBackupCommands(program: Command): void {
  const backups = () => import("../commands/cluster-backup.js");
  const parent = program.command("cluster").description("back up and restore a Kubernetes cluster's etcd");
  const command = (name: string, description: string): Command =>
    parent.command(name).description(description).argument("<cluster>").addOption(project());
  command("backup", "take a backup now, and wait until it is verified and kept")
    .addOption(timeout("how long to wait"))
    .addOption(output())
    .action(async (cluster, options) => (await backups()).backUp(cluster, options));
  command("backups", "list the backups, the newest first")
    .addOption(output())
    .action(async (cluster, options) => (await backups()).listBackups(cluster, options));
  command("export-backup", "write a backup as a plain snapshot, for etcdutl; the request is recorded")
    .argument("<file>")
    .addOption(from())
    .action(async (cluster, file, options) => (await backups()).exportBackup(cluster, file, options));
  command("restore", "put etcd back to a backup, and follow that to its end")
    .addOption(from())
    .option("-y, --yes", "do not ask first")
    .addOption(new Option("--abandon", "give up the restore that is under way").conflicts("from"))
    .addOption(timeout("how long to follow it"))
    .action(async (cluster, options) =>
      (await import("../commands/cluster-restore.js")).restoreCluster(cluster, options),
    );
}
