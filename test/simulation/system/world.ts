// One installation with one cluster, named c, and what a user can do to it.
import assert from "node:assert/strict";
import { status } from "@grpc/grpc-js";
import { conditionOf, isReady, READY } from "../../../libs/api/conditions.js";
import { kinds } from "../../../libs/api/kinds.js";
import { SimulatedCluster } from "../../../libs/kubernetes/simulated-cluster.js";
import { Rights } from "../../../libs/rpc/access.js";
import { create, requestDeletion } from "../../../libs/store/writes.js";
import { apply } from "../../../libs/system/resources/apply.js";
import { Dice } from "../../support/dice.js";
import { documents, profile, resource, resourcesOf } from "../../support/manifests.js";
import { checkOutcome, manifestsOf } from "../shapes.js";
import { Cloud } from "./cloud.js";
import { Database } from "./database.js";
import { Invariants } from "./invariants.js";
import { Network } from "./network.js";
import { Process, Scheduler } from "./scheduler.js";
import { installation, Services } from "./services.js";

const MINUTE_MS = 60_000;
const ADMIN = { actor: "user:admin", rights: new Rights({ type: "user" }, { installationAdmin: true }) };
/** A controller would retry these for ever, or be saved by luck. */
const SLIP = /Cannot read properties|is not a function|is not iterable/;

function manifestOf(shape) {
  const [pattern, cluster] = manifestsOf({ ...shape, profiles: ["web"] });
  return documents(
    resource("Provider", "lab", { type: "simulated", zones: ["a", "b", "c"] }),
    profile({
      files: { "/etc/web.conf": { content: `edition ${shape.edition}`, restart: ["web"] } },
      services: { web: { state: "running" } },
    }),
    resource("ClusterClass", "k", pattern),
    resource("Cluster", "c", { class: "k", classRevision: "latest", ...cluster }),
  );
}

export class World {
  kubernetes = new SimulatedCluster();
  isDisbanding = false;
  outside = new Process("a user");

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
    this.cloud = new Cloud(this);
    this.services = new Services(this);
    this.database.commit({ writes: [create(kinds.project, { metadata: { name: "default" } })] });
    this.database.onCommit = (changes, sender) => {
      this.tell(`${sender?.name} wrote ${changes.map(describeChange).join(", ")}`);
      this.invariants.committed(changes);
      if (this.services.processes[sender?.name] !== sender || !sender || !this.crashesAfterWrite()) return;
      this.tell(`${sender.name} crashes`);
      this.services.crash(sender.name);
    };
  }

  crashesAfterWrite = () => this.network.oneIn(60);

  /** Resolves to whether it was admitted. */
  async apply(shape) {
    const request = { resources: await resourcesOf(manifestOf(shape)), matchGenerations: false };
    for (;;) {
      let outcome;
      this.scheduler.after(0, this.outside, () =>
        apply(this.database.connect(), installation.keyring, request, ADMIN).then(
          () => (outcome = { admitted: true }),
          (error) => (outcome = { error }),
        ),
      );
      await this.scheduler.run(60 * MINUTE_MS, () => outcome);
      this.tell(`applied ${JSON.stringify(shape)}: ${outcome.error?.message ?? "admitted"}`);
      if (outcome.admitted || outcome.error.code === status.INVALID_ARGUMENT) return Boolean(outcome.admitted);
      if (outcome.error.code !== status.UNAVAILABLE) throw outcome.error;
      await this.scheduler.run(1_000);
    }
  }

  delete(kind, name) {
    this.tell(`deletes ${name}`);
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
