import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import postgres from "postgres";
import { startEmbeddedPostgres } from "../../cli/server/postgres/server.js";
import { run } from "../../libs/base/programs.js";
import { scratch } from "./basics.js";

/** A real Postgres server, reachable by URL through a loopback port, with a fresh database on request. */
export async function startPostgres() {
  const server = await startEmbeddedPostgres(join(scratch(), "postgres"), console.error);
  const admin = postgres({ ...server.database, max: 1 });
  const sockets = new Set();
  const front = createServer((inbound) => {
    const outbound = connect(server.database.path);
    for (const socket of [inbound, outbound]) {
      sockets.add(socket);
      socket
        .on("error", () => {})
        .on("close", () => [inbound, outbound].map((end) => sockets.delete(end) && end.destroy()));
    }
    inbound.setNoDelay().pipe(outbound).pipe(inbound);
  }).listen(0, "127.0.0.1");
  await once(front, "listening");
  const { port } = front.address();
  const dropConnections = () => [...sockets].map((socket) => socket.destroy());

  let made = 0;
  return {
    port,
    dropConnections,
    async newDatabase(name = `test_${++made}`) {
      await admin`create database ${admin(name)}`;
      return `postgres://oakum@127.0.0.1:${port}/${name}`;
    },
    async dump(url) {
      const [{ setting }] = await admin`select setting from pg_config where name = 'BINDIR'`;
      return run([join(setting, "pg_dump"), url]);
    },
    async stop() {
      front.close();
      dropConnections();
      await admin.end();
      await server.stop();
    },
  };
}
