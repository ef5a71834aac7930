// Which kubeadm runs where in an upgrade. No kubeadm of 1.35 or later is run here: the simulated cluster follows their
// source, in which only the `post-upgrade` phase of 1.35 removes `--pod-infra-container-image`.
import assert from "node:assert/strict";
import { test } from "node:test";
import { NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { MACHINE, Trial } from "../support/world.js";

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
async function poolSteps(trial, versions, ...specs) {
  let steps = [];
  for (const spec of specs) {
    await trial.apply(classSpec(versions), spec);
    steps = trial.settle();
  }
  assert.deepEqual([trial.verdict(), trial.refusals], ["MachinesReady", []], trial.waits());
  return steps.filter((step) => step.includes("jobs")).map((step) => step.replace(" jobs", ""));
}
const ONE_DRAIN = ["drain", "restart", "uncordon"];
const deferred = (version) => cluster(version, { deferUpgrade: true });

test("a worker that skips minors in place is upgraded by the kubeadm of each, and drained once", async () => {
  const versions = ["1.33.4", "1.34.1", "1.34.3", "1.35.2", "1.36.1"];
  const steps = await poolSteps(new Trial(), versions, cluster("1.33.4"), cluster("1.36.1"));
  assert.deepEqual(steps, ["upgrade 1.34.3", "upgrade 1.35.2", "upgrade 1.36.1", ...ONE_DRAIN]);
});

test("without listed versions, it takes the one that the control plane came from, or a minor's first", async () => {
  const specs = [cluster("1.33.4"), ...["1.34.3", "1.35.2", "1.36.1"].map(deferred), cluster("1.36.1")];
  const steps = await poolSteps(new Trial(), [], ...specs);
  assert.deepEqual(steps, ["upgrade 1.34.0", "upgrade 1.35.2", "upgrade 1.36.1", ...ONE_DRAIN]);
});

test("a worker that has joined with a later kubeadm never goes back to an earlier one", async () => {
  const trial = new Trial();
  const pinned = (version) => cluster("1.36.1", { version });
  const steps = await poolSteps(trial, [], pinned("1.33.4"), pinned("1.35.2"));
  assert.deepEqual(steps, ["upgrade 1.35.2", ...ONE_DRAIN]);
  assert.deepEqual(trial.machinesOf("jobs")[0].spec.versions, { kubeadm: "1.36.1", kubelet: "1.35.2" });
});

test("a kubeadm that cannot read the cluster's configuration is left out", async () => {
  const versions = ["1.29.9", "1.30.3", "1.31.2", "1.32.3"];
  const steps = await poolSteps(new Trial(), versions, cluster("1.29.9"), cluster("1.32.3"));
  assert.deepEqual(steps, ["upgrade 1.31.2", "upgrade 1.32.3", ...ONE_DRAIN]);
});

for (const replicas of [1, 3]) {
  test(`when ${replicas} are replaced, a new kubeadm upgrades the objects before an old machine goes`, async () => {
    const trial = new Trial();
    await poolSteps(trial, [], cluster("1.33.4", {}, replicas));
    await trial.apply(classSpec(), cluster("1.34.3", {}, replicas));
    const seen = new Set();
    trial.settle(10_000, () => {
      for (const { spec, status } of trial.all(kinds.operation)) {
        if (!status.finishedAt) continue;
        const kubeadm = trial.table(kinds.machine).get(spec.host)?.spec.versions.kubeadm;
        if (spec.node.action === NodeAction.UPGRADE_OBJECTS) seen.add(`objects by ${kubeadm}`);
        if (spec.node.action === NodeAction.REFRESH_ADDONS) seen.add(`add-ons by ${kubeadm}`);
      }
      if (trial.steps.includes("delete control-plane")) assert.ok(seen.has("objects by 1.34.3"));
    });
    assert.deepEqual([...seen], ["objects by 1.34.3", "add-ons by 1.34.3"]);
    assert.deepEqual([trial.verdict(), trial.all(kinds.operation)], ["MachinesReady", []]);
  });
}
