// Postgres as users run it: with TLS, behind PgBouncer, with a standby, and with a role that is no superuser.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { kinds } from "../../libs/api/kinds.js";
import { sleep } from "../../libs/base/waiting.js";
import { writeBackup } from "../../libs/store/backup.js";
import { Store } from "../../libs/store/store.js";
import { create } from "../../libs/store/writes.js";
import { eventually } from "../support/eventually.js";
import { simulatedExample } from "../support/example-manifest.js";
import { freshKeyring } from "../support/keyring.js";
import { Oakum } from "../support/oakum.js";
import { scratch } from "../support/scratch.js";
import { query, startPgBouncer, TcpPostgres } from "../support/tcp-postgres.js";

let server;
let databases = 0;

async function newDatabase() {
  const name = `test_${++databases}`;
  await query(server.url, `create database ${name}`);
  return name;
}

const urlOf = (database, ports = [server.port], role = "oakum") =>
  `postgres://${role}@${ports.map((port) => `127.0.0.1:${port}`).join()}/${database}`;

async function withStore(url, work) {
  const store = await Store.open(url);
  return work(store).finally(() => store.close());
}

const addProject = (store, name) => store.commit({ writes: [create(kinds.project, { metadata: { name } })] });

before(async () => {
  server = await TcpPostgres.create();
});
after(() => server.stop());

test("TLS is used when the server offers it, unless the URL says otherwise", async () => {
  const url = urlOf(await newDatabase());
  const usesTls = (options = "") =>
    withStore(
      url + options,
      async ({ sql }) => (await sql`select ssl from pg_stat_ssl where pid = pg_backend_pid()`)[0].ssl,
    );
  assert.equal(await usesTls(), false);
  await assert.rejects(usesTls("?sslmode=require"), /does not support SSL/);
  await server.offerTls();
  assert.equal(await usesTls(), true);
  assert.equal(await usesTls("?sslmode=disable"), false);
  await assert.rejects(usesTls("?sslmode=verify-full"), /self.signed/);
});

for (const mode of ["session", "transaction"]) {
  test(`oakum builds a cluster and takes a backup through PgBouncer in ${mode} mode`, async (t) => {
    const bouncer = await startPgBouncer(server.port, mode);
    const oakum = new Oakum();
    t.after(async () => {
      await oakum.server?.stop();
      await bouncer.stop();
    });
    await oakum.up(["--database-url", urlOf(await newDatabase(), [bouncer.port])]);
    await oakum.converge(simulatedExample);
    await oakum.ok(["backup", join(scratch(), "oakum.backup")]);
    assert.doesNotMatch(oakum.server.output, /prepared statement/);
    assert.doesNotMatch(bouncer.log, /WARNING/);
  });
}

test("a URL with several hosts leads to the primary, also after a standby's promotion", async (t) => {
  const primary = await TcpPostgres.create();
  const standby = await primary.addStandby();
  t.after(() => Promise.all([primary.stop(), standby.stop()]));
  await primary.replicateSynchronously();
  const url = urlOf("postgres", [standby.port, primary.port]);
  await withStore(`${url}?target_session_attrs=read-write`, (store) => addProject(store, "first"));
  await withStore(url, async (store) => {
    await addProject(store, "second");
    await primary.stop("SIGQUIT");
    await assert.rejects(Store.open(urlOf("postgres", [primary.port, standby.port])), /none of its hosts is a primary/);
    await standby.promote();
    await eventually(() => addProject(store, "third"));
    const names = (await store.all(kinds.project, "")).map(({ metadata }) => metadata.name);
    assert.deepEqual(names, ["first", "second", "third"]);
  });
});

test("a role that owns only its schema can run oakum and restore it", async (t) => {
  await query(server.url, "create role tenant login");
  const first = await newDatabase();
  const second = await newDatabase();
  const asTenant = (database) => urlOf(database, [server.port], "tenant");
  await assert.rejects(Store.open(asTenant(first)), /run: create schema oakum authorization tenant$/);
  for (const database of [first, second]) await query(urlOf(database), "create schema oakum authorization tenant");

  const oakum = new Oakum();
  const file = join(scratch(), "oakum.backup");
  t.after(() => oakum.server?.stop());
  await oakum.up(["--database-url", asTenant(first)]);
  await oakum.ok(["backup", file]);
  await oakum.server.stop();
  // Opening the store leaves empty tables, as a start by mistake would. A restore must accept those.
  await withStore(asTenant(second), async () => {});
  await oakum.ok(["restore", file, "--data-dir", oakum.dataDir, "--database-url", asTenant(second)]);
  await withStore(asTenant(second), async (store) => assert.equal((await store.all(kinds.project, "")).length, 1));
});

test("a backup outlasts a reader that stalls for longer than the limit on idle transactions", async () => {
  // The limit is made short, so that the test need not stall for long.
  const url = `${urlOf(await newDatabase())}?idle_in_transaction_session_timeout=500`;
  await withStore(url, async (store) => {
    await addProject(store, "kept");
    const { revision } = await writeBackup(store.bulkSql, freshKeyring(), () => sleep(700));
    assert.equal(revision, 1);
  });
});
