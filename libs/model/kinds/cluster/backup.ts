import type { BackupPolicy } from "../../../api/index.js";
import { durationMs } from "../../../api/units.js";
import type { Field } from "../../manifest/field.js";

const MIN_MS = 5 * 60_000;
const MAX_MS = 365 * 86_400_000;
const MAX_KEPT = 500;
const MAX_KEPT_MS = 3_650 * 86_400_000;

export function admitBackupPolicy({ every, keep, keepAfterDeletion }: BackupPolicy, field: Field): void {
  const everyMs = durationMs(every);
  if (everyMs !== 0 && (everyMs < MIN_MS || everyMs > MAX_MS))
    field.at("every").report("must be between 5m and 365d, or 0s for no schedule");
  if (keep !== undefined && (keep < 1 || keep > MAX_KEPT))
    field.at("keep").report(`must be between 1 and ${MAX_KEPT}; for no schedule, set every to 0s`);
  if (durationMs(keepAfterDeletion) < 0 || durationMs(keepAfterDeletion) > MAX_KEPT_MS)
    field.at("keepAfterDeletion").report("must be between 0s and 3650d");
}
