// A cluster in memory, driven by the real admission and the real planner.
import assert from "node:assert/strict";
import { admit } from "../../libs/admission/admit.js";
import { classRevisionName, kinds } from "../../libs/api/kinds.js";
import { readManifest } from "../../libs/manifest/manifest.js";
import { create, update } from "../../libs/store/writes.js";
import { placeGroup, spreadKey } from "../../services/provisioner/placement/place.js";
import { reportCluster } from "../../services/topology/cluster/cluster-status.js";
import { planCluster } from "../../services/topology/cluster/plan-cluster.js";
import { mergeHandlers } from "../../services/topology/hooks/replies.js";
import { World } from "../../services/topology/plan/world.js";
import { documents, resource } from "./manifests.js";

export const ZONES = ["a", "b", "c"];
export const MACHINE = { provider: "lab" };

export class Trial extends World {
  /** `ACTION GROUP`, and the version where there is one. */
  steps = [];
  hookCalls = [];
  reply = () => mergeHandlers([]);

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
      get: async (kind, _, name) => this.shelf(kind).get(name),
      all: async (kind) => this.all(kind),
    });
    if (problems.length > 0) return problems.map(({ path, message }) => `${path}: ${message}`).join("\n");
    for (const { kind, resource: given } of entries) {
      const before = this.shelf(kind).get(given.metadata.name);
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
    return this.shelf(kinds.cluster).get("c");
  }

  machinesOf = (group) => this.all(kinds.machine).filter(({ metadata }) => metadata.labels["oakum/group"] === group);
  versionsOf = (group) => [...new Set(this.machinesOf(group).map(({ status }) => status.version))].join(" ");
  waits = () => this.cluster.status.waits.map(({ reason, message }) => `${reason}: ${message}`).join("\n");
  verdict = () => this.cluster.status.conditions.find(({ type }) => type === "Ready").reason;

  power(name, up) {
    this.dead[up ? "delete" : "add"](name);
    this.kubernetes("c").note(name, { up }, this.nowMs);
  }

  /** One pass of the planner. With `crash`, its transaction is stored and nothing else happens. */
  look(crash = false) {
    const state = this.stateOf("c");
    const pass = planCluster(
      state,
      (question) => this.hookCalls.push(`${question.hook} ${question.toVersion}`) && this.reply(question),
      this.nowMs,
    );
    const members = state.machines
      .map(({ metadata }) => ({ name: metadata.name }))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
    reportCluster(
      pass,
      kinds.clusterMembership.complete({ spec: { members }, status: { conditions: [{ type: "Ready", status: 1 }] } }),
    );
    if (crash)
      for (const list of [
        pass.create,
        pass.update,
        pass.destroy,
        pass.operations.start,
        pass.operations.remove,
        pass.steps,
      ])
        list.length = 0;
    for (const machine of pass.create) {
      const group = [...state.machines, ...pass.create].filter((other) => spreadKey(other) === spreadKey(machine));
      machine.status.zone ||= placeGroup(group, ZONES).get(machine);
    }
    this.steps.push(
      ...pass.steps.map(
        ({ action, group, detail }) => `${action} ${group}${/^[\d.]+$/.test(detail) ? ` ${detail}` : ""}`,
      ),
    );
    this.wakeAtMs = pass.wakeAtMs;
    this.pass = pass;
    return this.carryOut(pass);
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
