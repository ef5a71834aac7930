import type { Sql, TransactionSql } from "postgres";
import { limitIdleTime } from "./connections.js";
import { resources } from "./migrations/001-resources.js";
import { replicas } from "./migrations/002-replicas.js";
import { etcdBackups } from "./migrations/003-etcd-backups.js";
import { groupCommit } from "./migrations/004-group-commit.js";
import { etcdBackupOwners } from "./migrations/005-etcd-backup-owners.js";
import { history } from "./migrations/006-history.js";
import { dropSingleCommits } from "./migrations/007-drop-single-commits.js";

/**
 * Migration N is at index N - 1. A migration that has been released is never edited.
 *
 * The previous release must be able to run beside this one during an upgrade. So a migration only adds, or drops what
 * no release uses. One that cannot keep to this must raise the setting `oldest-schema`, which shuts older releases out.
 */
export const migrations: readonly string[] = [
  resources,
  replicas,
  etcdBackups,
  groupCommit,
  etcdBackupOwners,
  history,
  dropSingleCommits,
];

/** The key of an advisory lock. It spells "oaku" in ASCII. */
const MIGRATION_LOCK = 0x6f616b75;
const MAX_IDLE_WITH_LOCK_MS = 30_000;

/** Keeps every other process from migrating or restoring until this transaction ends. */
export async function lockSchema(transaction: TransactionSql): Promise<void> {
  await limitIdleTime(transaction, MAX_IDLE_WITH_LOCK_MS);
  await transaction`select pg_advisory_xact_lock(${MIGRATION_LOCK})`;
}

/** Resolves to the number of the last migration that the database has had. */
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

/**
 * Drops everything that migrations have made. The schema itself is kept, because the role may not be allowed to make it
 * again.
 */
export async function emptySchema(transaction: TransactionSql): Promise<void> {
  const objects = await transaction<{ statement: string }[]>`
    select format('drop table if exists oakum.%I cascade', tablename) as statement
      from pg_tables where schemaname = 'oakum'
    union all
    select format('drop function if exists oakum.%I cascade', proname)
      from pg_proc where pronamespace = to_regnamespace('oakum')`;
  for (const { statement } of objects) await transaction.unsafe(statement);
}

/** Throws if a newer release has migrated the database in a way that this one cannot work with. */
async function requireCompatible(transaction: TransactionSql, knownVersion: number): Promise<void> {
  const [oldest] = await transaction<{ value: number }[]>`
    select value from oakum.settings where name = 'oldest-schema'`;
  if (oldest && oldest.value > knownVersion) {
    throw new Error(
      `the database needs a newer release of oakum (schema ${oldest.value}; this one knows ${knownVersion}). ` +
        "Nothing was changed; upgrade oakum",
    );
  }
}

/** Runs those of the known migrations that the database has not had, inside the caller's transaction. */
export async function migrateWithin(transaction: TransactionSql, known: readonly string[]): Promise<void> {
  await lockSchema(transaction);
  await ensureSchema(transaction);
  await transaction`
    create table if not exists oakum.migrations (version int primary key, applied_at timestamptz not null default now())`;

  const version = await schemaVersion(transaction);
  if (version > known.length) await requireCompatible(transaction, known.length);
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
