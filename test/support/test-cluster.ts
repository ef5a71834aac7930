// A cluster in memory, driven by the real admission and the real planner.
import assert from "node:assert/strict";
import { classRevisionName, kinds } from "../../libs/api/kinds.js";
import { admit } from "../../libs/model/admission/admit.js";
import { readManifest } from "../../libs/model/admission/read-manifest.js";
import { create, update } from "../../libs/store/writes.js";
import { placeGroup, spreadKey } from "../../services/provisioner/placement/place.js";
import { HOOK_AGREES } from "../../services/topology/cluster/planner/facts/hook-replies.js";
import { World } from "../../services/topology/plan/world.js";
import { documents, resource } from "./manifests.js";
import { planTwice } from "./pure-planner.js";

export const ZONES = ["a", "b", "c"];
/** The `machine` of a group that uses the one Provider that every TestCluster has. */
export const MACHINE = { provider: "lab" };
export const CONTROL_PLANE = "control-plane";
export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;

const MAX_ROUNDS = 3_000;

/** Writes a step of a plan as `ACTION GROUP`, followed by its version if it has one. */
function describeStep({ action, group, detail }) {
  const isVersion = /^[\d.]+$/.test(detail);
  return isVersion ? `${action} ${group} ${detail}` : `${action} ${group}`;
}

/** Returns the steps that start with this text, such as "create" or "delete web". */
export function stepsLike(steps, prefix) {
  return steps.filter((step) => step.startsWith(prefix));
}

/**
 * The cluster `c` of the class `k`. Time stands still unless a test moves it. The planner acts in `planOnce`, and
 * stand-ins for the provisioner, the hub and the agents act in `letOthersAct`. `settle` alternates between the two.
 */
export class TestCluster extends World {
  /** The steps that have been planned since the last `settle`. */
  steps = [];
  /** Each call of a lifecycle hook so far, as `HOOK VERSION`. */
  hookCalls = [];
  /** The reason of each event so far. */
  eventReasons = [];
  answerHook = () => HOOK_AGREES;

  constructor() {
    super([], Date.UTC(2030, 0));
  }

  /** Applies a class and a cluster, and runs until the cluster is Ready. Resolves to this object. */
  async bringUp(classSpec, clusterSpec) {
    await this.apply(classSpec, clusterSpec);
    this.settle();
    this.assertReady();
    return this;
  }

  /** Stores the class, the cluster or both. Resolves to "", or to the problems for which nothing was stored. */
  async tryApply(classSpec, clusterSpec) {
    const parts = [resource("Provider", "lab", { type: "simulated", zones: ZONES })];
    if (classSpec) parts.push(resource("ClusterClass", "k", classSpec));
    if (clusterSpec) parts.push(resource("Cluster", "c", { class: "k", classRevision: "latest", ...clusterSpec }));

    let manifest;
    try {
      manifest = await readManifest([{ file: "f", bytes: Buffer.from(documents(...parts)) }], { partial: true });
    } catch (error) {
      return error.message;
    }
    const { entries, problems } = await admit(manifest.entries, {
      get: async (kind, _project, name) => this.table(kind).get(name),
      all: async (kind) => this.all(kind),
    });
    if (problems.length > 0) return problems.map(({ path, message }) => `${path}: ${message}`).join("\n");

    for (const entry of entries) this.#store(entry);
    return "";
  }

  #store({ kind, resource: declared }) {
    const before = this.table(kind).get(declared.metadata.name);
    const { resource: stored } = before ? update(kind, before, { spec: declared.spec }) : create(kind, declared);
    this.put(kind, stored);
    if (kind !== kinds.clusterClass) return;
    const metadata = { ...stored.metadata, name: classRevisionName("k", stored.metadata.generation) };
    this.put(kinds.clusterClassRevision, { metadata, spec: stored.spec });
  }

  /** Like `tryApply`, for an edit that must be admitted. */
  async apply(classSpec, clusterSpec) {
    assert.equal(await this.tryApply(classSpec, clusterSpec), "");
  }

  get cluster() {
    return this.table(kinds.cluster).get("c");
  }

  machine = (name) => this.table(kinds.machine).get(name);
  host = (name) => this.table(kinds.host).get(name);
  machinesOf = (group) => this.all(kinds.machine).filter(({ metadata }) => metadata.labels["oakum/group"] === group);
  namesOf = (group) => this.machinesOf(group).map(({ metadata }) => metadata.name);
  /** Returns the distinct versions of a group's machines, joined by spaces. */
  versionsOf = (group) => [...new Set(this.machinesOf(group).map(({ status }) => status.version))].join(" ");
  operationsOf = (action) => this.all(kinds.operation).filter(({ spec }) => spec.node.action === action);
  /** Returns the claims in the cluster's disruption budget, by the name of their machine. */
  claims = () => this.table(kinds.disruptionBudget).get("c")?.spec.claims ?? {};
  /** Returns what the cluster waits for, as lines of `REASON: message`. */
  waits = () => this.cluster.status.waits.map(({ reason, message }) => `${reason}: ${message}`).join("\n");
  readyReason = () => this.cluster.status.conditions.find(({ type }) => type === "Ready").reason;

  assertReady() {
    assert.equal(this.readyReason(), "MachinesReady", this.waits());
  }

  switchOff(name) {
    this.dead.add(name);
    this.kubernetes("c").note(name, { up: false }, this.nowMs);
  }

  switchOn(name) {
    this.dead.delete(name);
    this.kubernetes("c").note(name, { up: true }, this.nowMs);
  }

  /** Does what `oakum delete machine` does. */
  deleteMachine(name) {
    this.machine(name).metadata.deletingSince = new Date(this.nowMs);
  }

  /** Sends each operation through `intercept(operation, run)`, which may call `run` to carry it out, or throw. */
  interceptOperations(intercept) {
    const kubernetes = this.kubernetes("c");
    const run = kubernetes.run.bind(kubernetes);
    kubernetes.run = (operation, ...rest) => intercept(operation, () => run(operation, ...rest));
  }

  /** From now on, the planner is given what `edit` makes of each snapshot. */
  editSnapshots(edit) {
    const snapshotOf = this.snapshotOf.bind(this);
    this.snapshotOf = (name) => edit(snapshotOf(name));
  }

  /** Plans, with hooks that answer at once: a plan that calls one is made again with the answer. */
  #planWithHooks(snapshot) {
    const replies = new Map();
    const keyOf = ({ hook, toVersion }) => `${hook} ${toVersion}`;
    const hookReplyTo = (question) => replies.get(keyOf(question));
    for (;;) {
      const plan = planTwice({ ...snapshot, hookReplyTo }, { nowMs: this.nowMs });
      if (plan.hookCalls.length === 0) return plan;
      for (const question of plan.hookCalls) {
        this.hookCalls.push(keyOf(question));
        replies.set(keyOf(question), this.answerHook(question));
      }
    }
  }

  /**
   * Makes one pass of the controller, and returns whether it changed anything. With `crash`, the plan's transaction is
   * stored and nothing else happens.
   */
  planOnce({ crash = false } = {}) {
    const snapshot = this.snapshotOf("c");
    const wholePlan = this.#planWithHooks(snapshot);
    const plan = crash ? { ...wholePlan, requests: undefined, steps: [] } : wholePlan;
    const created = plan.requests?.createMachines ?? [];
    for (const machine of created) {
      const group = [...snapshot.machines, ...created].filter((other) => spreadKey(other) === spreadKey(machine));
      machine.status.zone ||= placeGroup(group, ZONES).get(machine);
    }

    this.steps.push(...plan.steps.map(describeStep));
    this.eventReasons.push(...plan.events.map(({ reason }) => reason));
    this.plan = plan;
    return this.carryOut(plan, created);
  }

  /** Lets the provisioner, the hub and the agents each do what they can do now. */
  letOthersAct() {
    for (const act of this.events("c")) act();
  }

  /** Lets the others and the planner take turns until `isDone` is true, while time stands still. */
  runUntil(isDone) {
    for (let round = 0; !isDone(); round++) {
      assert.ok(round < MAX_ROUNDS, `it does not get there: ${this.waits()}`);
      this.letOthersAct();
      this.planOnce();
    }
  }

  /**
   * Runs until nothing changes, while the clock moves on by `forMs`. `afterEach` is called after every pass of the
   * planner and every action of the others. Returns the steps that were planned.
   */
  settle(forMs = 10_000, afterEach = () => {}) {
    const untilMs = this.nowMs + forMs;
    for (let round = 0; ; round++) {
      assert.ok(round < MAX_ROUNDS, `it does not come to rest: ${this.waits()}`);
      if (this.#runRound(afterEach)) continue;
      const { wakeAtMs } = this.plan;
      this.nowMs = Math.max(this.nowMs, Math.min(wakeAtMs, untilMs));
      if (wakeAtMs > untilMs) return this.steps.splice(0);
    }
  }

  /** Returns whether anything changed. */
  #runRound(afterEach) {
    let hasChanged = false;
    for (const act of [() => this.planOnce(), ...this.events("c")]) {
      if (act() === true) hasChanged = true;
      afterEach();
    }
    return hasChanged;
  }
}
