import { TopologyServiceService } from "../../libs/api/index.js";
import { printMessage } from "../../libs/manifest/print.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { saveSnapshot, takeBackup } from "../client/etcd-backups.js";
import { backupRows } from "../output/backups.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, table, tell } from "../output/terminal.js";

type Options = ProjectOptions & OutputOptions;

const TYPE = "oakum.nodeagent.v1.EtcdBackup";

export function backUp(cluster: string, { project, output, timeout }: Options & { timeout: number }): Promise<void> {
  return withApi("cluster backup", async (_, connection) => {
    const name = await takeBackup(connection, { project, cluster }, timeout);
    if (output === undefined) return print(`The backup ${name} of ${cluster} is verified and kept.`);
    const { items } = await connection.stub(TopologyServiceService).listEtcdBackups({ project, name: cluster });
    printData(printMessage(TYPE, items.find((backup) => backup.name === name) ?? { name }), output);
  });
}

export function listBackups(cluster: string, { project, output }: Options): Promise<void> {
  return withApi("cluster backups", async (_, connection) => {
    const { items } = await connection.stub(TopologyServiceService).listEtcdBackups({ project, name: cluster });
    if (output) printData({ items: items.map((backup) => printMessage(TYPE, backup)) }, output);
    else if (items.length === 0) tell(`No backups; \`oakum cluster backup ${cluster}\` takes one.`);
    else print(...table(backupRows(items)));
  });
}

export function exportBackup(
  cluster: string,
  path: string,
  { project, from = "" }: ProjectOptions & Readonly<{ from?: string }>,
): Promise<void> {
  return withApi("cluster export-backup", async (_, connection) => {
    await saveSnapshot(connection, { project, cluster }, from, path);
    print(`${path} is written. It is not sealed, and holds every Secret of ${cluster}.`);
  });
}
