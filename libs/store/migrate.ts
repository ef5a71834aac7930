import type { Sql } from "postgres";
import { resources } from "./migrations/001-resources.js";

/** Migration N is at index N - 1. One that has been released is never edited. */
export const migrations: readonly string[] = [resources];

const MIGRATION_LOCK = 0x6f616b75;

/** Brings the schema up to date, wholly or not at all. Any number of processes may call it at once. */
export async function migrate(sql: Sql, known: readonly string[] = migrations): Promise<void> {
  await sql.begin(async (transaction) => {
    await transaction`select pg_advisory_xact_lock(${MIGRATION_LOCK})`;
    await transaction`create schema if not exists oakum`;
    await transaction`
      create table if not exists oakum.migrations (version int primary key, applied_at timestamptz not null default now())`;
    const [stored] = await transaction<{ version: number }[]>`
      select coalesce(max(version), 0) as version from oakum.migrations`;
    const version = stored?.version ?? 0;
    if (version > known.length) {
      throw new Error(
        `the database was written by a newer release of oakum (schema ${version}; this one knows ${known.length}). ` +
          "Nothing was changed; upgrade oakum",
      );
    }
    for (const [index, statements] of known.entries()) {
      if (index < version) continue;
      await transaction.unsafe(statements);
      await transaction`insert into oakum.migrations (version) values (${index + 1})`;
    }
  });
}
