export { backUpCluster, deleteBackups, listBackups } from "./backups.js";
export { exportBackup } from "./export-backup.js";
export { restoreCluster } from "./restore.js";
