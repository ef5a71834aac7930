// The ways in which the services reach Postgres during a fault run. Each brings the faults that only it can have.
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { sleep } from "../../libs/base/waiting.js";
import { eventually } from "../support/eventually.js";
import { query, startFreezingProxy, startPgBouncer, TcpPostgres } from "../support/tcp-postgres.js";

const childrenOf = (pid) => readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").match(/\d+/g)?.map(Number) ?? [];

/** Kills all of a server's processes. A child may have ended by itself meanwhile, which is no error. */
async function kill(server) {
  for (const pid of childrenOf(server.pid)) {
    try {
      process.kill(pid, "SIGKILL");
    } catch (error) {
      if (error.code !== "ESRCH") throw error;
    }
  }
  await server.stop("SIGKILL");
}

/** Restarts a server if a full disk has ended it, and resolves once it answers. */
async function ensureRunning(server) {
  await eventually(() => (server.isRunning ? query(server.url, "select 1") : server.start()), 60_000);
}

const faultsOf = (server) => ({
  "Postgres restarted": () => server.stop().then(() => server.start()),
  "Postgres killed": () => kill(server).then(() => server.start()),
});

async function behindProxy(disk) {
  const server = await TcpPostgres.create(join(disk, "postgres"));
  const proxy = await startFreezingProxy(server.port);
  return {
    url: proxy.url,
    faults: { ...faultsOf(server), "connections frozen": async () => proxy.freezeOpenConnections() },
    recover: () => ensureRunning(server),
    stop: () => Promise.all([proxy.stop(), server.stop()]),
  };
}

async function behindPgBouncer(disk, mode) {
  const server = await TcpPostgres.create(join(disk, "postgres"));
  const bouncer = await startPgBouncer(server.port, mode);
  return {
    url: bouncer.url,
    faults: { ...faultsOf(server), "PgBouncer killed": () => bouncer.stop().then(() => bouncer.start()) },
    recover: () => ensureRunning(server),
    stop: () => Promise.all([bouncer.stop(), server.stop()]),
  };
}

/** The standby is synchronous, as otherwise Postgres itself would lose acknowledged commits in a failover. */
async function withStandby(disk) {
  let primary = await TcpPostgres.create(join(disk, "first"));
  let standby = await primary.addStandby(join(disk, "second"));
  await primary.replicateSynchronously();

  async function failOver() {
    const dead = primary;
    await kill(dead);

    // The services get to see a database with no primary, as they would in a real failover.
    await sleep(500);
    await standby.promote();
    primary = standby;
    rmSync(dead.data, { recursive: true });
    standby = await primary.addStandby(dead.folder, dead.port);
    await primary.replicateSynchronously();
  }
  return {
    url: `postgres://oakum@127.0.0.1:${standby.port},127.0.0.1:${primary.port}/postgres`,
    faults: {
      "the primary killed, and its standby promoted": failOver,
      "the primary restarted": () => primary.stop().then(() => primary.start()),
    },
    recover: () => ensureRunning(primary).then(() => ensureRunning(standby)),
    stop: () => primary.stop().then(() => standby.stop()),
  };
}

/** Each function starts Postgres in a folder, and resolves to its `url`, its `faults`, `recover` and `stop`. */
export const DATABASES = {
  proxy: behindProxy,
  "pgbouncer-session": (disk) => behindPgBouncer(disk, "session"),
  "pgbouncer-transaction": (disk) => behindPgBouncer(disk, "transaction"),
  standby: withStandby,
};
