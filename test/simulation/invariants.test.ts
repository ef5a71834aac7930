// The planner alone, on larger clusters than system/ has: random edits, failures and crashes, with the others' events in any order.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { newHold } from "../../libs/model/profile/holds.js";
import { sampleSize } from "../support/basics.js";
import { Trial } from "../support/world.js";
import { CP, checkOutcome, checkQuorumAndSkew, edited, manifestsOf } from "./shapes.js";

const RUNS = sampleSize(30);

const types = fc.constantFrom("RollingUpdate", "InPlace");
const limits = fc.constantFrom([1, 0], [0, 1], [2, 1], ["50%", "50%"]);
const groups = fc.record({
  replicas: fc.nat(4),
  type: types,
  limits,
  isPool: fc.boolean(),
  deferUpgrade: fc.constantFrom(false, false, true),
});
const shapes = fc.record({
  isPlain: fc.constantFrom(false, false, false, true),
  controlPlane: fc.constantFrom(1, 3, 3, 5),
  type: types,
  budget: fc.constantFrom(undefined, 1, 3),
  concurrency: fc.constantFrom(1, 2),
  groups: fc.array(groups, { maxLength: 3 }),
});
const moves = fc.record({
  what: fc.constantFrom(
    "upgrade",
    "upgrade",
    "scale",
    "controlPlane",
    "resize",
    "defer",
    "kill",
    "delete",
    "drop",
    "settings",
    "hold",
  ),
  amount: fc.nat(1_000),
  ticks: fc.nat(400),
});

function checkCluster(trial) {
  checkQuorumAndSkew(trial.kubernetes("c"));
  const { nodes } = trial.kubernetes("c").contents;
  const claims = trial.all(kinds.disruptionBudget)[0]?.spec.claims ?? {};
  for (const [name, { cordoned }] of Object.entries(nodes))
    assert.ok(!cordoned || name in claims || !trial.table(kinds.machine).has(name), "a drain with no claim");
  const living = trial.machinesOf(CP).filter(({ metadata }) => metadata.finalizers.length > 0);
  // One that was claimed while it was dead took nothing from the others, even if it has come back since.
  for (const name of trial.dead) if (name in claims) trial.claimedDead.add(name);
  const out = living.filter(
    ({ metadata: { name } }) => name in claims && name in nodes && !trial.claimedDead.has(name),
  );
  assert.ok(out.length <= 1, "two of the control plane out");

  const starts = [NodeAction.INIT, NodeAction.ADD_MEMBER, NodeAction.JOIN];
  const hasBegun = ({ metadata: { uid } }) =>
    trial
      .all(kinds.operation)
      .some(({ metadata, spec }) => metadata.name.startsWith(uid) && starts.includes(spec.node.action));
  const joining = living.filter((machine) => !(machine.metadata.name in nodes) && hasBegun(machine));
  assert.ok(joining.length <= 1, "two of the control plane join at once");
  assert.ok(!trial.refusals.includes("the cluster has been initialised already"), "a second init");
}

/** Counted from the stored resources, not from the planner's own sums. */
function lookWithinBudget(trial, crash) {
  const claims = () => Object.keys(trial.all(kinds.disruptionBudget)[0]?.spec.claims ?? {});
  const isDown = (name) =>
    trial
      .table(kinds.host)
      .get(name)
      ?.status.conditions.some(({ type, status }) => type === "Available" && status !== 1);
  const served = trial.all(kinds.machine).flatMap(({ metadata, status }) => (status.firstReadyAt ? metadata.name : []));
  const before = claims();
  const changed = trial.look(crash);
  const out = served.filter((name) => claims().includes(name) || isDown(name));
  const most =
    trial.cluster.spec.disruption?.maxUnavailable ??
    Math.max(1, ...trial.snapshotOf("c").groups.map(({ resource }) => resource.spec.maxUnavailable));
  const tookOne = out.some((name) => !before.includes(name) && !isDown(name) && !trial.dead.has(name));
  assert.ok(!tookOne || out.length <= most, `budget: ${out} are out, and ${most} may be`);
  return changed;
}

function harm(trial, { what, amount }) {
  const machines = trial.all(kinds.machine);
  const machine = machines[amount % machines.length];
  if (machine === undefined) return;
  if (what === "delete") machine.metadata.deletingSince ??= new Date(trial.nowMs);
  const host = trial.table(kinds.host).get(machine.metadata.name);
  if (what === "hold" && host) host.spec.hold = host.spec.hold ? undefined : newHold("a test", "me", undefined, true);
  // No planner can keep a quorum that the failures alone take away.
  const spare =
    trial.kubernetes("c").contents.members.filter(({ learner }) => !learner).length >= 3 &&
    trial.machinesOf(CP).every(({ metadata }) => !trial.dead.has(metadata.name));
  if (what === "kill" && (machine.metadata.labels["oakum/group"] !== CP || spare))
    trial.power(machine.metadata.name, false);
}

async function play(drawn, script, seed) {
  const trial = Object.assign(new Trial(), { claimedDead: new Set() });
  let shape = {
    ...drawn,
    cores: 2,
    maxPods: 100,
    version: 0,
    groups: drawn.groups.map((group, at) => ({ ...group, name: `g${at}` })),
  };
  await trial.apply(...manifestsOf(shape));
  if (seed % 3 > 0) trial.settle();
  const dice = fc
    .sample(fc.nat(), { seed, numRuns: 1, unbiased: true })
    .map((start) => () => (start = (start * 1_103_515_245 + 12_345) % 2 ** 31) >> 8)[0];
  for (const move of script) {
    const next = edited(shape, move);
    if ((await trial.tryApply(...manifestsOf(next))) === "") shape = next;
    harm(trial, move);
    for (let tick = 0; tick < move.ticks; tick++) {
      const events = trial.events("c");
      if (events.length === 0 || dice() % 5 === 0) lookWithinBudget(trial, dice() % 10 === 0);
      else for (let some = 0; some < 4; some++) events[dice() % events.length]();
      trial.nowMs += dice() % 50 === 0 ? 120_000 : 100;
      checkCluster(trial);
    }
  }

  // The faults stop.
  for (const name of [...trial.dead]) trial.power(name, true);
  for (const { spec } of trial.all(kinds.host)) spec.hold = undefined;
  shape.groups = shape.groups.map((group) => ({ ...group, deferUpgrade: false }));
  await trial.apply(...manifestsOf(shape));
  trial.settle(3_600_000, () => checkCluster(trial));
  assert.equal(trial.verdict(), "MachinesReady", trial.waits());
  checkOutcome(shape, trial.all(kinds.machine), trial.kubernetes("c"));
  trial.nowMs += 86_400_000;
  assert.deepEqual([trial.look(), trial.all(kinds.operation), trial.cluster.status.owedHooks], [false, [], []]);
}

test("skew, quorum and budget hold throughout; then it converges, and is quiet", async () => {
  await fc.assert(fc.asyncProperty(shapes, fc.array(moves, { minLength: 1, maxLength: 6 }), fc.nat(), play), {
    seed: 20_261_225,
    numRuns: RUNS,
    endOnFailure: true,
  });
});
