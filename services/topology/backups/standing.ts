import { type BackupAttempt, type BackupCause, BackupStanding, type Cluster } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { sha256 } from "../../../libs/base/digest.js";
import type { Pass } from "../cluster/pass.js";

export function changed(standing: BackupStanding | undefined, change: Partial<BackupStanding>): BackupStanding {
  return { ...(standing ?? BackupStanding.create()), ...change };
}

export function note(pass: Pass, change: Partial<BackupStanding>): void {
  pass.status.backup = changed(pass.status.backup, change);
}

/** Named for its time in UTC, such as `20300131-020000-4f1a`. The last part keeps two of one second apart. */
export function newAttempt(
  { metadata }: Whole<Cluster>,
  cause: BackupCause,
  nowMs: number,
  toVersion = "",
): BackupAttempt {
  const at = new Date(nowMs);
  const time = at.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
  return { name: `${time}-${sha256(`${nowMs} ${metadata.revision}`).slice(0, 4)}`, cause, toVersion, at, error: "" };
}
