// Random edits, failures and crashes of the planner alone, on larger clusters than system/ has. The provisioner, the
// hub and the agents act in any order.
import assert from "node:assert/strict";
import fc from "fast-check";
import { ConditionStatus, NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { newHold } from "../../libs/model/profile/holds.js";
import { Dice } from "../support/dice.js";
import { CONTROL_PLANE, HOUR_MS, MINUTE_MS, TestCluster } from "../support/test-cluster.js";
import { checkOutcome, checkQuorumAndSkew, editedShape, specsOf } from "./shapes.js";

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

const JOINING_ACTIONS = [NodeAction.INIT, NodeAction.ADD_MEMBER, NodeAction.JOIN];

class CheckedCluster extends TestCluster {
  /** A machine that was claimed while it was dead took nothing from the others, even if it has come back since. */
  #claimedWhileDead = new Set();

  checkInvariants() {
    checkQuorumAndSkew(this.kubernetes("c"));
    const { nodes } = this.kubernetes("c").contents;
    const claims = this.claims();
    for (const [name, { cordoned }] of Object.entries(nodes)) {
      assert.ok(!cordoned || name in claims || !this.machine(name), "a drain with no claim");
    }
    for (const name of this.dead) {
      if (name in claims) this.#claimedWhileDead.add(name);
    }

    const controlPlane = this.machinesOf(CONTROL_PLANE).filter(({ metadata }) => metadata.finalizers.length > 0);
    const out = controlPlane.filter(
      ({ metadata: { name } }) => name in claims && name in nodes && !this.#claimedWhileDead.has(name),
    );
    assert.ok(out.length <= 1, "two of the control plane out");
    const joining = controlPlane.filter(
      (machine) => !(machine.metadata.name in nodes) && this.#hasBegunToJoin(machine),
    );
    assert.ok(joining.length <= 1, "two of the control plane join at once");
    assert.ok(!this.refusals.includes("the cluster has been initialised already"), "a second init");
  }

  #hasBegunToJoin(machine) {
    const operations = this.all(kinds.operation).filter(({ metadata }) =>
      metadata.name.startsWith(machine.metadata.uid),
    );
    return operations.some(({ spec }) => JOINING_ACTIONS.includes(spec.node.action));
  }

  #isDown(name) {
    const conditions = this.host(name)?.status.conditions ?? [];
    return conditions.some(({ type, status }) => type === "Available" && status !== ConditionStatus.TRUE);
  }

  #maxUnavailable() {
    const ofGroups = () => this.snapshotOf("c").groups.map(({ resource }) => resource.spec.maxUnavailable);
    return this.cluster.spec.disruption?.maxUnavailable ?? Math.max(1, ...ofGroups());
  }

  /** Plans once, and checks the budget by counting the stored resources, without the planner's own sums. */
  planWithinBudget(options) {
    const served = this.all(kinds.machine).filter(({ status }) => status.firstReadyAt);
    const claimedBefore = Object.keys(this.claims());
    this.planOnce(options);

    const out = served
      .map(({ metadata }) => metadata.name)
      .filter((name) => name in this.claims() || this.#isDown(name));
    const tookHealthyMachine = out.some(
      (name) => !claimedBefore.includes(name) && !this.#isDown(name) && !this.dead.has(name),
    );
    const limit = this.#maxUnavailable();
    assert.ok(!tookHealthyMachine || out.length <= limit, `budget: ${out} are out, and ${limit} may be`);
  }

  /**
   * No planner can keep a quorum that the failures alone take away, so a control plane of three or more loses one at
   * most.
   */
  #canSpare(machine) {
    if (machine.metadata.labels["oakum/group"] !== CONTROL_PLANE) return true;
    const voters = this.kubernetes("c").contents.members.filter(({ learner }) => !learner);
    return voters.length >= 3 && this.namesOf(CONTROL_PLANE).every((name) => !this.dead.has(name));
  }

  /** Makes those moves that act on one machine and do not edit the cluster. */
  disturb({ what, amount }) {
    const machines = this.all(kinds.machine);
    const machine = machines[amount % machines.length];
    if (machine === undefined) return;
    const { name, deletingSince } = machine.metadata;
    const host = this.host(name);
    if (what === "delete" && !deletingSince) this.deleteMachine(name);
    if (what === "hold" && host) host.spec.hold = host.spec.hold ? undefined : newHold("a test", "me", undefined, true);
    if (what === "kill" && this.#canSpare(machine)) this.switchOff(name);
  }

  /** Lets either the planner act, or four of the others at random, and moves the clock on. */
  tick(dice) {
    const events = this.events("c");
    if (events.length === 0 || dice.oneIn(5)) {
      this.planWithinBudget({ crash: dice.oneIn(10) });
    } else {
      for (let count = 0; count < 4; count++) dice.pick(events)();
    }
    this.nowMs += dice.oneIn(50) ? 2 * MINUTE_MS : 100;
    this.checkInvariants();
  }
}

/** Ends every fault, hold and deferral, and asserts that the cluster then reaches its shape and stays quiet. */
async function assertRecovers(sim, shape) {
  for (const name of [...sim.dead]) sim.switchOn(name);
  for (const { spec } of sim.all(kinds.host)) spec.hold = undefined;
  const groups = shape.groups.map((group) => ({ ...group, deferUpgrade: false }));
  await sim.apply(...specsOf({ ...shape, groups }));

  sim.settle(HOUR_MS, () => sim.checkInvariants());
  sim.assertReady();
  checkOutcome(shape, sim.all(kinds.machine), sim.kubernetes("c"));

  sim.nowMs += 24 * HOUR_MS;
  assert.equal(sim.planOnce(), false);
  assert.deepEqual(sim.all(kinds.operation), []);
  assert.deepEqual(sim.cluster.status.owedHooks, []);
}

async function play(drawnShape, script, seed) {
  const sim = new CheckedCluster();
  const dice = new Dice(seed);
  const groups = drawnShape.groups.map((group, index) => ({ ...group, name: `g${index}` }));
  let shape = { ...drawnShape, groups, cores: 2, maxPods: 100, version: 0 };
  await sim.apply(...specsOf(shape));
  // In a third of the runs, the moves begin while the cluster is still coming up.
  if (seed % 3 > 0) sim.settle();

  for (const move of script) {
    const next = editedShape(shape, move);
    if ((await sim.tryApply(...specsOf(next))) === "") shape = next;
    sim.disturb(move);
    for (let tick = 0; tick < move.ticks; tick++) sim.tick(dice);
  }
  await assertRecovers(sim, shape);
}

/** Plays this many random stories, always the same ones. Rejects with the first in which an invariant breaks. */
export function checkRandomMoves(runCount) {
  const scripts = fc.array(moves, { minLength: 1, maxLength: 6 });
  return fc.assert(fc.asyncProperty(shapes, scripts, fc.nat(), play), {
    seed: 20_261_225,
    numRuns: runCount,
    endOnFailure: true,
  });
}
