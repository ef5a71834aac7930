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

const MINUTE_MS = 60_000;
const HOUR_MS = 3_600_000;
const { PAUSE, RESUME, ABORT, UNDO } = RolloutAction;
const STATE_NAMES = Object.fromEntries(
  Object.entries(RolloutClusterState).map(([name, state]) => [state, name.toLowerCase()]),
);

/** A fleet of Ready clusters on revision 1, each named by one letter, with the rollout `r` to revision 2. */
class TestFleet {
  nowMs = Date.UTC(2030, 0);
  watchedSinceMs = 0;
  clusters = new Map();
  rollouts = new Map();
  machines = [];
  events = [];

  constructor(names, spec = {}) {
    for (const name of names) this.addCluster(name);
    this.applyRollout("r", spec);
  }

  addCluster(name, spec = {}) {
    const metadata = { name, project: "default", uid: `uid-${name}`, generation: 1, labels: { fleet: "x" } };
    this.clusters.set(name, kinds.cluster.complete({ metadata, spec: { class: "k", classRevision: "1", ...spec } }));
    this.reportStatus(name);
  }

  applyRollout(name, change) {
    const before = this.rollouts.get(name);
    const defaults = {
      selector: { matchLabels: { fleet: "x" } },
      class: "k",
      classRevision: "2",
      width: ["1"],
      deadline: toDuration(HOUR_MS),
    };
    const spec = { ...(before?.spec ?? defaults), ...change };
    const metadata = { name, project: "default", uid: name, generation: 1, createdAt: new Date(this.rollouts.size) };
    this.rollouts.set(
      name,
      before ? update(kinds.rollout, before, { spec }).resource : kinds.rollout.complete({ metadata, spec }),
    );
  }

  editCluster(name, change) {
    const cluster = this.clusters.get(name);
    this.clusters.set(name, update(kinds.cluster, cluster, { spec: { ...cluster.spec, ...change } }).resource);
  }

  /** Sets a cluster's status as its controller would. The cluster is Ready unless a reason is given. */
  reportStatus(name, reason) {
    const { status, metadata } = this.clusters.get(name);
    const Ready = reason ? conditionFalse(reason, `trouble with ${name}`) : conditionTrue("MachinesReady");
    status.conditions = withConditions(status.conditions, { Ready }, new Date(this.nowMs));
    status.observedGeneration = metadata.generation;
  }

  /** Reconciles a rollout once. Returns the names of the clusters that it edits, joined into one string. */
  step(name = "r", refusals = undefined) {
    const rollout = this.rollouts.get(name);
    const { clusters, nowMs, watchedSinceMs } = this;
    const snapshot = {
      clusters,
      nowMs,
      watchedSinceMs,
      rollouts: [...this.rollouts.values()],
      machinesOf: () => this.machines,
    };
    this.plan = planRollout(rollout, snapshot, refusals);
    this.events.push(...eventsOf(rollout, this.plan).map(({ reason }) => reason));
    for (const { cluster, values } of this.plan.moves) {
      this.editCluster(cluster.metadata.name, withRolloutValues(cluster.spec, values, name));
    }
    this.rollouts.set(name, { ...rollout, status: reportRollout(rollout, this.plan, nowMs) });
    return this.plan.moves.map(({ record }) => record.name).join("");
  }

  /** Runs waves in which every cluster becomes Ready, until no wave starts. Returns them, separated by spaces. */
  runWaves(name = "r") {
    const waves = [];
    for (let wave = this.step(name); wave !== ""; wave = this.step(name)) {
      waves.push(wave);
      for (const cluster of wave) this.reportStatus(cluster);
    }
    return waves.join(" ");
  }

  /** Pauses, resumes, aborts or undoes a rollout. Returns why that is refused, or else whether it changed anything. */
  steer(action, name = "r") {
    const rollout = this.rollouts.get(name);
    const steering = planSteering(statusAfterEdit(rollout), action, this.nowMs);
    if (steering.status) this.rollouts.set(name, { ...rollout, status: { ...steering.status, steeredBy: "ann" } });
    return steering.why ?? steering.kind;
  }

  /** Returns a rollout's condition as `REASON: message`. */
  summary(name = "r") {
    const [{ reason, message }] = this.rollouts.get(name).status.conditions;
    return `${reason}: ${message}`;
  }

  states() {
    const states = this.plan.status.clusters.map(({ name, state }) => `${name}:${STATE_NAMES[state]}`);
    return states.sort().join(" ");
  }

  /** Returns the class revision of each cluster, joined into one string. */
  revisions() {
    return [...this.clusters.values()].map(({ spec }) => spec.classRevision).join("");
  }
}

for (const [width, waves] of [
  [["1"], "a b c d e f g"],
  [["3"], "abc def g"],
  [["1", "2", "100%"], "a bc defg"],
  [["1", "30%"], "a bcd efg"],
]) {
  test(`the width ${width} makes the waves ${waves}`, () => {
    const fleet = new TestFleet("gfedcba", { width });
    assert.equal(fleet.runWaves(), waves);
    assert.equal(fleet.summary(), "Done: 7 clusters moved");
  });
}

test("a Ready condition from before the edit does not count, and a repeated pass changes nothing", () => {
  const fleet = new TestFleet("ab");
  assert.equal(fleet.step(), "a");
  const { status } = fleet.rollouts.get("r");
  fleet.nowMs += MINUTE_MS;
  assert.equal(fleet.step(), "");
  assert.deepEqual(fleet.rollouts.get("r").status, status);

  fleet.reportStatus("a");
  assert.equal(fleet.runWaves(), "b");
  assert.deepEqual(fleet.events, ["WaveStarted", "Moved", "WaveDone", "WaveStarted", "Moved", "WaveDone", "Done"]);
});

test("the soak starts when the wave's last cluster is Ready, also in the last wave", () => {
  const fleet = new TestFleet("ab", { width: ["2"], soak: toDuration(10 * MINUTE_MS) });
  fleet.step();
  for (const name of "ab") {
    fleet.nowMs += 5 * MINUTE_MS;
    fleet.reportStatus(name);
    fleet.step();
  }
  assert.equal(fleet.summary(), "Soaking: wave 1 of 1 must stay Ready until 2030-01-01T00:20:00Z");

  fleet.nowMs = fleet.plan.wakeAtMs;
  fleet.step();
  assert.match(fleet.summary(), /^Done/);
});

for (const [name, applyChange, want] of [
  [
    "becoming unready",
    (fleet) => fleet.reportStatus("a", "MachinesNotReady"),
    /^Failed: a stopped wave 1: it did not stay Ready: trouble with a/,
  ],
  [
    "becoming unready between two passes",
    (fleet) => {
      fleet.reportStatus("a", "MachinesNotReady");
      fleet.reportStatus("a");
    },
    /^Failed: .*Ready again/,
  ],
  [
    "being scaled",
    (fleet) => {
      fleet.editCluster("a", { upgradeConcurrency: 2 });
      fleet.reportStatus("a", "ScalingUp");
    },
    /^Moving/,
  ],
  ["being held", (fleet) => fleet.reportStatus("a", "Held"), /^ClustersHeld/],
]) {
  test(`during the soak, ${name} gives the status ${want.source}`, () => {
    const fleet = new TestFleet("ab", { soak: toDuration(HOUR_MS) });
    fleet.runWaves();
    fleet.nowMs += MINUTE_MS;
    applyChange(fleet);
    assert.equal(fleet.step(), "");
    assert.match(fleet.summary(), want);
  });
}

test("a cluster that misses its deadline stops the rollout until it is resumed, even if it recovers", () => {
  const fleet = new TestFleet("ab");
  fleet.step();
  fleet.reportStatus("a", "Replacing");
  fleet.nowMs = fleet.plan.wakeAtMs - 1;
  fleet.step();
  assert.match(fleet.summary(), /^Moving/);

  fleet.nowMs += 1;
  fleet.step();
  assert.equal(fleet.summary(), "Failed: a stopped wave 1: it was not Ready within 1h: trouble with a");

  fleet.steer(RESUME);
  fleet.step();
  assert.equal(fleet.plan.wakeAtMs, fleet.nowMs + HOUR_MS);

  fleet.nowMs += HOUR_MS;
  fleet.step();
  fleet.reportStatus("a");
  assert.equal(fleet.runWaves(), "");

  fleet.steer(RESUME);
  assert.equal(fleet.runWaves(), "b");
});

test("a deadline or a soak that ran out while oakum was down waits for fresh statuses", () => {
  const fleet = new TestFleet("ab", { soak: toDuration(HOUR_MS) });
  fleet.step();
  for (const want of [/^Moving/, /^Soaking/]) {
    fleet.nowMs += 5 * HOUR_MS;
    fleet.watchedSinceMs = fleet.nowMs;
    assert.equal(fleet.step(), "");
    assert.match(fleet.summary(), want);
    assert.equal(fleet.plan.wakeAtMs, fleet.nowMs + MINUTE_MS);

    fleet.reportStatus("a");
    fleet.step();
  }
});

test("only a machine made since the edit fails a cluster at once", () => {
  const fleet = new TestFleet("a");
  fleet.step();
  fleet.reportStatus("a", "Replacing");
  for (const [ageMs, want] of [
    [1, /^Moving/],
    [0, /^Failed: .*its machine m cannot start: no room/],
  ]) {
    const metadata = { name: "m", createdAt: new Date(fleet.nowMs - ageMs) };
    fleet.machines = [
      kinds.machine.complete({ metadata, status: { failure: { terminal: true, message: "no room" } } }),
    ];
    fleet.step();
    assert.match(fleet.summary(), want);
  }
});

test("a cluster that is paused in its wave uses up no deadline", () => {
  const fleet = new TestFleet("ab");
  fleet.step();
  for (const [paused, want] of [
    [true, /^ClustersHeld/],
    [true, /^ClustersHeld/],
    [false, /^Moving/],
  ]) {
    fleet.editCluster("a", { paused });
    fleet.nowMs += 5 * HOUR_MS;
    fleet.step();
    assert.match(fleet.summary(), want);
  }
});

test("a refusal of one edit keeps the whole wave from starting", () => {
  const fleet = new TestFleet("ab", { width: ["2"] });
  assert.equal(fleet.step("r", new Map([["b", "too far"]])), "");
  assert.equal(fleet.summary(), "Failed: b stopped wave 1: its edit is refused: too far");
  fleet.steer(RESUME);
  assert.equal(fleet.runWaves(), "ab");
});

test("paused and unhealthy clusters go last, and are waited for", () => {
  const fleet = new TestFleet("abc");
  fleet.editCluster("a", { paused: true });
  fleet.reportStatus("b", "MachinesNotReady");
  assert.equal(fleet.runWaves(), "");
  assert.equal(fleet.summary(), "ClustersSettling: b is not Ready yet");

  fleet.nowMs = fleet.plan.wakeAtMs;
  assert.equal(fleet.runWaves(), "c");
  assert.deepEqual(
    fleet.rollouts.get("r").status.waits.map(({ message }) => message),
    ["b is not Ready", "a is paused"],
  );

  fleet.reportStatus("b");
  assert.equal(fleet.runWaves(), "b");
  assert.equal(fleet.summary(), "ClustersHeld: a is paused");
});

test("each field is left alone where it follows latest, already has the target, or does not apply", () => {
  const fleet = new TestFleet("", { version: "1.34.3", width: ["9"] });
  fleet.addCluster("a", { classRevision: "latest" });
  fleet.addCluster("b", { classRevision: "latest", version: "1.33.4" });
  fleet.addCluster("c", { classRevision: "2", version: "1.35.0" });
  fleet.addCluster("d", { class: "other", version: "1.33.4" });
  fleet.addCluster("e", { version: "1.33.4", holdUpgrade: true });
  assert.equal(fleet.runWaves(), "b");
  assert.equal(fleet.states(), "a:skipped b:done c:skipped e:pending");

  const { classRevision, version } = fleet.clusters.get("b").spec;
  assert.deepEqual([classRevision, version, fleet.summary()], ["latest", "1.34.3", "ClustersHeld: e has holdUpgrade"]);
});

for (const [name, applyChange] of [
  ["is deleted", (fleet) => fleet.clusters.delete("a")],
  ["loses its label", (fleet) => delete fleet.clusters.get("a").metadata.labels.fleet],
  ["is set back by someone", (fleet) => fleet.editCluster("a", { classRevision: "1" })],
]) {
  test(`a cluster that ${name} in its wave is released`, () => {
    const fleet = new TestFleet("ab");
    fleet.step();
    applyChange(fleet);
    assert.equal(fleet.runWaves(), "b");
    assert.equal(fleet.states(), "a:released b:done");
  });
}

test("a cluster that comes to match joins a later wave, but not once the rollout is done", () => {
  const fleet = new TestFleet("bc");
  fleet.step();
  fleet.addCluster("a");
  fleet.reportStatus("b");
  assert.equal(fleet.runWaves(), "a c");

  fleet.addCluster("d");
  fleet.applyRollout("r", { width: ["2"] });
  assert.equal(fleet.runWaves(), "");

  fleet.applyRollout("r", { selector: {} });
  assert.equal(fleet.runWaves(), "d");
});

test("the older of two rollouts moves each cluster first, and aborting it frees the rest", () => {
  const fleet = new TestFleet("ab");
  fleet.applyRollout("s", { classRevision: "3" });
  assert.equal(fleet.runWaves("s"), "");
  assert.equal(fleet.summary("s"), "ClustersTaken: a is taken by Rollout r; likewise b");
  assert.deepEqual([fleet.step(), fleet.runWaves("s")], ["a", ""]);

  fleet.reportStatus("a");
  assert.deepEqual([fleet.step(), fleet.runWaves("s")], ["b", "a"]);
  fleet.reportStatus("b");
  fleet.steer(ABORT);
  assert.deepEqual([fleet.runWaves("s"), fleet.revisions()], ["b", "33"]);
  assert.deepEqual(fleet.clusters.get("a").spec.setByRollout, { classRevision: { declared: "1", rollout: "s" } });
});

/** Returns a fleet in which the cluster `a` is done, `b` has failed and `c` is pending. */
function fleetThatFailedAtB() {
  const fleet = new TestFleet("abc");
  fleet.step();
  fleet.reportStatus("a");
  fleet.step();
  fleet.reportStatus("b", "Replacing");
  fleet.nowMs += HOUR_MS;
  fleet.step();
  assert.equal(fleet.states(), "a:done b:failed c:pending");
  return fleet;
}

test("a corrected target goes to the broken cluster first, and an undo restores the revision from before both targets", () => {
  const fleet = fleetThatFailedAtB();
  fleet.applyRollout("r", { width: ["1", "1"] });
  assert.equal(fleet.runWaves(), "");

  fleet.applyRollout("r", { classRevision: "3" });
  assert.deepEqual([fleet.runWaves(), fleet.revisions()], ["b a c", "333"]);
  fleet.steer(UNDO);
  assert.deepEqual([fleet.runWaves(), fleet.revisions()], ["c a b", "111"]);
  assert.deepEqual(fleet.clusters.get("b").spec.setByRollout, {});
});

test("an undo goes back wave by wave, outside the window, and keeps values that were edited since", () => {
  const fleet = fleetThatFailedAtB();
  fleet.applyRollout("r", { window: { start: "12:00", duration: toDuration(HOUR_MS), timeZone: "UTC" } });
  fleet.editCluster("a", { classRevision: "5" });
  fleet.steer(UNDO);
  assert.deepEqual([fleet.runWaves(), fleet.revisions(), fleet.summary()], ["b", "511", "Undone: 1 cluster put back"]);
});

test("an undo that fails stops too, and can be resumed", () => {
  const fleet = fleetThatFailedAtB();
  fleet.steer(UNDO);
  assert.equal(fleet.step(), "b");

  fleet.nowMs += HOUR_MS;
  fleet.step();
  assert.match(fleet.summary(), /^Failed: b stopped the undoing of wave 2/);

  fleet.reportStatus("b");
  fleet.steer(RESUME);
  assert.deepEqual([fleet.runWaves(), fleet.revisions()], ["a", "111"]);
});

test("steering can be repeated, and a pause outlasts a new target", () => {
  const fleet = new TestFleet("ab");
  assert.match(fleet.steer(UNDO), /it has moved no cluster/);
  assert.deepEqual(
    [RESUME, PAUSE, PAUSE].map((action) => fleet.steer(action)),
    ["unchanged", "changed", "unchanged"],
  );

  fleet.applyRollout("r", { classRevision: "3" });
  assert.deepEqual([fleet.runWaves(), fleet.summary()], ["", "Paused: paused by ann, with 0 of 2 clusters moved"]);
  assert.deepEqual(
    [ABORT, ABORT].map((action) => fleet.steer(action)),
    ["changed", "unchanged"],
  );
  assert.match(fleet.steer(RESUME), /it has been aborted/);
  assert.equal(fleet.runWaves(), "");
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
    "in the skipped hour opens an hour later",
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
]) {
  test(`a window ${name}`, () => {
    const window = {
      days: [Weekday.SATURDAY, Weekday.SUNDAY],
      start,
      duration: toDuration(20 * MINUTE_MS),
      timeZone: "Europe/Zurich",
    };
    const fleet = new TestFleet("abc", { window });
    fleet.nowMs = Date.parse(from);
    for (const [index, opening] of openings.entries()) {
      assert.equal(fleet.step(), "");
      assert.equal(
        fleet.summary(),
        `OutsideWindow: wave ${index + 1} of 3 starts when the window opens, at ${opening}:00Z`,
      );
      fleet.nowMs = fleet.plan.wakeAtMs - 1;
      assert.equal(fleet.step(), "");

      fleet.nowMs += 1;
      assert.equal(fleet.step(), "abc"[index]);
      // The wave outlasts the window.
      fleet.nowMs += 20 * MINUTE_MS;
      fleet.reportStatus("abc"[index]);
    }
    fleet.step();
    assert.match(fleet.summary(), /^Done/);
  });
}
