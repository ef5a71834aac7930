import type { BackupPolicy } from "../../api/index.js";
import { durationMs } from "../../manifest/units.js";
import type { Field } from "../field.js";

const [SHORTEST_MS, LONGEST_MS] = [5 * 60_000, 365 * 86_400_000];
const MOST_KEPT = 500;

export function admitBackupPolicy({ every, keep }: BackupPolicy, field: Field): void {
  const everyMs = durationMs(every);
  if (everyMs !== 0 && (everyMs < SHORTEST_MS || everyMs > LONGEST_MS))
    field.at("every").report("must be between 5m and 365d, or 0s for no schedule");
  if (keep !== undefined && (keep < 1 || keep > MOST_KEPT))
    field.at("keep").report(`must be between 1 and ${MOST_KEPT}; for no schedule, set every to 0s`);
}
