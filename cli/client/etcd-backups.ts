import {
  type BackupStanding,
  type Cluster,
  SystemServiceService,
  TopologyServiceService,
} from "../../libs/api/index.js";
import { isKind, kinds, type Whole } from "../../libs/api/kinds.js";
import { formatDuration } from "../../libs/api/units.js";
import { stopper, withDeadline } from "../../libs/base/waiting.js";
import { SnapshotCheck } from "../../libs/model/kubernetes/snapshot-check.js";
import type { Connection } from "../../libs/rpc/client.js";
import { ApiError } from "../../libs/rpc/errors.js";
import { TimeoutError } from "../failure.js";
import { requirePlainFile, saveFile } from "../output/save-file.js";
import { follow } from "./follow.js";

export type ClusterName = Readonly<{ project: string; cluster: string; deleted?: boolean }>;

/** Follows a cluster until `isOver` holds for it. It outlasts restarts of the server. */
export function followBackups(
  connection: Connection,
  { project, cluster: name }: ClusterName,
  timeoutMs: number,
  isOver: (standing: Partial<BackupStanding>, cluster: Whole<Cluster>) => boolean,
): Promise<Partial<BackupStanding>> {
  const query = { project, kinds: [kinds.cluster] };
  return withDeadline(stopper().signal, timeoutMs, async (signal) => {
    for await (const { all } of follow(connection.stub(SystemServiceService), query, signal)) {
      const entry = [...all.values()].find(({ resource }) => resource.metadata.name === name);
      if (!entry || !isKind(entry, kinds.cluster)) throw new Error(`${name} has been deleted`);
      const standing = entry.resource.status.backup ?? {};
      if (isOver(standing, entry.resource)) return standing;
    }
    throw new TimeoutError(
      `not done after ${formatDuration(timeoutMs)}; oakum carries on, see \`oakum status ${name}\``,
    );
  });
}

/** Resolves to the backup's name once it is kept. */
export async function takeBackup(connection: Connection, where: ClusterName, timeoutMs: number): Promise<string> {
  const topology = connection.stub(TopologyServiceService);
  const request = { project: where.project, name: where.cluster };
  const asked = await topology.backUpCluster(request).catch((error: unknown) => {
    if (!(error instanceof ApiError && error.reason === "BACKING_UP")) throw error;
  });
  if (asked === undefined) {
    await followBackups(connection, where, timeoutMs, ({ pending }) => pending === undefined);
    return takeBackup(connection, where, timeoutMs);
  }
  const { failed } = await followBackups(connection, where, timeoutMs, ({ pending }) => pending?.name !== asked.backup);
  if ((await topology.listEtcdBackups({ ...request, deleted: false })).items.some(({ name }) => name === asked.backup))
    return asked.backup;
  throw new Error(`the backup failed: ${failed?.error ?? `see \`oakum events cluster ${where.cluster}\``}`);
}

/** An empty `backup` is the newest. */
export async function saveSnapshot(
  connection: Connection,
  { project, cluster: name, deleted = false }: ClusterName,
  backup: string,
  path: string,
): Promise<void> {
  await requirePlainFile(path);
  await saveFile(path, async (file) => {
    const topology = connection.stub(TopologyServiceService);
    const check = new SnapshotCheck();
    for await (const { data } of topology.readEtcdBackup({ project, name, backup, deleted }, stopper().signal)) {
      check.add(data);
      await file.writeFile(data);
    }
    check.finish();
  });
}

/** Takes a backup now, and writes it as a plain snapshot. */
export async function saveFreshSnapshot(
  connection: Connection,
  where: ClusterName,
  path: string,
  timeoutMs: number,
): Promise<void> {
  await requirePlainFile(path);
  await saveSnapshot(connection, where, await takeBackup(connection, where, timeoutMs), path);
}
