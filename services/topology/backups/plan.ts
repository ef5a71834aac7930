export { isBackedUpFor, planBackups } from "./plan-backups.js";
export { planRestore } from "./plan-restore.js";
