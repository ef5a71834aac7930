// What keeps a version away from nodes that do not suit it. What 1.35 and later need is taken from their source.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ClusterView, HostFacts, NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { admit } from "../../libs/model/admission/admit.js";
import { checkFit } from "../../services/topology/nodes/draft-adoption.js";
import { MACHINE, Trial } from "../support/world.js";

const CP = "control-plane";
const clusterClass = (more = {}, group = {}) => ({
  provisioner: "kubeadm",
  controlPlane: { machine: MACHINE },
  workers: {
    deployments: { name: "d", machine: MACHINE, ...group },
    pools: { name: "p", machine: MACHINE },
  },
  ...more,
});
const cluster = (version, pool = {}, more = {}) => ({
  version,
  controlPlane: { replicas: 1 },
  workers: {
    deployments: [{ name: "web", class: "d" }],
    pools: [{ name: "jobs", class: "p", replicas: 2, ...pool }],
  },
  ...more,
});

/** A cluster whose hosts report the facts that `factsOf` gives for their machine. */
class Fleet extends Trial {
  factsOf = () => ({});

  snapshotOf(name) {
    const state = super.snapshotOf(name);
    const told = (host) => {
      const facts = HostFacts.fromPartial(this.factsOf(this.table(kinds.machine).get(host.metadata.name)));
      return { ...host, status: { ...host.status, facts } };
    };
    return { ...state, hosts: state.hosts.map(told) };
  }

  namesOf = (group) => this.machinesOf(group).map(({ metadata }) => metadata.name);
  waitOf = (reason) => this.cluster.status.waits.find((wait) => wait.reason === reason);

  setRuntime(group, runtime) {
    for (const name of this.namesOf(group)) this.kubernetes("c").contents.nodes[name].runtime = runtime;
    this.settle();
  }

  /** Resolves to the steps. */
  async change(classSpec, clusterSpec, afterEach) {
    await this.apply(classSpec, clusterSpec);
    return this.settle(10_000, afterEach);
  }

  assertOn(version, groups = [CP, "web", "jobs"]) {
    assert.equal(this.verdict(), "MachinesReady", this.waits());
    for (const group of groups) assert.equal(this.versionsOf(group), version);
  }
}

const inGroup = (group, facts) => (machine) => (machine?.metadata.labels["oakum/group"] === group ? facts : {});

async function running(version, classSpec = clusterClass(), factsOf = () => ({})) {
  const fleet = Object.assign(new Fleet(), { factsOf });
  await fleet.change(classSpec, cluster(version));
  fleet.assertOn(version);
  return fleet;
}

test("workers on cgroup v1 stop an upgrade over 1.34 to 1.35 before its first step, until they have v2", async () => {
  const fleet = await running("1.33.4", clusterClass({ versions: ["1.33.4", "1.34.3", "1.35.2"] }));
  fleet.factsOf = inGroup("jobs", { cgroupVersion: 1 });
  assert.deepEqual(await fleet.change(undefined, cluster("1.35.2")), []);
  assert.equal(fleet.verdict(), "UnsupportedNodes");
  const { message, release } = fleet.waitOf("UnsupportedNodes");
  for (const name of fleet.namesOf("jobs")) assert.ok(message.includes(name), message);
  assert.match(message, /cannot be upgraded: Kubernetes 1.35.2 needs cgroup v2, not v1$/);
  assert.match(release, /^boot with systemd.unified_cgroup_hierarchy=1/);
  fleet.factsOf = () => ({ cgroupVersion: 2 });
  fleet.settle();
  fleet.assertOn("1.35.2");
});

test("Debian 12's containerd goes to 1.34, and stops the upgrade to 1.35 until it has moved", async () => {
  const fleet = await running("1.33.4");
  fleet.setRuntime("jobs", "containerd://1.6.20~ds1");
  await fleet.change(undefined, cluster("1.34.3"));
  fleet.assertOn("1.34.3");
  assert.deepEqual(await fleet.change(undefined, cluster("1.35.2")), []);
  const { message, release } = fleet.waitOf("UnsupportedNodes");
  assert.match(message, /Kubernetes 1.35.2 needs containerd 1.7 or later, not 1.6.20$/);
  assert.match(release, /^set containerRuntime.version /);
  fleet.setRuntime("jobs", "containerd://2.1.9");
  fleet.assertOn("1.35.2");
});

test("where the runtime is unmanaged, the remedy is the administrator's", async () => {
  const fleet = await running("1.34.3", clusterClass({ infrastructure: { unmanaged: ["containerRuntime"] } }));
  fleet.setRuntime(CP, "containerd://1.6.20");
  await fleet.change(undefined, cluster("1.35.2"));
  assert.match(fleet.waitOf("UnsupportedNodes").release, /^upgrade containerd yourself/);
});

test("unsafeSkipVersionChecks lets it through, and a patch of the minor that runs needs no such thing", async () => {
  const fleet = await running("1.34.3");
  fleet.setRuntime("jobs", "containerd://1.6.20");
  await fleet.change(undefined, cluster("1.35.2", {}, { unsafeSkipVersionChecks: true }));
  await fleet.change(undefined, cluster("1.35.3"));
  fleet.assertOn("1.35.3");
});

test("the change of machines that mends them does not wait for the upgrade, but kubeadm's settings do", async () => {
  const factsOf = (machine) => inGroup("web", { cgroupVersion: machine?.spec.os === "debian-13" ? 2 : 1 })(machine);
  const fleet = await running("1.34.3", clusterClass(), factsOf);
  const web = { machine: { ...MACHINE, os: "debian-13" }, bootstrap: { kubelet: { maxPods: 50 } } };
  const seen = new Set();
  await fleet.change(clusterClass({}, web), cluster("1.35.2"), () => {
    for (const { spec } of fleet.machinesOf("web"))
      if (spec.os === "debian-13") seen.add(`${spec.versions.kubelet} ${spec.bootstrap?.kubelet?.maxPods}`);
  });
  assert.deepEqual([...seen], ["1.34.3 undefined", "1.35.2 50"]);
  fleet.assertOn("1.35.2");
});

test("a deferred group on cgroup v1 holds up nothing else, and is stopped when its turn comes", async () => {
  const fleet = await running("1.34.3", clusterClass(), inGroup("jobs", { cgroupVersion: 1 }));
  await fleet.change(undefined, cluster("1.35.2", { deferUpgrade: true }));
  fleet.assertOn("1.35.2", [CP, "web"]);
  assert.deepEqual(await fleet.change(undefined, cluster("1.35.2")), []);
  assert.deepEqual([fleet.verdict(), fleet.versionsOf("jobs")], ["UnsupportedNodes", "1.34.3"]);
});

/** Fails the checks that `fails` picks, before the stand-ins let them pass. */
function failingChecks(fleet, fails) {
  return () => {
    for (const { spec, status } of fleet.all(kinds.operation)) {
      if (spec.node.action === NodeAction.CHECK && !status.finishedAt && fails(spec))
        Object.assign(status, { finishedAt: new Date(fleet.nowMs), error: "its key expired" });
    }
  };
}

test("a worker with another package manager checks its own repository before the control plane moves", async () => {
  const fleet = await running("1.33.4", clusterClass(), inGroup("jobs", { osFamily: "rhel" }));
  const refuse = failingChecks(fleet, ({ host }) => fleet.namesOf("jobs").includes(host));
  assert.deepEqual(await fleet.change(undefined, cluster("1.34.3"), refuse), []);
  assert.match(fleet.waits(), /OperationFailed: .*c-jobs-.*: its key expired/);
  assert.equal(fleet.verdict(), "OperationFailed");
  fleet.settle();
  fleet.assertOn("1.34.3");
});

test("a kubeadm that is missing on a worker's way is found before the worker is taken out of service", async () => {
  const fleet = await running("1.32.3");
  for (const version of ["1.33.4", "1.34.3"]) await fleet.change(undefined, cluster(version, { deferUpgrade: true }));
  const refuse = failingChecks(fleet, ({ node }) => node.version === "1.33.4");
  assert.deepEqual(await fleet.change(undefined, cluster("1.34.3"), refuse), []);
  assert.deepEqual(fleet.table(kinds.disruptionBudget).get("c").spec.claims, {});
  assert.equal(fleet.verdict(), "OperationFailed");
  assert.match(fleet.waitOf("OperationFailed").release, /^publish the packages of 1.33.4, or list another/);
  fleet.settle();
  fleet.assertOn("1.34.3");
});

test("a new cluster waits on hosts where its kubelet cannot start, unless the class lets it start there", async () => {
  const fleet = Object.assign(new Fleet(), { factsOf: () => ({ cgroupVersion: 1 }) });
  const steps = await fleet.change(clusterClass(), cluster("1.35.2"));
  assert.ok(!steps.some((step) => /^(init|join)/.test(step)), steps.join());
  assert.equal(fleet.verdict(), "UnsupportedNodes");
  assert.match(fleet.waits(), /c-control-plane-\w+ cannot join: Kubernetes 1.35.2 needs cgroup v2/);

  const controlPlane = { machine: MACHINE, bootstrap: { kubelet: { failCgroupV1: false } } };
  await running("1.35.2", clusterClass({ controlPlane }), inGroup(CP, { cgroupVersion: 1 }));
});

test("no upgrade goes past the newest supported minor, but a cluster that is there or below the oldest goes on", async () => {
  const fleet = await running("1.37.0");
  assert.deepEqual(await fleet.change(undefined, cluster("1.38.0")), []);
  assert.match(fleet.waits(), /UnsupportedChange: Kubernetes 1.38.0 is outside .* supports, 1.30 to 1.37/);
  for (const [from, to] of [
    ["1.38.0", "1.38.1"],
    ["1.28.3", "1.29.1"],
  ]) {
    const other = await running(from);
    await other.change(undefined, cluster(to));
    other.assertOn(to);
  }
});

test("admission warns of an unsupported minor when it is chosen, and not on later edits", async () => {
  const fleet = await running("1.28.3");
  async function warningsOf(version) {
    const resource = { ...fleet.cluster, spec: { ...fleet.cluster.spec, version } };
    const stored = { get: async (kind, _, name) => fleet.table(kind).get(name), all: async (kind) => fleet.all(kind) };
    return (await admit([{ kind: kinds.cluster, resource }], stored)).warnings;
  }
  assert.deepEqual(await warningsOf("1.28.3"), []);
  assert.match((await warningsOf("1.29.1")).join(), /^Cluster c: Kubernetes 1.29.1 is outside .*; move to a supported/);
});

const MIXED = ClusterView.fromPartial({
  version: "1.33.4",
  nodes: [
    { name: "a", runtime: "containerd://1.7.24" },
    { name: "b", runtime: "cri-o://1.33.2" },
    { name: "c", runtime: "" },
  ],
});
const REFUSAL = /adopts only nodes that run containerd; move b \(cri-o:\/\/1.33.2\) to containerd first/;

test("no manifest is drafted for a cluster with a node that runs CRI-O", () => {
  assert.throws(() => checkFit({ hosts: [], view: MIXED }), REFUSAL);
});

test("nor is such a cluster taken over by a Cluster that was written by hand", async () => {
  const fleet = new Fleet();
  await fleet.apply(clusterClass(), cluster("1.33.4"));
  const caHash = `sha256:${"0".repeat(64)}`;
  fleet.cluster.spec.adopt = caHash;
  const status = {
    conditions: [{ type: "Connected", status: 1 }],
    kubernetes: { joined: true, node: "a", caHash, controlPlane: true, cluster: MIXED },
  };
  fleet.put(kinds.host, kinds.host.complete({ metadata: { name: "a" }, status }));
  assert.deepEqual([fleet.settle(), fleet.verdict()], [[], "UnsupportedNodes"]);
  assert.match(fleet.waits(), REFUSAL);
  assert.deepEqual(fleet.all(kinds.clusterInfrastructure), []);
});
