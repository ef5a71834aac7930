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
/** Logged errors that fail a run. A controller would otherwise retry them for ever, or get past them by luck. */
const PROGRAMMING_ERROR = /Cannot read properties|is not a function|is not iterable/;

export class World {
  kubernetes = new SimulatedCluster();
  isDeletingCluster = false;
  outside = new Process("a user");
  /** Every config that has been declared, by its content. */
  configs = new Map();
  #onEditStored = () => {};

  /** `print` is given a line for each thing that happens. */
  constructor(seed, print = () => {}) {
    this.dice = new Dice(seed);
    this.scheduler = new Scheduler(this.dice);
    this.trace = (what) =>
      print(`${(this.scheduler.nowMs / 1_000).toFixed(3)} ${this.scheduler.current.name}: ${what}`);
    const warn = ({ error = "", controller = "" }, message) => {
      this.trace(`${controller} ${message}: ${error}`);
      if (PROGRAMMING_ERROR.test(error)) this.scheduler.failure ??= new Error(`${message}: ${error}`);
    };
    this.log = { debug() {}, info() {}, warn, error: warn };
    this.network = new Network(this.scheduler, this.dice);
    this.database = new Database(this.network);
    this.invariants = new Invariants(this);
    this.safety = new Safety(this);
    this.cloud = new Cloud(this);
    this.services = new Services(this);
    this.database.commit({ writes: [create(kinds.project, { metadata: { name: "default" } })] });
    this.database.onCommit = (changes, sender) => this.#afterCommit(changes, sender);
  }

  #afterCommit(changes, sender) {
    this.trace(`${sender?.name} wrote ${changes.map(describeChange).join(", ")}`);
    if (sender === this.outside) this.#onEditStored();
    for (const { kind, resource, before, removed } of changes) {
      if (kind === kinds.machine && !before && !removed) this.cloud.recordMachine(resource);
    }
    this.invariants.committed(changes);

    const isFromRunningService = sender !== undefined && this.services.processes[sender.name] === sender;
    if (!isFromRunningService || !this.crashesAfterWrite()) return;
    this.trace(`${sender.name} crashes`);
    this.services.crash(sender.name);
  }

  crashesAfterWrite = () => this.network.oneIn(60);

  /** Ends the run if an invariant throws. None holds while the whole cluster is being deleted. */
  check(invariant) {
    try {
      if (!this.isDeletingCluster) invariant();
    } catch (error) {
      this.scheduler.failure ??= error;
    }
  }

  /**
   * Resolves to whether it was admitted. With `wouldConfirm`, an edit that needs confirmation is sent again with it.
   */
  async apply(shape, { wouldConfirm = false, typo } = {}) {
    const config = configOf(shape);
    if (!this.configs.has(config.content)) this.configs.set(config.content, config);
    const request = { resources: await resourcesOf(manifestOf(shape, typo)), matchGenerations: false };
    let allowDestroy = false;
    for (;;) {
      const guarded = allowDestroy ? [] : this.safety.serving();
      this.#onEditStored = () => this.safety.edited(shape, guarded);
      const { admitted, error } = await this.#sendApply({ ...request, allowDestroy });
      this.trace(`applied ${JSON.stringify(shape)}: ${error?.message ?? "admitted"}`);
      if (admitted) return true;
      if (error.reason === "DESTROY_NOT_CONFIRMED" && wouldConfirm) allowDestroy = true;
      else if (error.reason === "DESTROY_NOT_CONFIRMED" || error.code === status.INVALID_ARGUMENT) return false;
      else if (error.code !== status.UNAVAILABLE) throw error;
      await this.scheduler.run(1_000);
    }
  }

  /** Sends one request as the user, and runs the world until it is answered. */
  async #sendApply(request) {
    let outcome;
    this.scheduler.after(0, this.outside, () =>
      apply(this.database.connect(), installation.keyring, request, ADMIN).then(
        () => (outcome = { admitted: true }),
        (error) => (outcome = { error }),
      ),
    );
    await this.scheduler.run(60 * MINUTE_MS, () => outcome);
    return outcome;
  }

  delete(kind, name) {
    this.trace(`deletes ${name}`);
    if (kind === kinds.machine) this.safety.forfeit(name);
    this.database.commit({ writes: [requestDeletion(kind, this.database.get(kind, name))] });
  }

  /** Runs until the cluster is Ready and nothing has been written for a minute, and then checks the outcome. */
  async settle(shape) {
    const { scheduler, database } = this;
    const cluster = () => database.get(kinds.cluster, "c");
    const deadlineMs = scheduler.nowMs + 60 * MINUTE_MS;
    let revision;
    while (revision !== database.log.length || !isReady(cluster())) {
      revision = database.log.length;
      const waits = cluster().status.waits.map(({ reason, message }) => `; ${reason}: ${message}`);
      assert.ok(scheduler.nowMs < deadlineMs, `convergence: ${conditionOf(cluster(), READY)?.reason}${waits.join("")}`);
      await scheduler.run(MINUTE_MS);
    }
    this.#checkSettled(shape);
    this.safety.settled();
  }

  #checkSettled(shape) {
    const { database, cloud } = this;
    const machines = database.all(kinds.machine);
    checkOutcome(shape, machines, this.kubernetes);
    const instances = [...cloud.hosts.values()]
      .map(({ name, instance }) => `${name} ${instance.id}`)
      .sort()
      .join();
    const recorded = machines
      .map(({ metadata, status }) => `${metadata.name} ${status.instanceId}`)
      .sort()
      .join();
    assert.ok(instances === recorded, `instances: the provider has ${instances}, and the machines are ${recorded}`);
    const cordoned = Object.entries(this.kubernetes.contents.nodes).filter(([, node]) => node.cordoned);
    assert.ok(cordoned.length === 0, `convergence: ${cordoned.map(([name]) => name)} stays cordoned`);
    const broken = [...cloud.hosts.values()].filter(({ web }) => web.brokenBy || !web.hasServed);
    assert.ok(broken.length === 0, `convergence: it is Ready, but ${broken.map(({ name }) => name)} does not serve`);
  }

  async stayQuiet() {
    const written = () => this.database.log.length + this.database.events.length;
    const before = written();
    assert.ok(!(await this.scheduler.run(6 * MINUTE_MS, () => written() > before)), "quiet: it writes once settled");
  }

  async deleteCluster() {
    this.isDeletingCluster = true;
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
