// What keeps a version away from nodes that do not suit it. What 1.35 and later need is taken from their source.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ClusterView, ConditionStatus, HostFacts, NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { admit } from "../../libs/model/admission/admit.js";
import { checkFit } from "../../services/topology/nodes/draft-adoption.js";
import { CONTROL_PLANE, MACHINE, TestCluster } from "../support/test-cluster.js";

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
class ClusterWithFacts extends TestCluster {
  factsOf = () => ({});

  snapshotOf(name) {
    const state = super.snapshotOf(name);
    const withFacts = (host) => {
      const facts = HostFacts.fromPartial(this.factsOf(this.machine(host.metadata.name)));
      return { ...host, status: { ...host.status, facts } };
    };
    return { ...state, hosts: state.hosts.map(withFacts) };
  }

  waitOf = (reason) => this.cluster.status.waits.find((wait) => wait.reason === reason);

  setRuntime(group, runtime) {
    for (const name of this.namesOf(group)) this.kubernetes("c").contents.nodes[name].runtime = runtime;
    this.settle();
  }

  /** Applies an edit, and resolves to the steps that it leads to. */
  async change(classSpec, clusterSpec, afterEach) {
    await this.apply(classSpec, clusterSpec);
    return this.settle(10_000, afterEach);
  }

  assertOn(version, groups = [CONTROL_PLANE, "web", "jobs"]) {
    this.assertReady();
    for (const group of groups) assert.equal(this.versionsOf(group), version);
  }
}

const inGroup = (group, facts) => (machine) => (machine?.metadata.labels["oakum/group"] === group ? facts : {});

async function running(version, classSpec = clusterClass(), factsOf = () => ({})) {
  const sim = Object.assign(new ClusterWithFacts(), { factsOf });
  await sim.change(classSpec, cluster(version));
  sim.assertOn(version);
  return sim;
}

test("workers on cgroup v1 stop an upgrade over 1.34 to 1.35 before its first step, until they have v2", async () => {
  const sim = await running("1.33.4", clusterClass({ versions: ["1.33.4", "1.34.3", "1.35.2"] }));
  sim.factsOf = inGroup("jobs", { cgroupVersion: 1 });
  assert.deepEqual(await sim.change(undefined, cluster("1.35.2")), []);
  assert.equal(sim.readyReason(), "UnsupportedNodes");
  const { message, release } = sim.waitOf("UnsupportedNodes");
  for (const name of sim.namesOf("jobs")) assert.ok(message.includes(name), message);
  assert.match(message, /cannot be upgraded: Kubernetes 1.35.2 needs cgroup v2, not v1$/);
  assert.match(release, /^boot with systemd.unified_cgroup_hierarchy=1/);
  sim.factsOf = () => ({ cgroupVersion: 2 });
  sim.settle();
  sim.assertOn("1.35.2");
});

test("Debian 12's containerd goes to 1.34, and stops the upgrade to 1.35 until it has moved", async () => {
  const sim = await running("1.33.4");
  sim.setRuntime("jobs", "containerd://1.6.20~ds1");
  await sim.change(undefined, cluster("1.34.3"));
  sim.assertOn("1.34.3");
  assert.deepEqual(await sim.change(undefined, cluster("1.35.2")), []);
  const { message, release } = sim.waitOf("UnsupportedNodes");
  assert.match(message, /Kubernetes 1.35.2 needs containerd 1.7 or later, not 1.6.20$/);
  assert.match(release, /^set containerRuntime.version /);
  sim.setRuntime("jobs", "containerd://2.1.9");
  sim.assertOn("1.35.2");
});

test("where the runtime is unmanaged, the remedy is the administrator's", async () => {
  const sim = await running("1.34.3", clusterClass({ infrastructure: { unmanaged: ["containerRuntime"] } }));
  sim.setRuntime(CONTROL_PLANE, "containerd://1.6.20");
  await sim.change(undefined, cluster("1.35.2"));
  assert.match(sim.waitOf("UnsupportedNodes").release, /^upgrade containerd yourself/);
});

test("unsafeSkipVersionChecks lets an upgrade through, and a patch release of the running minor is not checked", async () => {
  const sim = await running("1.34.3");
  sim.setRuntime("jobs", "containerd://1.6.20");
  await sim.change(undefined, cluster("1.35.2", {}, { unsafeSkipVersionChecks: true }));
  await sim.change(undefined, cluster("1.35.3"));
  sim.assertOn("1.35.3");
});

test("a change of machines that makes them fit does not wait for the upgrade, but kubeadm's settings do", async () => {
  const factsOf = (machine) => inGroup("web", { cgroupVersion: machine?.spec.os === "debian-13" ? 2 : 1 })(machine);
  const sim = await running("1.34.3", clusterClass(), factsOf);
  const web = { machine: { ...MACHINE, os: "debian-13" }, bootstrap: { kubelet: { maxPods: 50 } } };
  const seen = new Set();
  await sim.change(clusterClass({}, web), cluster("1.35.2"), () => {
    for (const { spec } of sim.machinesOf("web"))
      if (spec.os === "debian-13") seen.add(`${spec.versions.kubelet} ${spec.bootstrap?.kubelet?.maxPods}`);
  });
  assert.deepEqual([...seen], ["1.34.3 undefined", "1.35.2 50"]);
  sim.assertOn("1.35.2");
});

test("a deferred group on cgroup v1 holds up nothing else, and is stopped when its turn comes", async () => {
  const sim = await running("1.34.3", clusterClass(), inGroup("jobs", { cgroupVersion: 1 }));
  await sim.change(undefined, cluster("1.35.2", { deferUpgrade: true }));
  sim.assertOn("1.35.2", [CONTROL_PLANE, "web"]);
  assert.deepEqual(await sim.change(undefined, cluster("1.35.2")), []);
  assert.deepEqual([sim.readyReason(), sim.versionsOf("jobs")], ["UnsupportedNodes", "1.34.3"]);
});

/** Fails the checks that `fails` picks, before the stand-ins let them pass. */
function failingChecks(sim, fails) {
  return () => {
    for (const { spec, status } of sim.all(kinds.operation)) {
      if (spec.node.action === NodeAction.CHECK && !status.finishedAt && fails(spec))
        Object.assign(status, { finishedAt: new Date(sim.nowMs), error: "its key expired" });
    }
  };
}

test("a worker with another package manager checks its own repository before the control plane moves", async () => {
  const sim = await running("1.33.4", clusterClass(), inGroup("jobs", { osFamily: "rhel" }));
  const refuse = failingChecks(sim, ({ host }) => sim.namesOf("jobs").includes(host));
  assert.deepEqual(await sim.change(undefined, cluster("1.34.3"), refuse), []);
  assert.match(sim.waits(), /OperationFailed: .*c-jobs-.*: its key expired/);
  assert.equal(sim.readyReason(), "OperationFailed");
  sim.settle();
  sim.assertOn("1.34.3");
});

test("a kubeadm that is missing on a worker's way is found before the worker is taken out of service", async () => {
  const sim = await running("1.32.3");
  for (const version of ["1.33.4", "1.34.3"]) await sim.change(undefined, cluster(version, { deferUpgrade: true }));
  const refuse = failingChecks(sim, ({ node }) => node.version === "1.33.4");
  assert.deepEqual(await sim.change(undefined, cluster("1.34.3"), refuse), []);
  assert.deepEqual(sim.claims(), {});
  assert.equal(sim.readyReason(), "OperationFailed");
  assert.match(sim.waitOf("OperationFailed").release, /^publish the packages of 1.33.4, or list another/);
  sim.settle();
  sim.assertOn("1.34.3");
});

test("a new cluster waits on hosts where its kubelet cannot start, unless the class lets it start there", async () => {
  const sim = Object.assign(new ClusterWithFacts(), { factsOf: () => ({ cgroupVersion: 1 }) });
  const steps = await sim.change(clusterClass(), cluster("1.35.2"));
  assert.ok(!steps.some((step) => /^(init|join)/.test(step)), steps.join());
  assert.equal(sim.readyReason(), "UnsupportedNodes");
  assert.match(sim.waits(), /c-control-plane-\w+ cannot join: Kubernetes 1.35.2 needs cgroup v2/);

  const controlPlane = { machine: MACHINE, bootstrap: { kubelet: { failCgroupV1: false } } };
  await running("1.35.2", clusterClass({ controlPlane }), inGroup(CONTROL_PLANE, { cgroupVersion: 1 }));
});

test("no upgrade goes past the newest supported minor, but a cluster that is there or below the oldest goes on", async () => {
  const sim = await running("1.37.0");
  assert.deepEqual(await sim.change(undefined, cluster("1.38.0")), []);
  assert.match(sim.waits(), /UnsupportedChange: Kubernetes 1.38.0 is outside .* supports, 1.30 to 1.37/);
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
  const sim = await running("1.28.3");
  async function warningsOf(version) {
    const resource = { ...sim.cluster, spec: { ...sim.cluster.spec, version } };
    const stored = { get: async (kind, _, name) => sim.table(kind).get(name), all: async (kind) => sim.all(kind) };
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

test("a Cluster that was written by hand does not adopt a cluster with a node that runs CRI-O", async () => {
  const sim = new ClusterWithFacts();
  await sim.apply(clusterClass(), cluster("1.33.4"));
  const caHash = `sha256:${"0".repeat(64)}`;
  sim.cluster.spec.adopt = caHash;
  const status = {
    conditions: [{ type: "Connected", status: ConditionStatus.TRUE }],
    kubernetes: { joined: true, node: "a", caHash, controlPlane: true, cluster: MIXED },
  };
  sim.put(kinds.host, kinds.host.complete({ metadata: { name: "a" }, status }));
  assert.deepEqual([sim.settle(), sim.readyReason()], [[], "UnsupportedNodes"]);
  assert.match(sim.waits(), REFUSAL);
  assert.deepEqual(sim.all(kinds.clusterInfrastructure), []);
});
