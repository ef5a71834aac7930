import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "../../test/support/eventually.js";
import { query, TcpPostgres } from "../../test/support/tcp-postgres.js";
import { kinds } from "../api/kinds.js";
import { hasHistory } from "./history.js";
import { Store } from "./store.js";
import { create } from "./writes.js";

const addProject = (store, name) => store.commit({ writes: [create(kinds.project, { metadata: { name } })] });

test("a failover that loses commits is noticed, even after another process has written past their revisions", async (t) => {
  const primary = await TcpPostgres.create();
  const standby = await primary.addStandby();
  const url = `postgres://oakum@127.0.0.1:${primary.port},127.0.0.1:${standby.port}/postgres`;
  const stores = [await Store.open(url)];
  t.after(async () => {
    await Promise.all(stores.map((store) => store.close()));
    await Promise.all([primary.stop(), standby.stop()]);
  });
  const [store] = stores;
  await addProject(store, "kept");
  const seenBeforeFailover = store.history.seen;
  await eventually(async () => assert.equal((await query(standby.url, "select from oakum.resources")).length, 1));

  // The standby misses one commit, and is then promoted.
  await standby.stop();
  const lostRevision = await addProject(store, "lost");
  await primary.stop("SIGQUIT");
  await standby.start();
  await standby.promote();
  const other = await Store.open(url);
  stores.push(other);
  await addProject(other, "second");
  assert.ok((await addProject(other, "third")) > lostRevision);

  const attempts = [
    () => store.get(kinds.project, "", "kept"),
    () => store.all(kinds.project, ""),
    () => store.page(kinds.project, { project: "", limit: 10 }),
    () => store.snapshot([kinds.project]),
    () => store.changes.watch({ kinds: [kinds.project], after: lostRevision, signal: t.signal }).next(),
    () => addProject(store, "refused"),
  ];
  for (const attempt of attempts) await eventually(() => assert.rejects(attempt, { code: "OK005" }));
  assert.equal(store.history.lost.aborted, true);
  assert.equal(await other.get(kinds.project, "", "refused"), undefined);
  assert.equal(await hasHistory(other.sql, seenBeforeFailover), true);
});
