import { pipeline } from "node:stream/promises";
import type { Sql } from "postgres";
import { migrate, migrations, schemaVersion } from "../../../libs/store/migrate.js";

/** Copies all of oakum's schema into a new embedded server. Unlike a restore it loses nothing, and so pauses nothing. */
export async function copyDatabase(from: Sql, to: Sql): Promise<void> {
  await migrate(from);
  if ((await from.begin(schemaVersion)) > migrations.length)
    throw new Error("a newer release of oakum has added to the database, and this one would leave that out");
  await migrate(to);
  const tables = await from<{ name: string }[]>`select tablename as name from pg_tables where schemaname = 'oakum'`;
  await to.begin(async (transaction) => {
    // This turns off the checks of foreign keys, so that the order of the tables does not matter.
    await transaction`set local session_replication_role = replica`;
    for (const { name } of tables) {
      await transaction`delete from oakum.${transaction(name)}`;
      await pipeline(
        await from`copy oakum.${from(name)} to stdout`.readable(),
        await transaction`copy oakum.${transaction(name)} from stdin`.writable(),
      );
    }
    await transaction`select setval(pg_get_serial_sequence('oakum.events', 'id'), max(id)) from oakum.events`;
  });
}
