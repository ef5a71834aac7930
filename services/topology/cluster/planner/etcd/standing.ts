import { type BackupAttempt, type BackupCause, BackupStanding, type Cluster } from "../../../../../libs/api/index.js";
import type { Whole } from "../../../../../libs/api/kinds.js";
import { sha256 } from "../../../../../libs/base/digest.js";

export function withBackupChange(status: BackupStanding | undefined, change: Partial<BackupStanding>): BackupStanding {
  return { ...(status ?? BackupStanding.create()), ...change };
}

/**
 * A backup is named for its time in UTC, such as `20300131-020000-4f1a`. The suffix distinguishes two in the same
 * second.
 */
export function newAttempt(
  { metadata }: Whole<Cluster>,
  cause: BackupCause,
  nowMs: number,
  toVersion = "",
): BackupAttempt {
  const at = new Date(nowMs);
  const time = at.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
  const suffix = sha256(`${nowMs} ${metadata.revision}`).slice(0, 4);
  return { name: `${time}-${suffix}`, cause, toVersion, at, error: "" };
}
