import { BackupCause, type BackupStanding, type EtcdBackup } from "../../libs/api/index.js";
import { formatTime } from "../../libs/base/text.js";
import { age } from "./columns.js";

const CAUSES: Partial<Record<BackupCause, string>> = {
  [BackupCause.SCHEDULE]: "schedule",
  [BackupCause.UPGRADE]: "upgrade",
  [BackupCause.REQUEST]: "request",
};

export function backupRows(backups: readonly EtcdBackup[]): string[][] {
  const rows = backups.map(({ name, cause, version, size, takenAt, cluster, clusterUid, expiresAt }) => [
    name,
    CAUSES[cause] ?? "",
    version,
    `${(size / 1024 ** 2).toFixed(1)} MiB`,
    age(takenAt),
    // Several deleted clusters may have had one name.
    ...(expiresAt ? [`${cluster} (${clusterUid.slice(0, 8)})`, formatTime(expiresAt)] : []),
  ]);
  const ofDeleted = backups.some(({ expiresAt }) => expiresAt) ? ["DELETED CLUSTER", "KEPT UNTIL"] : [];
  return [["NAME", "CAUSE", "VERSION", "SIZE", "AGE", ...ofDeleted], ...rows];
}

/** For `oakum status`. */
export function backupLines({ last, pending, failed }: Partial<BackupStanding> = {}): string[] {
  const parts = [
    last ? `the last is ${last.name}, ${age(last.at)} ago` : "there is none yet",
    pending && "one is being taken",
    failed && `one failed ${age(failed.at)} ago: ${failed.error}`,
  ];
  return last || pending || failed ? [`Backups of etcd: ${parts.filter(Boolean).join("; ")}`] : [];
}
