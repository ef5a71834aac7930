import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import postgres from "postgres";
import { startEmbeddedPostgres } from "../../cli/server/postgres/server.js";
import { run } from "../../libs/base/programs.js";
import { seedPostgresFolder } from "./postgres-template.js";
import { scratch } from "./scratch.js";

/** Passes connections from a loopback port to a Unix socket, because the embedded Postgres has no TCP port. */
async function startTcpProxy(socketPath) {
  const sockets = new Set();
  const server = createServer((inbound) => {
    const outbound = connect(socketPath);
    for (const socket of [inbound, outbound]) {
      sockets.add(socket);
      socket.on("error", () => {});
      socket.on("close", () => {
        sockets.delete(socket);
        inbound.destroy();
        outbound.destroy();
      });
    }
    inbound.setNoDelay().pipe(outbound).pipe(inbound);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  function dropConnections() {
    for (const socket of sockets) socket.destroy();
  }
  return { server, dropConnections };
}

/** Starts an embedded Postgres that can be reached by URL, and that makes empty databases on request. */
export async function startPostgres() {
  const folder = join(scratch(), "postgres");
  await seedPostgresFolder(folder);
  const server = await startEmbeddedPostgres(folder, console.error);
  const admin = postgres({ ...server.database, max: 1 });
  const proxy = await startTcpProxy(server.database.path);
  const { port } = proxy.server.address();

  let databaseCount = 0;
  return {
    port,
    dropConnections: proxy.dropConnections,
    /** Resolves to the URL of the new database. */
    async newDatabase(name = `test_${++databaseCount}`) {
      await admin`create database ${admin(name)}`;
      return `postgres://oakum@127.0.0.1:${port}/${name}`;
    },
    /** Resolves to what pg_dump prints. */
    async dump(url) {
      const [{ setting: binDir }] = await admin`select setting from pg_config where name = 'BINDIR'`;
      return run([join(binDir, "pg_dump"), url]);
    },
    async stop() {
      proxy.server.close();
      proxy.dropConnections();
      await admin.end();
      await server.stop();
    },
  };
}
