import { pipeline } from "node:stream/promises";
import type { Sql } from "postgres";
import { migrate, migrations, schemaVersion } from "../../../libs/store/migrate.js";

/**
 * Copies oakum's whole schema into a new embedded server. Unlike a restore from a backup, this loses nothing, so oakum
 * need not be paused afterwards.
 */
export async function copyDatabase(source: Sql, target: Sql): Promise<void> {
  await migrate(source);
  if ((await source.begin(schemaVersion)) > migrations.length) {
    throw new Error("a newer release of oakum has added to the database, and this one would leave that out");
  }
  await migrate(target);

  const tables = await source<{ name: string }[]>`select tablename as name from pg_tables where schemaname = 'oakum'`;
  await target.begin(async (transaction) => {
    // This turns off the checks of foreign keys, so that the order of the tables does not matter.
    await transaction`set local session_replication_role = replica`;
    for (const { name } of tables) {
      await transaction`delete from oakum.${transaction(name)}`;
      await pipeline(
        await source`copy oakum.${source(name)} to stdout`.readable(),
        await transaction`copy oakum.${transaction(name)} from stdin`.writable(),
      );
    }
    // Copying rows does not advance the sequence that gives events their ids.
    await transaction`select setval(pg_get_serial_sequence('oakum.events', 'id'), max(id)) from oakum.events`;
  });
}
