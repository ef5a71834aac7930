import type { Sql } from "postgres";

/** Reads a fact about the installation that is not a resource, such as the list of the agent's builds. */
export async function readSetting<T>(sql: Sql, name: string): Promise<T | undefined> {
  const [row] = await sql<{ value: T }[]>`select value from oakum.settings where name = ${name}`;
  return row?.value;
}

export async function writeSetting(sql: Sql, name: string, value: object): Promise<void> {
  await sql`
    insert into oakum.settings values (${name}, ${JSON.stringify(value)}::text::jsonb)
    on conflict (name) do update set value = excluded.value`;
}
