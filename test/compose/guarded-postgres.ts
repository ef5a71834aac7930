import postgres from "postgres";
import { startPostgres } from "../support/postgres.js";

/** Stands in for the Postgres image: the database `oakum` accepts only clients with this password. */
export async function startGuardedPostgres(password) {
  const server = await startPostgres();
  const sql = postgres(await server.newDatabase("oakum"), { max: 1 });
  const [{ hba_file }] = await sql`show hba_file`;
  await sql.unsafe(`alter role oakum password '${password}'`);
  await sql.unsafe(`copy (values ('local oakum all scram-sha-256'), ('local postgres all trust')) to '${hba_file}'`);
  await sql`select pg_reload_conf()`;
  await sql.end();
  return server;
}
