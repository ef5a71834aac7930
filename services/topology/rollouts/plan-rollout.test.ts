import assert from "node:assert/strict";
import { test } from "node:test";
import { conditionFalse, conditionTrue, withConditions } from "../../../libs/api/conditions.js";
import { RolloutAction, RolloutClusterState, Weekday } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { toDuration } from "../../../libs/api/units.js";
import { withRolloutValues } from "../../../libs/model/rules/rollout-values.js";
import { update } from "../../../libs/store/writes.js";
import { eventsOf } from "./events.js";
import { planRollout } from "./plan-rollout.js";
import { planSteering } from "./plan-steering.js";
import { reportRollout } from "./report.js";
import { statusAfterEdit } from "./take-edit.js";

const MINUTE = 60_000;
const HOUR = 3_600_000;
const { PAUSE, RESUME, ABORT, UNDO } = RolloutAction;
const STATES = Object.fromEntries(
  Object.entries(RolloutClusterState).map(([name, state]) => [state, name.toLowerCase()]),
);

/** Ready clusters on revision 1, named by letters, and the rollout `r` to revision 2. */
class Bench {
  nowMs = Date.UTC(2030, 0);
  watchedSinceMs = 0;
  clusters = new Map();
  rollouts = new Map();
  machines = [];
  events = [];

  constructor(names, spec = {}) {
    for (const name of names) this.add(name);
    this.declare("r", spec);
  }

  add(name, spec = {}) {
    const metadata = { name, project: "default", uid: `uid-${name}`, generation: 1, labels: { fleet: "x" } };
    this.clusters.set(name, kinds.cluster.complete({ metadata, spec: { class: "k", classRevision: "1", ...spec } }));
    this.report(name);
  }

  declare(name, change) {
    const before = this.rollouts.get(name);
    const usual = {
      selector: { matchLabels: { fleet: "x" } },
      class: "k",
      classRevision: "2",
      width: ["1"],
      deadline: toDuration(HOUR),
    };
    const spec = { ...(before?.spec ?? usual), ...change };
    const metadata = { name, project: "default", uid: name, generation: 1, createdAt: new Date(this.rollouts.size) };
    this.rollouts.set(
      name,
      before ? update(kinds.rollout, before, { spec }).resource : kinds.rollout.complete({ metadata, spec }),
    );
  }

  edit(name, change) {
    const cluster = this.clusters.get(name);
    this.clusters.set(name, update(kinds.cluster, cluster, { spec: { ...cluster.spec, ...change } }).resource);
  }

  /** As the cluster's controller would. With no reason, it is Ready. */
  report(name, reason) {
    const { status, metadata } = this.clusters.get(name);
    const Ready = reason ? conditionFalse(reason, `trouble with ${name}`) : conditionTrue("MachinesReady");
    status.conditions = withConditions(status.conditions, { Ready }, new Date(this.nowMs));
    status.observedGeneration = metadata.generation;
  }

  /** One pass. Returns the names of the clusters that it edits. */
  step(name = "r", refusals = undefined) {
    const rollout = this.rollouts.get(name);
    const { clusters, nowMs, watchedSinceMs } = this;
    const fleet = {
      clusters,
      nowMs,
      watchedSinceMs,
      rollouts: [...this.rollouts.values()],
      machinesOf: () => this.machines,
    };
    this.plan = planRollout(rollout, fleet, refusals);
    this.events.push(...eventsOf(rollout, this.plan).map(({ reason }) => reason));
    for (const { cluster, values } of this.plan.moves)
      this.edit(cluster.metadata.name, withRolloutValues(cluster.spec, values, name));
    this.rollouts.set(name, { ...rollout, status: reportRollout(rollout, this.plan, nowMs) });
    return this.plan.moves.map(({ record }) => record.name).join("");
  }

  /** Runs waves in which every cluster does well, for as long as one starts at once. */
  run(name = "r") {
    const waves = [];
    for (let wave = this.step(name); wave !== ""; wave = this.step(name)) {
      waves.push(wave);
      for (const cluster of wave) this.report(cluster);
    }
    return waves.join(" ");
  }

  steer(action, name = "r") {
    const rollout = this.rollouts.get(name);
    const steering = planSteering(statusAfterEdit(rollout), action, this.nowMs);
    if (steering.status) this.rollouts.set(name, { ...rollout, status: { ...steering.status, steeredBy: "ann" } });
    return steering.why ?? steering.kind;
  }

  says(name = "r") {
    const [{ reason, message }] = this.rollouts.get(name).status.conditions;
    return `${reason}: ${message}`;
  }

  states = () =>
    this.plan.status.clusters
      .map(({ name, state }) => `${name}:${STATES[state]}`)
      .sort()
      .join(" ");
  revisions = () => [...this.clusters.values()].map(({ spec }) => spec.classRevision).join("");
}

for (const [width, waves] of [
  [["1"], "a b c d e f g"],
  [["3"], "abc def g"],
  [["1", "2", "100%"], "a bc defg"],
  [["1", "30%"], "a bcd efg"],
])
  test(`the width ${width} makes the waves ${waves}`, () => {
    const bench = new Bench("gfedcba", { width });
    assert.equal(bench.run(), waves);
    assert.equal(bench.says(), "Done: 7 clusters moved");
  });

test("a Ready from before the edit does not count, and a pass that sees nothing new changes nothing", () => {
  const bench = new Bench("ab");
  assert.equal(bench.step(), "a");
  const { status } = bench.rollouts.get("r");
  bench.nowMs += MINUTE;
  assert.equal(bench.step(), "");
  assert.deepEqual(bench.rollouts.get("r").status, status);
  bench.report("a");
  assert.equal(bench.run(), "b");
  assert.deepEqual(bench.events, ["WaveStarted", "Moved", "WaveDone", "WaveStarted", "Moved", "WaveDone", "Done"]);
});

test("the soak runs from the last cluster's Ready, also in the last wave", () => {
  const bench = new Bench("ab", { width: ["2"], soak: toDuration(10 * MINUTE) });
  bench.step();
  for (const name of "ab") {
    bench.nowMs += 5 * MINUTE;
    bench.report(name);
    bench.step();
  }
  assert.equal(bench.says(), "Soaking: wave 1 of 1 must stay Ready until 2030-01-01T00:20:00Z");
  bench.nowMs = bench.plan.wakeAtMs;
  bench.step();
  assert.match(bench.says(), /^Done/);
});

for (const [name, happen, want] of [
  [
    "going bad",
    (bench) => bench.report("a", "MachinesNotReady"),
    /^Failed: a stopped wave 1: it did not stay Ready: trouble with a/,
  ],
  [
    "going bad between two passes",
    (bench) => [bench.report("a", "MachinesNotReady"), bench.report("a")],
    /^Failed: .*Ready again/,
  ],
  ["being scaled", (bench) => [bench.edit("a", { upgradeConcurrency: 2 }), bench.report("a", "ScalingUp")], /^Moving/],
  ["being held", (bench) => bench.report("a", "Held"), /^ClustersHeld/],
])
  test(`during the soak, ${name} makes ${want.source}`, () => {
    const bench = new Bench("ab", { soak: toDuration(HOUR) });
    bench.run();
    bench.nowMs += MINUTE;
    happen(bench);
    assert.equal(bench.step(), "");
    assert.match(bench.says(), want);
  });

test("a cluster that misses its deadline stops the rollout until it is resumed, even if it recovers", () => {
  const bench = new Bench("ab");
  bench.step();
  bench.report("a", "Replacing");
  bench.nowMs = bench.plan.wakeAtMs - 1;
  bench.step();
  assert.match(bench.says(), /^Moving/);
  bench.nowMs += 1;
  bench.step();
  assert.equal(bench.says(), "Failed: a stopped wave 1: it was not Ready within 1h: trouble with a");
  bench.steer(RESUME);
  bench.step();
  assert.equal(bench.plan.wakeAtMs, bench.nowMs + HOUR);
  bench.nowMs += HOUR;
  bench.step();
  bench.report("a");
  assert.equal(bench.run(), "");
  bench.steer(RESUME);
  assert.equal(bench.run(), "b");
});

test("a deadline or a soak that ran out while oakum was down waits for fresh statuses", () => {
  const bench = new Bench("ab", { soak: toDuration(HOUR) });
  bench.step();
  for (const want of [/^Moving/, /^Soaking/]) {
    bench.watchedSinceMs = bench.nowMs += 5 * HOUR;
    assert.equal(bench.step(), "");
    assert.match(bench.says(), want);
    assert.equal(bench.plan.wakeAtMs, bench.nowMs + MINUTE);
    bench.report("a");
    bench.step();
  }
});

test("only a machine made since the edit fails a cluster at once", () => {
  const bench = new Bench("a");
  bench.step();
  bench.report("a", "Replacing");
  for (const [ageMs, want] of [
    [1, /^Moving/],
    [0, /^Failed: .*its machine m cannot start: no room/],
  ]) {
    const metadata = { name: "m", createdAt: new Date(bench.nowMs - ageMs) };
    bench.machines = [
      kinds.machine.complete({ metadata, status: { failure: { terminal: true, message: "no room" } } }),
    ];
    bench.step();
    assert.match(bench.says(), want);
  }
});

test("a cluster that is paused in its wave uses up no deadline", () => {
  const bench = new Bench("ab");
  bench.step();
  for (const [paused, want] of [
    [true, /^ClustersHeld/],
    [true, /^ClustersHeld/],
    [false, /^Moving/],
  ]) {
    bench.edit("a", { paused });
    bench.nowMs += 5 * HOUR;
    bench.step();
    assert.match(bench.says(), want);
  }
});

test("a refusal of one edit keeps the whole wave from starting", () => {
  const bench = new Bench("ab", { width: ["2"] });
  assert.equal(bench.step("r", new Map([["b", "too far"]])), "");
  assert.equal(bench.says(), "Failed: b stopped wave 1: its edit is refused: too far");
  bench.steer(RESUME);
  assert.equal(bench.run(), "ab");
});

test("paused and unhealthy clusters go last, and are waited for", () => {
  const bench = new Bench("abc");
  bench.edit("a", { paused: true });
  bench.report("b", "MachinesNotReady");
  assert.equal(bench.run(), "");
  assert.equal(bench.says(), "ClustersSettling: b is not Ready yet");
  bench.nowMs = bench.plan.wakeAtMs;
  assert.equal(bench.run(), "c");
  assert.deepEqual(
    bench.rollouts.get("r").status.waits.map(({ message }) => message),
    ["b is not Ready", "a is paused"],
  );
  bench.report("b");
  assert.equal(bench.run(), "b");
  assert.equal(bench.says(), "ClustersHeld: a is paused");
});

test("each field is left alone where it follows latest, is there already, or does not apply", () => {
  const bench = new Bench("", { version: "1.34.3", width: ["9"] });
  bench.add("a", { classRevision: "latest" });
  bench.add("b", { classRevision: "latest", version: "1.33.4" });
  bench.add("c", { classRevision: "2", version: "1.35.0" });
  bench.add("d", { class: "other", version: "1.33.4" });
  bench.add("e", { version: "1.33.4", holdUpgrade: true });
  assert.equal(bench.run(), "b");
  assert.equal(bench.states(), "a:skipped b:done c:skipped e:pending");
  const { classRevision, version } = bench.clusters.get("b").spec;
  assert.deepEqual([classRevision, version, bench.says()], ["latest", "1.34.3", "ClustersHeld: e has holdUpgrade"]);
});

for (const [name, happen] of [
  ["is deleted", (bench) => bench.clusters.delete("a")],
  ["loses its label", (bench) => delete bench.clusters.get("a").metadata.labels.fleet],
  ["is set back by someone", (bench) => bench.edit("a", { classRevision: "1" })],
])
  test(`a cluster that ${name} in its wave is let go`, () => {
    const bench = new Bench("ab");
    bench.step();
    happen(bench);
    assert.equal(bench.run(), "b");
    assert.equal(bench.states(), "a:released b:done");
  });

test("a cluster that comes to match joins a later wave, but not once the rollout is done", () => {
  const bench = new Bench("bc");
  bench.step();
  bench.add("a");
  bench.report("b");
  assert.equal(bench.run(), "a c");
  bench.add("d");
  bench.declare("r", { width: ["2"] });
  assert.equal(bench.run(), "");
  bench.declare("r", { selector: {} });
  assert.equal(bench.run(), "d");
});

test("the older of two rollouts has each cluster first, and an abort frees them", () => {
  const bench = new Bench("ab");
  bench.declare("s", { classRevision: "3" });
  assert.equal(bench.run("s"), "");
  assert.equal(bench.says("s"), "ClustersTaken: a is taken by Rollout r; likewise b");
  assert.deepEqual([bench.step(), bench.run("s")], ["a", ""]);
  bench.report("a");
  assert.deepEqual([bench.step(), bench.run("s")], ["b", "a"]);
  bench.report("b");
  bench.steer(ABORT);
  assert.deepEqual([bench.run("s"), bench.revisions()], ["b", "33"]);
  assert.deepEqual(bench.clusters.get("a").spec.setByRollout, { classRevision: { declared: "1", rollout: "s" } });
});

/** a is done, b has failed and c is pending. */
function failedAtB() {
  const bench = new Bench("abc");
  bench.step();
  bench.report("a");
  bench.step();
  bench.report("b", "Replacing");
  bench.nowMs += HOUR;
  bench.step();
  assert.equal(bench.states(), "a:done b:failed c:pending");
  return bench;
}

test("a corrected target goes to the broken cluster first, and an undo to what was there before either", () => {
  const bench = failedAtB();
  bench.declare("r", { width: ["1", "1"] });
  assert.equal(bench.run(), "");
  bench.declare("r", { classRevision: "3" });
  assert.deepEqual([bench.run(), bench.revisions()], ["b a c", "333"]);
  bench.steer(UNDO);
  assert.deepEqual([bench.run(), bench.revisions()], ["c a b", "111"]);
  assert.deepEqual(bench.clusters.get("b").spec.setByRollout, {});
});

test("an undo goes back wave by wave, outside the window, and spares what was set since", () => {
  const bench = failedAtB();
  bench.declare("r", { window: { start: "12:00", duration: toDuration(HOUR), timeZone: "UTC" } });
  bench.edit("a", { classRevision: "5" });
  bench.steer(UNDO);
  assert.deepEqual([bench.run(), bench.revisions(), bench.says()], ["b", "511", "Undone: 1 cluster put back"]);
});

test("an undo that fails stops too, and can be resumed", () => {
  const bench = failedAtB();
  bench.steer(UNDO);
  assert.equal(bench.step(), "b");
  bench.nowMs += HOUR;
  bench.step();
  assert.match(bench.says(), /^Failed: b stopped the undoing of wave 2/);
  bench.report("b");
  bench.steer(RESUME);
  assert.deepEqual([bench.run(), bench.revisions()], ["a", "111"]);
});

test("steering can be repeated, and a pause outlasts a new target", () => {
  const bench = new Bench("ab");
  assert.match(bench.steer(UNDO), /it has moved no cluster/);
  assert.deepEqual(
    [RESUME, PAUSE, PAUSE].map((action) => bench.steer(action)),
    ["unchanged", "changed", "unchanged"],
  );
  bench.declare("r", { classRevision: "3" });
  assert.deepEqual([bench.run(), bench.says()], ["", "Paused: paused by ann, with 0 of 2 clusters moved"]);
  assert.deepEqual(
    [ABORT, ABORT].map((action) => bench.steer(action)),
    ["changed", "unchanged"],
  );
  assert.match(bench.steer(RESUME), /it has been aborted/);
  assert.equal(bench.run(), "");
});

// Zurich's clocks skip 02:00 to 03:00 on 31 March 2030, and repeat that hour on 27 October.
for (const [name, start, from, openings] of [
  [
    "keeps its wall time into summer",
    "04:00",
    "2030-03-30T00:00Z",
    ["2030-03-30T03:00", "2030-03-31T02:00", "2030-04-06T02:00"],
  ],
  [
    "in the skipped hour opens an hour on",
    "02:30",
    "2030-03-30T00:00Z",
    ["2030-03-30T01:30", "2030-03-31T01:30", "2030-04-06T00:30"],
  ],
  [
    "in the repeated hour opens once",
    "02:30",
    "2030-10-26T00:00Z",
    ["2030-10-26T00:30", "2030-10-27T00:30", "2030-11-02T01:30"],
  ],
])
  test(`a window ${name}`, () => {
    const window = {
      days: [Weekday.SATURDAY, Weekday.SUNDAY],
      start,
      duration: toDuration(20 * MINUTE),
      timeZone: "Europe/Zurich",
    };
    const bench = new Bench("abc", { window });
    bench.nowMs = Date.parse(from);
    for (const [at, opening] of openings.entries()) {
      assert.equal(bench.step(), "");
      assert.equal(bench.says(), `OutsideWindow: wave ${at + 1} of 3 starts when the window opens, at ${opening}:00Z`);
      bench.nowMs = bench.plan.wakeAtMs - 1;
      assert.equal(bench.step(), "");
      bench.nowMs += 1;
      assert.equal(bench.step(), "abc"[at]);
      // The wave outlasts the window.
      bench.nowMs += 20 * MINUTE;
      bench.report("abc"[at]);
    }
    bench.step();
    assert.match(bench.says(), /^Done/);
  });
