import type { Sql, TransactionSql } from "postgres";
import {
  type AnyResource,
  identityKind,
  installationKind,
  joinTokenKind,
  type Kind,
  kinds,
  referenceTo,
} from "../../api/kinds.js";
import { formatTime } from "../../base/text.js";
import { commitComparing } from "../../store/commit.js";
import { limitIdleTime } from "../../store/connections.js";
import { beginNewHistory, hasHistory, lastSharedCommitAt, type Mark } from "../../store/history.js";
import { decodeRow, type Row } from "../../store/rows.js";
import { type NewEvent, requestDeletion, update, updateStatus } from "../../store/writes.js";

export type Pause = Readonly<{
  /** The time that the database has gone back to. */
  stateAt: Date;
  /** Whether `oakum restore` did that. */
  fromBackup: boolean;
  /** The uids of identities that are known not to have been revoked since. */
  stillValid?: ReadonlySet<string>;
  actor: string;
}>;

export async function readAll<T extends AnyResource>(transaction: TransactionSql, kind: Kind<T>): Promise<T[]> {
  const rows = await transaction<Row[]>`select revision, body from oakum.resources where kind = ${kind.name}`;
  return rows.map((row) => decodeRow(kind, row));
}

/**
 * Makes oakum only observe until `oakum resume`, because its database holds an earlier state. There is no record of
 * which identities and join tokens were revoked after that state, so identities are suspended and tokens are revoked.
 */
export async function pauseInstallation(transaction: TransactionSql, pause: Pause): Promise<void> {
  const { stateAt, fromBackup, stillValid, actor } = pause;
  const [record] = await readAll(transaction, installationKind);
  if (record === undefined) throw new Error("the database holds no installation; restore it from a backup");
  const identities = (await readAll(transaction, identityKind)).filter(
    ({ metadata }) => !stillValid?.has(metadata.uid),
  );
  // Machines' tokens are kept. Each enrols only its own machine, and no user can have revoked it.
  const tokens = (await readAll(transaction, joinTokenKind)).filter(({ spec }) => !spec.host?.machine);
  const budgets = await readAll(transaction, kinds.disruptionBudget);

  const restore = { backupAt: stateAt, restoredAt: new Date(), paused: true };
  const writes = [
    updateStatus(installationKind, record, { restore, ...(fromBackup && { lastBackupAt: stateAt }) }),
    ...identities.map((identity) => updateStatus(identityKind, identity, { suspended: true })),
    ...tokens.map((token) => requestDeletion(joinTokenKind, token)),
    // The permits were granted for the state that the hosts were in at that time.
    ...budgets.map((budget) => update(kinds.disruptionBudget, budget, { spec: { ...budget.spec, permits: {} } })),
  ];
  const cause = fromBackup
    ? `from the backup of ${stateAt.toISOString()}`
    : `the database went back in time, to ${formatTime(stateAt)}`;
  const doubt = "it may have been revoked after the state that was restored";
  const events: NewEvent[] = [
    {
      subject: referenceTo(installationKind, record),
      reason: "Restored",
      message: `${cause}; nothing is changed until \`oakum resume\``,
      warning: true,
    },
    ...identities.map((each) => ({ subject: referenceTo(identityKind, each), reason: "Suspended", message: doubt })),
    ...tokens.map((each) => ({ subject: referenceTo(joinTokenKind, each), reason: "Revoked", message: doubt })),
  ];
  await commitComparing(transaction, { writes, events, actor });
}

/**
 * Pauses oakum if the database lacks the history up to any of these marks, and returns the time that it went back to.
 * Several processes may notice at once. The lock on the head lets only the first of them pause.
 */
export function pauseIfHistoryIsLost(
  sql: Sql,
  marks: readonly Mark[],
  stillValid?: ReadonlySet<string>,
): Promise<Date | undefined> {
  return sql.begin(async (transaction) => {
    await limitIdleTime(transaction, 30_000);
    await transaction`select from oakum.head for update`;
    const newestFirst = marks.toSorted((a, b) => b.era - a.era || b.revision - a.revision);
    for (const mark of newestFirst) {
      if (await hasHistory(transaction, mark)) continue;
      const stateAt = await lastSharedCommitAt(transaction, mark);
      await beginNewHistory(transaction, mark);
      await pauseInstallation(transaction, { stateAt, fromBackup: false, stillValid, actor: "service:oakum" });
      return stateAt;
    }
    return undefined;
  });
}
