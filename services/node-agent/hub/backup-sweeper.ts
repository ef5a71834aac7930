import type { Cluster } from "../../../libs/api/index.js";
import { kinds, specChanged, type Whole } from "../../../libs/api/kinds.js";
import { durationMs } from "../../../libs/api/units.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { EtcdBackups, KEEP_AFTER_DELETION_MS } from "../../../libs/server/etcd-backups.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";

/** An unfinished backup is removed after this time, which is longer than any operation that takes one may last. */
const UNFINISHED_FOR_MS = 3_600_000;
const SWEEP_EVERY_MS = 600_000;

export function keepAfterDeletionMs({ spec }: Whole<Cluster>): number {
  const declared = spec.backup?.keepAfterDeletion;
  return declared ? durationMs(declared) : KEEP_AFTER_DELETION_MS;
}

/** Removes a deleted cluster's etcd backups once their time is up. */
export function backupSweeper(term: Term, { store, installation }: ServiceContext): Controller {
  const { cache, log } = term;
  const backups = new EtcdBackups(store.bulkSql, installation.keyring);
  /** Deleted clusters, as they were last seen. A cluster may be edited and deleted between two passes. */
  const deletedClusters = new Set<Whole<Cluster>>();

  async function reconcile(): Promise<Requeue> {
    const clusters = [...cache.all(kinds.cluster), ...deletedClusters];
    await backups.keepFor(new Map(clusters.map((cluster) => [cluster.metadata.uid, keepAfterDeletionMs(cluster)])));
    for (const cluster of clusters) deletedClusters.delete(cluster);

    const events = (await backups.sweep(UNFINISHED_FOR_MS)).map(({ cluster, backup }) => ({
      subject: { kind: kinds.cluster.name, ...cluster },
      reason: "BackupExpired",
      message: backup,
    }));
    if (events.length > 0) await term.commit({ writes: [], events });
    return { afterMs: SWEEP_EVERY_MS };
  }

  const controller = new Controller({ name: "etcd-backup", log, reconcile, workers: 1 });
  cache.onChange(kinds.cluster, (cluster, before, removed) => {
    if (removed) deletedClusters.add(cluster);
    if (removed || specChanged(cluster, before)) controller.wake("all");
  });
  controller.wake("all");
  return controller;
}
