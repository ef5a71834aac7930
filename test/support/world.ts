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
export const MACHINE = { provider: "lab" };

export class Trial extends World {
  /** `ACTION GROUP`, and the version where there is one. */
  steps = [];
  hookCalls = [];
  reply = () => HOOK_AGREES;

  constructor() {
    super([], Date.UTC(2030, 0));
  }

  /** Resolves to the problems, joined, and stores nothing if there are any. */
  async tryApply(classSpec, clusterSpec) {
    const text = documents(
      resource("Provider", "lab", { type: "simulated", zones: ZONES }),
      ...(classSpec ? [resource("ClusterClass", "k", classSpec)] : []),
      ...(clusterSpec ? [resource("Cluster", "c", { class: "k", classRevision: "latest", ...clusterSpec })] : []),
    );
    const manifest = await readManifest([{ file: "f", bytes: Buffer.from(text) }], { partial: true }).catch(
      (error) => error,
    );
    if (manifest instanceof Error) return manifest.message;
    const { entries, problems } = await admit(manifest.entries, {
      get: async (kind, _, name) => this.table(kind).get(name),
      all: async (kind) => this.all(kind),
    });
    if (problems.length > 0) return problems.map(({ path, message }) => `${path}: ${message}`).join("\n");
    for (const { kind, resource: given } of entries) {
      const before = this.table(kind).get(given.metadata.name);
      const { resource: stored } = before ? update(kind, before, { spec: given.spec }) : create(kind, given);
      this.put(kind, stored);
      const metadata = { ...stored.metadata, name: classRevisionName("k", stored.metadata.generation) };
      if (kind === kinds.clusterClass) this.put(kinds.clusterClassRevision, { metadata, spec: stored.spec });
    }
    return "";
  }

  async apply(classSpec, clusterSpec) {
    assert.equal(await this.tryApply(classSpec, clusterSpec), "");
  }

  get cluster() {
    return this.table(kinds.cluster).get("c");
  }

  machinesOf = (group) => this.all(kinds.machine).filter(({ metadata }) => metadata.labels["oakum/group"] === group);
  versionsOf = (group) => [...new Set(this.machinesOf(group).map(({ status }) => status.version))].join(" ");
  waits = () => this.cluster.status.waits.map(({ reason, message }) => `${reason}: ${message}`).join("\n");
  verdict = () => this.cluster.status.conditions.find(({ type }) => type === "Ready").reason;

  power(name, up) {
    this.dead[up ? "delete" : "add"](name);
    this.kubernetes("c").note(name, { up }, this.nowMs);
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
        replies.set(keyOf(question), this.reply(question));
      }
    }
  }

  /** One pass of the controller. With `crash`, the plan's transaction is stored and nothing else happens. */
  look(crash = false) {
    const snapshot = this.snapshotOf("c");
    const whole = this.#planWithHooks(snapshot);
    const plan = crash ? { ...whole, requests: undefined, steps: [] } : whole;
    const created = plan.requests?.createMachines ?? [];
    for (const machine of created) {
      const group = [...snapshot.machines, ...created].filter((other) => spreadKey(other) === spreadKey(machine));
      machine.status.zone ||= placeGroup(group, ZONES).get(machine);
    }
    for (const { action, group, detail } of plan.steps) {
      this.steps.push(`${action} ${group}${/^[\d.]+$/.test(detail) ? ` ${detail}` : ""}`);
    }
    this.wakeAtMs = plan.wakeAtMs;
    this.plan = plan;
    return this.carryOut(plan, created);
  }

  /** Runs until nothing changes, while the clock moves on by `patienceMs`. Returns the steps. */
  settle(patienceMs = 10_000, afterEach = () => {}) {
    const untilMs = this.nowMs + patienceMs;
    for (let round = 0; ; round++) {
      assert.ok(round < 3_000, `it does not come to rest: ${this.waits()}`);
      const changed = [() => this.look(), ...this.events("c")]
        .map((happen) => [happen(), afterEach()][0])
        .includes(true);
      if (changed) continue;
      const isOver = this.wakeAtMs > untilMs;
      this.nowMs = Math.max(this.nowMs, Math.min(this.wakeAtMs, untilMs));
      if (isOver) return this.steps.splice(0);
    }
  }
}
