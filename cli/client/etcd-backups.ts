// Takes and downloads backups of a cluster's etcd, for `oakum cluster` and `oakum release`.

import type { BackupStanding, Cluster, EtcdBackup } from "../../libs/api/index.js";
import { isKind, kinds, type Whole } from "../../libs/api/kinds.js";
import { formatDuration } from "../../libs/api/units.js";
import { stopper, withDeadline } from "../../libs/base/waiting.js";
import { SnapshotCheck } from "../../libs/model/kubernetes/snapshot-check.js";
import { TimeoutError } from "../failure.js";
import { requirePlainFile, saveFile } from "../output/save-file.js";
import type { Client, SystemApi, TopologyApi } from "../sdk/client.js";
import { hasReason } from "../sdk/error.js";
import { follow } from "./follow.js";

export type ClusterAddress = Readonly<{
  project: string;
  name: string;
  /** Whether a deleted cluster of this name is meant. */
  deleted?: boolean;
}>;

/**
 * Watches a cluster until `isDone` returns true, and resolves to its backup status. It survives restarts of the server.
 */
export function waitForBackupStatus(
  system: SystemApi,
  { project, name }: ClusterAddress,
  timeoutMs: number,
  isDone: (backupStatus: Partial<BackupStanding>, cluster: Whole<Cluster>) => boolean,
): Promise<Partial<BackupStanding>> {
  return withDeadline(stopper().signal, timeoutMs, async (signal) => {
    for await (const { all } of follow(system, { project, kinds: [kinds.cluster] }, signal)) {
      const entry = [...all.values()].find(({ resource }) => resource.metadata.name === name);
      if (!entry || !isKind(entry, kinds.cluster)) throw new Error(`${name} has been deleted`);

      const backupStatus = entry.resource.status.backup ?? {};
      if (isDone(backupStatus, entry.resource)) return backupStatus;
    }
    throw new TimeoutError(
      `not done after ${formatDuration(timeoutMs)}; oakum carries on, see \`oakum status ${name}\``,
    );
  });
}

/** Asks for a new backup, and resolves to its name. If another backup is being taken, it first waits for that one. */
async function requestBackup(
  { system, topology }: Client,
  cluster: ClusterAddress,
  timeoutMs: number,
): Promise<string> {
  for (;;) {
    try {
      const response = await topology.backUpCluster({ project: cluster.project, name: cluster.name });
      return response.backup;
    } catch (error) {
      if (!hasReason(error, "BACKING_UP")) throw error;
    }
    await waitForBackupStatus(system, cluster, timeoutMs, ({ pending }) => pending === undefined);
  }
}

/** Takes a backup, and resolves to it once the server has stored it. */
export async function takeBackup(client: Client, cluster: ClusterAddress, timeoutMs: number): Promise<EtcdBackup> {
  const name = await requestBackup(client, cluster, timeoutMs);
  const { failed } = await waitForBackupStatus(
    client.system,
    cluster,
    timeoutMs,
    ({ pending }) => pending?.name !== name,
  );

  const { items } = await client.topology.listEtcdBackups({ project: cluster.project, name: cluster.name });
  const backup = items.find((item) => item.name === name);
  if (backup) return backup;

  const cause = failed?.error ?? `see \`oakum events cluster ${cluster.name}\``;
  throw new Error(`the backup failed: ${cause}`);
}

/** Downloads a backup as an unencrypted snapshot, and verifies it. An empty `backupName` means the newest backup. */
export async function saveSnapshot(
  topology: TopologyApi,
  cluster: ClusterAddress,
  backupName: string,
  path: string,
): Promise<void> {
  await requirePlainFile(path);
  await saveFile(path, async (file) => {
    const check = new SnapshotCheck();
    for await (const { data } of topology.readEtcdBackup({ ...cluster, backup: backupName })) {
      check.add(data);
      await file.writeFile(data);
    }
    check.finish();
  });
}
