import type { Sql, TransactionSql } from "postgres";
import { limitIdleTime } from "./connections.js";
import { resources } from "./migrations/001-resources.js";
import { replicas } from "./migrations/002-replicas.js";
import { etcdBackups } from "./migrations/003-etcd-backups.js";
import { groupCommit } from "./migrations/004-group-commit.js";
import { etcdBackupOwners } from "./migrations/005-etcd-backup-owners.js";
import { history } from "./migrations/006-history.js";

/**
 * Migration N is at index N - 1. One that has been released is never edited. They only add, so that the release before
 * can run beside this one. One that cannot keep to that must raise the setting `oldest-schema`, which shuts those out.
 */
export const migrations: readonly string[] = [resources, replicas, etcdBackups, groupCommit, etcdBackupOwners, history];

const MIGRATION_LOCK = 0x6f616b75;

/** Until the transaction ends, no other process migrates or restores. */
export async function lockSchema(transaction: TransactionSql): Promise<void> {
  await limitIdleTime(transaction, 30_000);
  await transaction`select pg_advisory_xact_lock(${MIGRATION_LOCK})`;
}

export async function schemaVersion(sql: TransactionSql): Promise<number> {
  const [stored] = await sql<{ version: number }[]>`select coalesce(max(version), 0) as version from oakum.migrations`;
  return stored?.version ?? 0;
}

/** `create schema if not exists` needs the right to create one even where it exists, and its owner may lack that. */
async function ensureSchema(transaction: TransactionSql): Promise<void> {
  const [found] = await transaction<{ role: string; exists: boolean; may_create: boolean }[]>`
    select quote_ident(current_user) as role, to_regnamespace('oakum') is not null as exists,
      has_database_privilege(current_database(), 'create') as may_create`;
  if (found === undefined || found.exists) return;
  if (!found.may_create) {
    throw new Error(
      `the database has no schema oakum, and the role ${found.role} may not create it; ` +
        `have the database's owner run: create schema oakum authorization ${found.role}`,
    );
  }
  await transaction`create schema oakum`;
}

/** Drops all that migrations have made. The schema stays, as the role may not be allowed to make it again. */
export async function emptySchema(transaction: TransactionSql): Promise<void> {
  const objects = await transaction<{ statement: string }[]>`
    select format('drop table if exists oakum.%I cascade', tablename) as statement
      from pg_tables where schemaname = 'oakum'
    union all
    select format('drop function if exists oakum.%I cascade', proname)
      from pg_proc where pronamespace = to_regnamespace('oakum')`;
  for (const { statement } of objects) await transaction.unsafe(statement);
}

export async function migrateWithin(transaction: TransactionSql, known: readonly string[]): Promise<void> {
  await lockSchema(transaction);
  await ensureSchema(transaction);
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
