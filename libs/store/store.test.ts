// The store's contract, on a real Postgres.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { eventually } from "../../test/support/eventually.js";
import { startPostgres } from "../../test/support/postgres.js";
import { kinds, referenceTo } from "../api/kinds.js";
import { parseSelector } from "../api/labels.js";
import { describeMessage } from "../api/schema.js";
import { CompactedError } from "./change-log.js";
import { groupCommitter } from "./commit.js";
import { forgetEvents, listEvents } from "./events.js";
import { History } from "./history.js";
import { acquireLease, releaseLease, renewLease } from "./leases.js";
import { migrate, migrations } from "./migrate.js";
import { encodeWrite } from "./rows.js";
import { retryConflicts, Store } from "./store.js";
import {
  ConflictError,
  create,
  LeaseLostError,
  liftFinalizer,
  relyOn,
  requestDeletion,
  requireUnused,
  update,
  updateStatus,
} from "./writes.js";

const server = await startPostgres();
after(() => server.stop());

const kind = kinds.machineSet;
const draft = (name, metadata = {}, replicas = 1) =>
  create(kind, { metadata: { name, project: "p", ...metadata }, spec: { replicas } });
const resized = (seen, replicas) => update(kind, seen, { spec: { ...seen.spec, replicas } });

async function open(t, url) {
  const store = await Store.open(url ?? (await server.newDatabase()));
  t.after(() => store.close());
  const get = (name) => store.get(kind, "p", name);
  const commit = (...writes) => store.commit({ writes });
  const add = (...args) => commit(draft(...args)).then(() => get(args[0]));
  return { store, get, commit, add };
}

/** Collects the batches of a watch in the background. */
function recordWatch(t, store, from) {
  const stop = new AbortController();
  const seen = [];
  const watching = (async () => {
    for await (const batch of store.changes.watch({ kinds: [kind], after: from, signal: stop.signal }))
      seen.push(batch);
  })();
  watching.catch(() => {});
  t.after(() => stop.abort());
  const reached = (revision) => eventually(() => assert.ok(seen.at(-1)?.revision >= revision));
  const names = () =>
    seen.flatMap(({ changes }) => changes.map((c) => `${c.removed ? "-" : ""}${c.resource.metadata.name}`));
  return { seen, watching, reached, names };
}

/**
 * Commits a write as the store does, but inside a transaction that stays open. Resolves to a function that ends the
 * transaction: with a commit if it is given true, and otherwise with a rollback.
 */
async function slowCommit(store, write) {
  let decide;
  const decision = new Promise((resolve) => (decide = resolve));
  let ended;
  await new Promise((resolve, reject) => {
    ended = store.sql
      .begin(async (sql) => {
        // The committer gets a History of its own, because a rollback takes away a revision that it has seen.
        const commit = groupCommitter(sql, await History.open(sql));
        await commit({ writes: [write] });
        resolve();
        if (!(await decision)) throw new Error("rolled back");
      })
      .catch((error) => {
        if (error.message !== "rolled back") throw error;
      });
    ended.catch(reject);
  });
  return (keep) => {
    decide(keep);
    return ended;
  };
}

/** Resolves once some statement is waiting for a lock. */
function untilBlocked(store) {
  return eventually(async () => {
    const waiting = await store.sql`
      select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`;
    assert.equal(waiting.length, 1);
  });
}

test("a name can be created once, and reads back whole", async (t) => {
  const { add, commit } = await open(t);
  const stored = await add("a", { annotations: { note: "'; drop table x; -- \0 é" } }, 7);
  assert.deepEqual([stored.metadata.revision, stored.metadata.generation, stored.spec.replicas], [1, 1, 7]);
  assert.equal(stored.metadata.annotations.note, "'; drop table x; -- \0 é");
  await assert.rejects(commit(draft("a")), ConflictError);
});

test("a write needs the revision and the uid that were read", async (t) => {
  const { add, commit, get } = await open(t);
  const first = await add("a");
  await commit(resized(first, 2));
  await assert.rejects(commit(resized(first, 3)), ConflictError);
  await assert.rejects(commit(requestDeletion(kind, first)), ConflictError);

  await commit(requestDeletion(kind, await get("a")));
  const second = await add("a");
  const impostor = { ...first, metadata: { ...first.metadata, revision: second.metadata.revision } };
  await assert.rejects(commit(resized(impostor, 9)), ConflictError);
  assert.equal((await get("a")).spec.replicas, 1);
});

test("only a change makes a revision, and only one of the spec a generation", async (t) => {
  const { add, commit, get } = await open(t);
  const stored = await add("a", { labels: { x: "1", y: "2" } });
  assert.equal(await commit(update(kind, stored, { metadata: { ...stored.metadata, labels: { y: "2", x: "1" } } })), 1);
  assert.equal(await commit(updateStatus(kind, stored, { replicas: 4 })), 2);
  assert.equal((await get("a")).metadata.generation, 1);
  await commit(resized(await get("a"), 4));
  assert.equal((await get("a")).metadata.generation, 2);
});

test("a transaction stores all of its writes and events, or none", async (t) => {
  const { store, add, get } = await open(t);
  const taken = await add("taken");
  const events = [{ subject: referenceTo(kind, taken), reason: "Seen", message: "nul \0 and half \ud83d" }];
  const listed = () => listEvents(store.sql, { project: "p", kind: "", name: "", afterId: 0, limit: 9 });
  await assert.rejects(store.commit({ writes: [draft("new"), draft("taken")], events }), ConflictError);
  assert.equal(await get("new"), undefined);
  assert.deepEqual(await listed(), []);

  assert.equal(await store.commit({ writes: [draft("x"), draft("y")], events, actor: "ann" }), 2);
  assert.deepEqual([(await get("x")).metadata.revision, (await get("y")).metadata.revision], [2, 2]);
  assert.deepEqual(
    (await listed()).map(({ actor, message }) => [actor, message]),
    [["ann", "nul \uFFFD and half \uFFFD"]],
  );
  await forgetEvents(store.sql, 60_000);
  assert.equal((await listed()).length, 1);
  await forgetEvents(store.sql, 0);
  assert.deepEqual(await listed(), []);
});

test("transactions that share a commit each get a revision of their own, or fail alone", async (t) => {
  const { store, add, get, commit } = await open(t);
  const taken = await add("taken");
  const watch = recordWatch(t, store, 1);
  const outcomes = await Promise.allSettled([
    commit(draft("first")),
    commit(draft("half"), draft("taken")),
    commit(resized(taken, 2)),
    commit(resized(taken, 3)),
    commit(draft("unstorable", { labels: { a: "\0" } })),
    store.commit({ writes: [draft("unled")], lease: { name: "none", term: 1 } }),
    commit(draft("two-lines", { labels: { a: "b\nc" } })),
  ]);
  assert.deepEqual(
    outcomes.map(({ value, reason }) => value ?? reason.code ?? reason.constructor),
    [2, ConflictError, 3, ConflictError, "22P05", LeaseLostError, 4],
  );
  await watch.reached(4);
  assert.deepEqual(watch.names(), ["first", "taken", "two-lines"]);
  const read = await Promise.all(["first", "half", "\0", "taken", "first"].map(get));
  assert.deepEqual(
    read.map((found) => found?.spec.replicas),
    [1, undefined, undefined, 2, 1],
  );
});

test("what was relied on may change its status, but not its spec", async (t) => {
  const { add, commit, get } = await open(t);
  const base = await add("base");
  await commit(updateStatus(kind, base, { replicas: 1 }));
  await commit(draft("a"), relyOn(kind, base));
  await commit(resized(await get("base"), 5));
  await assert.rejects(commit(draft("b"), relyOn(kind, base)), ConflictError);
});

test("what is in use cannot be removed, also if its user came after the look", async (t) => {
  const { store, commit } = await open(t);
  await commit(create(kinds.provider, { metadata: { name: "lab", project: "p" } }));
  const provider = await store.get(kinds.provider, "p", "lab");
  assert.deepEqual(await store.users(kinds.provider, provider), []);
  await commit(create(kinds.machine, { metadata: { name: "m", project: "p" }, spec: { provider: "lab" } }));
  await assert.rejects(
    commit(requireUnused(kinds.provider, provider), requestDeletion(kinds.provider, provider)),
    ConflictError,
  );
  assert.deepEqual(await store.users(kinds.provider, provider), [{ kind: "Machine", name: "m" }]);
});

test("finalizers hold a deleted resource, which takes no new dependents", async (t) => {
  const { add, commit, get } = await open(t);
  await commit(requestDeletion(kind, await add("a", { finalizers: ["one", "two"] })));
  await assert.rejects(commit(draft("late", { owner: referenceTo(kind, await get("a")) })), ConflictError);
  await commit(liftFinalizer(kind, await get("a"), "one"));
  assert.ok((await get("a")).metadata.deletingSince);
  await commit(liftFinalizer(kind, await get("a"), "two"));
  assert.equal(await get("a"), undefined);
});

test("an owner takes its dependents along in one revision, but never one with a finalizer", async (t) => {
  const { store, add, commit, get } = await open(t);
  const top = await add("top");
  const middle = await add("middle", { owner: referenceTo(kind, top) });
  const leaf = await add("leaf", { owner: referenceTo(kind, middle), finalizers: ["keep"] });
  assert.deepEqual(
    (await store.dependents(top.metadata.uid)).map(({ resource }) => resource.metadata.name),
    ["middle", "leaf"],
  );
  await assert.rejects(commit(requestDeletion(kind, top)), /cannot be removed before MachineSet leaf/);
  assert.ok(await get("middle"));

  const watch = recordWatch(t, store, await commit(liftFinalizer(kind, leaf, "keep")));
  await watch.reached(await commit(requestDeletion(kind, top)));
  assert.deepEqual([watch.seen.length, watch.names()], [1, ["-leaf", "-middle", "-top"]]);
});

test("lists are paged in name order, by project and by label", async (t) => {
  const { store, commit } = await open(t);
  const labels = { a: { tier: "web" }, b: { tier: "db" }, c: {}, d: { tier: "web", old: "" } };
  await commit(
    ...Object.keys(labels)
      .reverse()
      .map((name) => draft(name, { labels: labels[name] })),
    draft("z", { project: "other" }),
  );
  const page = async (query) => {
    const { items, more } = await store.page(kind, { project: "p", limit: 9, ...query });
    return items.map(({ metadata }) => metadata.name).join("") + (more ? "+" : "");
  };
  assert.deepEqual(
    [await page({ limit: 2 }), await page({ limit: 2, after: "b" }), await page({ after: "d" })],
    ["ab+", "cd", ""],
  );
  for (const [text, want] of Object.entries({
    "tier=web": "ad",
    "tier!=web": "bc",
    tier: "abd",
    "!tier": "c",
    "tier==web, !old": "a",
    "old=": "d",
  })) {
    assert.equal(await page({ selector: parseSelector(text) }), want, text);
  }
});

test("a page of large resources ends early", async (t) => {
  const { store, commit } = await open(t);
  await commit(...[..."abcde"].map((name) => draft(name, { annotations: { big: "x".repeat(900_000) } })));
  const { items, more } = await store.page(kind, { project: "p", limit: 500 });
  assert.deepEqual([items.length, more], [3, true]);
});

for (const keep of [true, false]) {
  test(`a slow transaction that ${keep ? "commits is not overtaken" : "rolls back leaves no gap"}`, async (t) => {
    const { store, commit } = await open(t);
    const watch = recordWatch(t, store, 0);
    const finish = await slowCommit(store, draft("slow"));
    const quick = commit(draft("quick"));
    await untilBlocked(store);
    assert.deepEqual(watch.names(), []);
    await finish(keep);
    await watch.reached(await quick);
    assert.deepEqual(watch.names(), keep ? ["slow", "quick"] : ["quick"]);
    assert.deepEqual(
      watch.seen.map(({ revision }) => revision),
      keep ? [1, 2] : [1],
    );
  });
}

test("under racing writers, slow commits and rollbacks, no update is lost and watches are whole and resumable", async (t) => {
  const url = await server.newDatabase();
  const [one, two] = await Promise.all([open(t, url), open(t, url)]);
  await one.commit(draft("left", {}, 0), draft("right", {}, 0));
  const watch = recordWatch(t, two.store, 1);
  const increment = async ({ get, commit }) => {
    for (let round = 0; round < 60; round++) {
      await retryConflicts(async () =>
        commit(...[await get("left"), await get("right")].map((seen) => resized(seen, seen.spec.replicas + 1))),
      );
    }
  };
  const disturb = async () => {
    for (let round = 0; round < 20; round++) {
      const finish = await slowCommit(
        one.store,
        create(kinds.provider, { metadata: { name: `p${round}`, project: "p" } }),
      );
      await sleep(10);
      await finish(round % 2 === 0);
    }
  };
  await Promise.all([one, two, one, two].map(increment).concat(disturb()));

  const last = 1 + 240 + 10;
  assert.equal((await one.store.snapshot([])).revision, last);
  const pairs = ({ seen }) =>
    seen.filter(({ changes }) => changes.length > 0).map(({ changes }) => changes.map((c) => c.resource.spec.replicas));
  await watch.reached(last);
  assert.deepEqual(
    pairs(watch),
    Array.from({ length: 240 }, (_, index) => [index + 1, index + 1]),
  );
  const resumed = recordWatch(t, one.store, watch.seen.filter(({ changes }) => changes.length > 0)[9].revision);
  await resumed.reached(last);
  assert.deepEqual(pairs(resumed), pairs(watch).slice(10));
});

test("a watch needs no notification", async (t) => {
  const url = await server.newDatabase();
  const writer = await open(t, url);
  const reader = await open(t, url);
  reader.store.changes.announce = () => {};
  const watch = recordWatch(t, reader.store, 0);
  await watch.reached(await writer.commit(draft("a")));
  // The watch is now known to be at the head, so only its polling can find the next commit.
  await watch.reached(await writer.commit(draft("b")));
  assert.deepEqual(watch.names(), ["a", "b"]);
});

test("compaction keeps resources, and refuses resume points that it has passed", async (t) => {
  const { store, add, get } = await open(t);
  for (const name of "ab") await add(name);
  await store.changes.compact(60_000);
  await recordWatch(t, store, 0).reached(2);
  await store.changes.compact(0);
  await add("c");
  assert.ok(await get("a"));
  await assert.rejects(recordWatch(t, store, 1).watching, CompactedError);
  await assert.rejects(recordWatch(t, store, 99).watching, CompactedError);
  const current = recordWatch(t, store, 2);
  await current.reached(3);
  assert.deepEqual(current.names(), ["c"]);
});

test("a lease has one holder, and a write under a lost one is refused", async (t) => {
  const { store } = await open(t);
  const { sql } = store;
  const write = (name, lease) => store.commit({ writes: [draft(name)], lease });
  const first = await acquireLease(sql, "work", "ann", 60_000);
  assert.equal(await acquireLease(sql, "work", "bob", 60_000), undefined);
  await write("a", first);

  await sql`update oakum.leases set expires_at = now() - interval '1 second'`;
  await assert.rejects(write("b", first), LeaseLostError);
  const second = await acquireLease(sql, "work", "bob", 60_000);
  assert.equal(await renewLease(sql, first, 60_000), false);
  await assert.rejects(write("b", first), LeaseLostError);

  const restarted = await acquireLease(sql, "work", "bob", 60_000);
  await assert.rejects(write("b", second), LeaseLostError);
  await write("b", restarted);
  await releaseLease(sql, restarted);
  assert.ok(await acquireLease(sql, "work", "ann", 60_000));
});

test("a migration keeps data and applies wholly or not at all, and an older release runs on unless it is shut out", async (t) => {
  const url = await server.newDatabase();
  const { store, add, get } = await open(t, url);
  await add("a");
  await assert.rejects(
    migrate(store.sql, [...migrations, "create table oakum.later (); select 1 / 0"]),
    /division by zero/,
  );
  await open(t, url);
  await migrate(store.sql, [...migrations, "create table oakum.later ()"]);
  assert.ok(await get("a"));
  await (await open(t, url)).add("b");
  await store.sql`insert into oakum.settings values ('oldest-schema', ${String(migrations.length + 1)}::text::jsonb)`;
  await assert.rejects(Store.open(url), /needs a newer release.*upgrade oakum/);
});

test("migrations run once, however many processes start", async (t) => {
  const url = await server.newDatabase();
  const [{ store }] = await Promise.all([1, 2, 3, 4].map(() => open(t, url)));
  assert.equal((await store.sql`select from oakum.migrations`).length, migrations.length);
});

test("a writer keeps the fields that it does not know, at any depth", async (t) => {
  const { store, commit } = await open(t);
  const type = describeMessage(kinds.cluster.typeName);
  const kind = kinds.cluster;
  const groups = (...names) => ({ deployments: names.map((name) => ({ name })) });
  const spec = { version: "1", workers: groups("a", "b"), ingresses: [{ name: "gone" }] };
  await commit(create(kind, { metadata: { name: "c", project: "p" }, spec }));
  const stored = async () => fromBinary(type, (await store.sql`select body from oakum.resources`)[0].body);
  const holdersIn = (cluster) => [
    cluster,
    cluster.spec,
    cluster.spec.workers.deployments.find(({ name }) => name === "b"),
  ];
  const mark = (at) => [{ no: 900 + at, wireType: 0, data: Uint8Array.of(at) }];

  // This is how a newer release would write it.
  const newer = await stored();
  for (const [at, holder] of [...holdersIn(newer), newer.spec.ingresses[0]].entries()) holder.$unknown = mark(at);
  const write = encodeWrite(update(kind, await store.get(kind, "p", "c"), { status: { version: "x" } }));
  const request = {
    writes: [{ ...write, op: "update", body: Buffer.from(toBinary(type, newer)).toString("base64") }],
    events: [],
    compared: true,
  };
  const [outcome] = await store.sql`select code from oakum.commit_all(${JSON.stringify(request)}, '{}', 'newer')`;
  assert.equal(outcome.code, null);

  for (const version of ["2", "3"]) {
    await commit(update(kind, await store.get(kind, "p", "c"), { spec: { version, workers: groups("new", "b") } }));
    const cluster = await stored();
    assert.deepEqual(
      [cluster.spec.version, cluster.spec.ingresses, cluster.spec.workers.deployments[0].$unknown?.length ?? 0],
      [version, [], 0],
    );
    assert.deepEqual(
      holdersIn(cluster).map(({ $unknown }) => $unknown.map(({ no, data }) => [no, data[0]])),
      [[[900, 0]], [[901, 1]], [[902, 2]]],
    );
  }
});
