import type { Sql, TransactionSql } from "postgres";
import { resources } from "./migrations/001-resources.js";
import { replicas } from "./migrations/002-replicas.js";
import { etcdBackups } from "./migrations/003-etcd-backups.js";
import { groupCommit } from "./migrations/004-group-commit.js";

/**
 * Migration N is at index N - 1. One that has been released is never edited. They only add, so that the release before
 * can run beside this one. One that cannot keep to that must raise the setting `oldest-schema`, which shuts those out.
 */
export const migrations: readonly string[] = [resources, replicas, etcdBackups, groupCommit];

const MIGRATION_LOCK = 0x6f616b75;

/** Until the transaction ends, no other process migrates or restores. */
export async function lockSchema(transaction: TransactionSql): Promise<void> {
  await transaction`select pg_advisory_xact_lock(${MIGRATION_LOCK})`;
}

export async function schemaVersion(sql: TransactionSql): Promise<number> {
  const [stored] = await sql<{ version: number }[]>`select coalesce(max(version), 0) as version from oakum.migrations`;
  return stored?.version ?? 0;
}

export async function migrateWithin(transaction: TransactionSql, known: readonly string[]): Promise<void> {
  await lockSchema(transaction);
  await transaction`create schema if not exists oakum`;
  await transaction`
    create table if not exists oakum.migrations (version int primary key, applied_at timestamptz not null default now())`;
  const version = await schemaVersion(transaction);
  if (version > known.length) {
    const [oldest] = await transaction<
      { value: number }[]
    >`select value from oakum.settings where name = 'oldest-schema'`;
    if (oldest && oldest.value > known.length) {
      throw new Error(
        `the database needs a newer release of oakum (schema ${oldest.value}; this one knows ${known.length}). ` +
          "Nothing was changed; upgrade oakum",
      );
    }
  }
  for (const [index, statements] of known.entries()) {
    if (index < version) continue;
    await transaction.unsafe(statements);
    await transaction`insert into oakum.migrations (version) values (${index + 1})`;
  }
}

/** Brings the schema up to date, wholly or not at all. Any number of processes may call it at once. */
export async function migrate(sql: Sql, known: readonly string[] = migrations): Promise<void> {
  await sql.begin((transaction) => migrateWithin(transaction, known));
}
