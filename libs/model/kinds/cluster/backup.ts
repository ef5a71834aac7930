import type { BackupPolicy } from "../../../api/index.js";
import { DAY_MS, durationMs, isDurationWithin, MINUTE_MS } from "../../../api/units.js";
import type { Field } from "../../manifest/field.js";

const MAX_BACKUPS_KEPT = 500;

export function admitBackupPolicy({ every, keep, keepAfterDeletion }: BackupPolicy, field: Field): void {
  if (durationMs(every) !== 0 && !isDurationWithin(every, 5 * MINUTE_MS, 365 * DAY_MS)) {
    field.at("every").report("must be between 5m and 365d, or 0s for no schedule");
  }
  if (keep !== undefined && (keep < 1 || keep > MAX_BACKUPS_KEPT)) {
    field.at("keep").report(`must be between 1 and ${MAX_BACKUPS_KEPT}; for no schedule, set every to 0s`);
  }
  if (!isDurationWithin(keepAfterDeletion, 0, 3_650 * DAY_MS)) {
    field.at("keepAfterDeletion").report("must be between 0s and 3650d");
  }
}
