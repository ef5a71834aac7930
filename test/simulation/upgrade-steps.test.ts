// Which kubeadm runs where in an upgrade. No kubeadm of 1.35 or later is run here: the simulated cluster follows their
// source, in which only the `post-upgrade` phase of 1.35 removes `--pod-infra-container-image`.
import assert from "node:assert/strict";
import { test } from "node:test";
import { NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { MACHINE, TestCluster } from "../support/test-cluster.js";

const classSpec = (versions = []) => ({
  provisioner: "kubeadm",
  versions,
  controlPlane: { machine: MACHINE },
  workers: { pools: { name: "p", machine: MACHINE } },
});
const cluster = (version, pool = {}, replicas = 1) => ({
  version,
  controlPlane: { replicas },
  workers: { pools: [{ name: "jobs", class: "p", replicas: 1, ...pool }] },
});

/** Applies each spec in turn, and resolves to what the last one did to the pool. */
async function poolSteps(sim, versions, ...specs) {
  let steps = [];
  for (const spec of specs) {
    await sim.apply(classSpec(versions), spec);
    steps = sim.settle();
  }
  assert.deepEqual([sim.readyReason(), sim.refusals], ["MachinesReady", []], sim.waits());
  return steps.filter((step) => step.includes("jobs")).map((step) => step.replace(" jobs", ""));
}
const ONE_DRAIN = ["drain", "restart", "uncordon"];
const deferred = (version) => cluster(version, { deferUpgrade: true });

test("a worker that skips minors in place is upgraded by the kubeadm of each, and drained once", async () => {
  const versions = ["1.33.4", "1.34.1", "1.34.3", "1.35.2", "1.36.1"];
  const steps = await poolSteps(new TestCluster(), versions, cluster("1.33.4"), cluster("1.36.1"));
  assert.deepEqual(steps, ["upgrade 1.34.3", "upgrade 1.35.2", "upgrade 1.36.1", ...ONE_DRAIN]);
});

test("without listed versions, a worker passes through the version that the control plane came from, or a minor's first", async () => {
  const specs = [cluster("1.33.4"), ...["1.34.3", "1.35.2", "1.36.1"].map(deferred), cluster("1.36.1")];
  const steps = await poolSteps(new TestCluster(), [], ...specs);
  assert.deepEqual(steps, ["upgrade 1.34.0", "upgrade 1.35.2", "upgrade 1.36.1", ...ONE_DRAIN]);
});

test("a worker that has joined with a later kubeadm never goes back to an earlier one", async () => {
  const sim = new TestCluster();
  const pinned = (version) => cluster("1.36.1", { version });
  const steps = await poolSteps(sim, [], pinned("1.33.4"), pinned("1.35.2"));
  assert.deepEqual(steps, ["upgrade 1.35.2", ...ONE_DRAIN]);
  assert.deepEqual(sim.machinesOf("jobs")[0].spec.versions, { kubeadm: "1.36.1", kubelet: "1.35.2" });
});

test("a kubeadm that cannot read the cluster's configuration is left out", async () => {
  const versions = ["1.29.9", "1.30.3", "1.31.2", "1.32.3"];
  const steps = await poolSteps(new TestCluster(), versions, cluster("1.29.9"), cluster("1.32.3"));
  assert.deepEqual(steps, ["upgrade 1.31.2", "upgrade 1.32.3", ...ONE_DRAIN]);
});

for (const replicas of [1, 3]) {
  test(`when a control plane of ${replicas} is replaced, a new kubeadm upgrades the objects before an old machine goes`, async () => {
    const sim = new TestCluster();
    await poolSteps(sim, [], cluster("1.33.4", {}, replicas));
    await sim.apply(classSpec(), cluster("1.34.3", {}, replicas));
    const seen = new Set();
    sim.settle(10_000, () => {
      for (const { spec } of sim.all(kinds.operation).filter(({ status }) => status.finishedAt)) {
        const kubeadm = sim.machine(spec.host)?.spec.versions.kubeadm;
        if (spec.node.action === NodeAction.UPGRADE_OBJECTS) seen.add(`objects by ${kubeadm}`);
        if (spec.node.action === NodeAction.REFRESH_ADDONS) seen.add(`add-ons by ${kubeadm}`);
      }
      if (sim.steps.includes("delete control-plane")) assert.ok(seen.has("objects by 1.34.3"));
    });
    assert.deepEqual([...seen], ["objects by 1.34.3", "add-ons by 1.34.3"]);
    assert.deepEqual([sim.readyReason(), sim.all(kinds.operation)], ["MachinesReady", []]);
  });
}
