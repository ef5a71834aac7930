// One installation with one cluster, named c, and what a user can do to it.
import assert from "node:assert/strict";
import { status } from "@grpc/grpc-js";
import { conditionOf, isReady, READY } from "../../../libs/api/conditions.js";
import { kinds } from "../../../libs/api/kinds.js";
import { Rights } from "../../../libs/rpc/access.js";
import { apply } from "../../../libs/server/resources/apply.js";
import { SimulatedCluster } from "../../../libs/simulator/simulated-cluster.js";
import { create, requestDeletion } from "../../../libs/store/writes.js";
import { Dice } from "../../support/dice.js";
import { resourcesOf } from "../../support/manifests.js";
import { checkOutcome } from "../shapes.js";
import { Cloud } from "./cloud.js";
import { Database } from "./database.js";
import { Invariants } from "./invariants.js";
import { configOf, manifestOf } from "./manifest.js";
import { Network } from "./network.js";
import { Safety } from "./safety.js";
import { Process, Scheduler } from "./scheduler.js";
import { installation, Services } from "./services.js";

const MINUTE_MS = 60_000;
const ADMIN = { actor: "user:admin", rights: new Rights({ type: "user" }, { installationAdmin: true }) };
/** A controller would retry these for ever, or be saved by luck. */
const SLIP = /Cannot read properties|is not a function|is not iterable/;

export class World {
  kubernetes = new SimulatedCluster();
  isDisbanding = false;
  outside = new Process("a user");
  /** Every config that has been declared, by its content. */
  configs = new Map();
  #onEditStored = () => {};

  /** `tell` hears of all that happens. */
  constructor(seed, tell = () => {}) {
    this.dice = new Dice(seed);
    this.scheduler = new Scheduler(this.dice);
    this.tell = (what) => tell(`${(this.scheduler.nowMs / 1_000).toFixed(3)} ${this.scheduler.current.name}: ${what}`);
    const warn = ({ error = "", controller = "" }, message) => {
      this.tell(`${controller} ${message}: ${error}`);
      if (SLIP.test(error)) this.scheduler.failure ??= new Error(`${message}: ${error}`);
    };
    this.log = { debug() {}, info() {}, warn, error: warn };
    this.network = new Network(this.scheduler, this.dice);
    this.database = new Database(this.network);
    this.invariants = new Invariants(this);
    this.safety = new Safety(this);
    this.cloud = new Cloud(this);
    this.services = new Services(this);
    this.database.commit({ writes: [create(kinds.project, { metadata: { name: "default" } })] });
    this.database.onCommit = (changes, sender) => {
      this.tell(`${sender?.name} wrote ${changes.map(describeChange).join(", ")}`);
      if (sender === this.outside) this.#onEditStored();
      for (const { kind, resource, before, removed } of changes)
        if (kind === kinds.machine && !before && !removed) this.cloud.ordered(resource);
      this.invariants.committed(changes);
      if (this.services.processes[sender?.name] !== sender || !sender || !this.crashesAfterWrite()) return;
      this.tell(`${sender.name} crashes`);
      this.services.crash(sender.name);
    };
  }

  crashesAfterWrite = () => this.network.oneIn(60);

  /** Ends the run if an invariant throws. None holds while the whole cluster is being deleted. */
  check(invariant) {
    try {
      if (!this.isDisbanding) invariant();
    } catch (error) {
      this.scheduler.failure ??= error;
    }
  }

  /** Resolves to whether it was admitted. With `wouldConfirm`, an edit that needs confirmation is sent again with it. */
  async apply(shape, { wouldConfirm = false, slip } = {}) {
    const config = configOf(shape);
    if (!this.configs.has(config.content)) this.configs.set(config.content, config);
    const request = { resources: await resourcesOf(manifestOf(shape, slip)), matchGenerations: false };
    for (let allowDestroy = false; ; ) {
      const guarded = allowDestroy ? [] : this.safety.serving();
      this.#onEditStored = () => this.safety.edited(shape, guarded);
      let outcome;
      this.scheduler.after(0, this.outside, () =>
        apply(this.database.connect(), installation.keyring, { ...request, allowDestroy }, ADMIN).then(
          () => (outcome = { admitted: true }),
          (error) => (outcome = { error }),
        ),
      );
      await this.scheduler.run(60 * MINUTE_MS, () => outcome);
      const { admitted, error } = outcome;
      this.tell(`applied ${JSON.stringify(shape)}: ${error?.message ?? "admitted"}`);
      if (admitted) return true;
      if (error.reason === "DESTROY_NOT_CONFIRMED" && wouldConfirm) allowDestroy = true;
      else if (error.reason === "DESTROY_NOT_CONFIRMED" || error.code === status.INVALID_ARGUMENT) return false;
      else if (error.code !== status.UNAVAILABLE) throw error;
      await this.scheduler.run(1_000);
    }
  }

  delete(kind, name) {
    this.tell(`deletes ${name}`);
    if (kind === kinds.machine) this.safety.forfeit(name);
    this.database.commit({ writes: [requestDeletion(kind, this.database.get(kind, name))] });
  }

  /** Until nothing is written for a while, and not just until it first says Ready. */
  async settle(shape) {
    const { scheduler, database, cloud } = this;
    const cluster = () => database.get(kinds.cluster, "c");
    const deadlineMs = scheduler.nowMs + 60 * MINUTE_MS;
    for (let revision; revision !== database.log.length || !isReady(cluster()); await scheduler.run(MINUTE_MS)) {
      revision = database.log.length;
      const waits = cluster().status.waits.map(({ reason, message }) => `; ${reason}: ${message}`);
      assert.ok(scheduler.nowMs < deadlineMs, `convergence: ${conditionOf(cluster(), READY)?.reason}${waits.join("")}`);
    }
    const machines = database.all(kinds.machine);
    checkOutcome(shape, machines, this.kubernetes);
    const [have, want] = [
      [...cloud.hosts.values()].map(({ name, instance }) => `${name} ${instance.id}`),
      machines.map(({ metadata, status }) => `${metadata.name} ${status.instanceId}`),
    ].map((list) => list.sort().join());
    assert.ok(have === want, `instances: the provider has ${have}, and the machines are ${want}`);
    const cordoned = Object.entries(this.kubernetes.contents.nodes).filter(([, node]) => node.cordoned);
    assert.ok(cordoned.length === 0, `convergence: ${cordoned.map(([name]) => name)} stays cordoned`);
    const broken = [...cloud.hosts.values()].filter(({ web }) => web.brokenBy || !web.hasServed);
    assert.ok(broken.length === 0, `convergence: it is Ready, but ${broken.map(({ name }) => name)} does not serve`);
    this.safety.settled();
  }

  async stayQuiet() {
    const written = () => this.database.log.length + this.database.events.length;
    const before = written();
    assert.ok(!(await this.scheduler.run(6 * MINUTE_MS, () => written() > before)), "quiet: it writes once settled");
  }

  async deleteCluster() {
    this.isDisbanding = true;
    this.delete(kinds.cluster, "c");
    const isGone = await this.scheduler.run(60 * MINUTE_MS, () => !this.database.get(kinds.cluster, "c"));
    assert.ok(isGone, "convergence: the deleted cluster stays");
    assert.ok(this.cloud.hosts.size === 0, `instances: ${this.cloud.hosts.size} outlive their cluster`);
  }
}

function describeChange({ kind, resource, removed }) {
  const { metadata, spec, status } = resource;
  const detail = kind === kinds.disruptionBudget ? `${Object.keys(spec.claims)}/${Object.keys(spec.permits)}` : "";
  const state = removed ? "removed" : (conditionOf(resource, READY)?.reason ?? status?.error ?? "");
  return `${kind.name} ${metadata.name} (${[state, spec.node?.node, detail].filter(Boolean).join(" ")})`;
}
