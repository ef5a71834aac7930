import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import { eventually } from "../../test/support/eventually.js";
import { startPostgres } from "../../test/support/postgres.js";
import { kinds } from "../api/kinds.js";
import { backoffMs, stopper, untilAborted } from "../base/waiting.js";
import { acquireLease } from "../store/leases.js";
import { Store } from "../store/store.js";
import { create, requestDeletion, update } from "../store/writes.js";
import { Background } from "./background.js";
import { Cache } from "./cache.js";
import { Controller } from "./controller.js";
import { lead } from "./leadership.js";
import { KeyedQueue } from "./queue.js";

const log = pino({ level: "silent" });
const server = await startPostgres();
after(() => server.stop());

/** Calls `run` with a signal. Returns a function that aborts the signal and waits for `run`, as the test's end does. */
function started(t, run) {
  const stopping = stopper();
  const running = run(stopping.signal);
  const stop = () => {
    stopping.abort();
    return running;
  };
  t.after(stop);
  return stop;
}

function startController(t, options) {
  const controller = new Controller({ name: "test", log, backoff: { firstMs: 1, maxMs: 5 }, ...options });
  return Object.assign(controller, { stop: started(t, (signal) => controller.run(signal)) });
}

test("the queue holds a key once, and hands it out again only after it is done", async () => {
  const queue = new KeyedQueue();
  for (const key of "aab") queue.add(key);
  assert.equal(await queue.take(), "a");
  for (const key of "aac") queue.add(key);
  assert.deepEqual([await queue.take(), await queue.take()], ["b", "c"]);
  const next = queue.take();
  assert.equal(await Promise.race([next, sleep(20, "waiting")]), "waiting");
  queue.done("a");
  assert.equal(await next, "a");
  queue.close();
  assert.equal(await queue.take(), undefined);
});

test("back-off doubles up to its bound", () => {
  for (const [failures, maxMs] of [
    [1, 100],
    [2, 200],
    [4, 800],
    [5, 1000],
    [5000, 1000],
  ]) {
    const delay = backoffMs({ firstMs: 100, maxMs: 1000 }, failures);
    assert.ok(delay >= maxMs * 0.75 && delay <= maxMs, `${failures}: ${delay}`);
  }
});

test("a failing key is retried until it succeeds, comes back when it asks to, and then rests", async (t) => {
  let passes = 0;
  let markerPasses = 0;
  const reconcile = async (key) => {
    if (key === "marker") return ++markerPasses === 1 ? { afterMs: 20 } : undefined;
    passes++;
    if (passes < 4) throw new Error("not yet");
    return passes === 4 ? { afterMs: 5 } : undefined;
  };
  const controller = startController(t, { reconcile });
  controller.wake("a");
  await eventually(() => assert.equal(passes, 5));
  // Another key's timer is set later, and for longer than any of the first key's, so those have all fired before it.
  controller.wake("marker");
  await eventually(() => assert.equal(markerPasses, 2));
  assert.equal(passes, 5);
});

test("a stuck key meets its deadline and holds up no other", async (t) => {
  const order = [];
  const reconcile = async (key, signal) => {
    if (key === "stuck") await untilAborted(signal);
    order.push(signal.aborted ? signal.reason.message : key);
  };
  const controller = startController(t, { reconcile, workers: 2, deadlineMs: 200 });
  for (const key of ["stuck", "a", "b"]) controller.wake(key);
  await eventually(() => assert.deepEqual(order, ["a", "b", "no result within 0.2 s"]));
});

test("stopping waits for the pass in flight and starts no other", async (t) => {
  const steps = [];
  const reconcile = async (key, signal) => {
    steps.push(key);
    await untilAborted(signal).then(() => sleep(20));
    steps.push("tidied");
  };
  const controller = startController(t, { reconcile, workers: 1 });
  for (const key of "ab") controller.wake(key);
  await eventually(() => assert.deepEqual(steps, ["a"]));
  await controller.stop();
  assert.deepEqual(steps, ["a", "tidied"]);
});

test("background work runs once for a key, within its width, and backs off after a failure", async () => {
  const woken = [];
  const release = [];
  const background = new Background({
    name: "test",
    width: 1,
    deadlineMs: 9_000,
    signal: stopper().signal,
    wake: (key) => woken.push(key),
  });
  const work = () => new Promise((resolve, reject) => release.push({ resolve, reject }));
  for (const key of "aab") assert.equal(background.advance(key, work).state, "running");
  await sleep(10);
  assert.equal(release.length, 1);
  release[0].resolve(7);
  await eventually(() => release[1].reject(new Error("no room")));
  await background.drained();
  assert.deepEqual(woken, ["a", "b"]);
  assert.deepEqual(background.advance("a", work), { state: "done", value: 7 });
  assert.deepEqual(
    { ...background.advance("b", work), retryInMs: 0 },
    { state: "failed", lastError: "no room", cause: new Error("no room"), retryInMs: 0 },
  );
});

const provider = (name, zone) => create(kinds.provider, { metadata: { name, project: "p" }, spec: { zones: [zone] } });

test("the cache and its indexes follow the store through lost connections and compaction", async (t) => {
  const store = await Store.open(await server.newDatabase());
  const cache = new Cache(store, [kinds.provider]);
  const inZone = cache.index(kinds.provider, ({ spec }) => spec.zones);
  const removed = [];
  cache.onChange(kinds.provider, ({ metadata }, _, isRemoved) => {
    if (isRemoved) removed.push(metadata.name);
  });
  const names = (zone) =>
    inZone(zone)
      .map(({ metadata }) => metadata.name)
      .sort();
  await store.commit({ writes: [provider("x", "a"), provider("y", "a")] });
  started(t, (signal) => cache.run(log, signal));
  t.after(() => store.close());
  await eventually(() => assert.deepEqual(names("a"), ["x", "y"]));

  server.dropConnections();
  const moved = update(kinds.provider, cache.get(kinds.provider, "p/x"), { spec: { zones: ["b"] } });
  await eventually(() => store.commit({ writes: [moved] }));
  await eventually(() => assert.deepEqual([names("a"), names("b")], [["y"], ["x"]]));

  // With the mark already past it, the cache can learn of this deletion only by loading afresh.
  await store.sql`update oakum.head set compacted = revision + 1`;
  await store.commit({ writes: [requestDeletion(kinds.provider, cache.get(kinds.provider, "p/y"))] });
  await eventually(() => assert.deepEqual([names("a"), removed], [[], ["y"]]));
});

test("one candidate leads at a time, reads its own writes, and hands over when it stops", async (t) => {
  const store = await Store.open(await server.newDatabase());
  const terms = [];
  const candidate = (holder) => (signal) => {
    const prepare = (term) => async () => {
      await term.commit({ writes: [provider(holder, "a")] });
      terms.push(
        term.cache
          .all(kinds.provider)
          .map(({ metadata }) => metadata.name)
          .join(),
      );
      await untilAborted(term.signal);
    };
    return lead({ store, log, holder, prepare, service: "test", kinds: [kinds.provider], ttlMs: 6_000 }, signal);
  };
  const stopFirst = started(t, candidate("ann"));
  await eventually(() => assert.deepEqual(terms, ["ann"]));
  assert.equal(await acquireLease(store.sql, "test", "bob", 6_000), undefined);
  started(t, candidate("bob"));
  t.after(() => store.close());
  assert.deepEqual(terms, ["ann"]);
  await stopFirst();
  await eventually(() => assert.deepEqual(terms, ["ann", "ann,bob"]));
});
