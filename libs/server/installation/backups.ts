import type { BackupHeader } from "../../store/backup.js";
import type { Store } from "../../store/store.js";
import { editInstallation } from "./installation.js";

/** Notes that a whole backup has been taken, for `oakum doctor` and the metrics. */
export async function recordBackup(store: Store, actor: string, { takenAt, revision }: BackupHeader): Promise<void> {
  await editInstallation(store, actor, ({ status }) => ({
    change: { status: { ...status, lastBackupAt: new Date(takenAt) } },
    reason: "BackedUp",
    message: `at revision ${revision}`,
  }));
}
