// The dry run behind `oakum plan`, which runs the planner to its end in a made-up world.
import assert from "node:assert/strict";
import { test } from "node:test";
import { dryRun } from "../../services/topology/plan/dry-run.js";
import { MACHINE, TestCluster } from "../support/test-cluster.js";

/** Stands in for the provisioner's choice of zones. */
const place = async (machines) => machines;

async function backedUpHourly() {
  const sim = new TestCluster();
  const classSpec = { provisioner: "kubeadm", controlPlane: { machine: MACHINE } };
  await sim.apply(classSpec, { version: "1.33.4", backup: { every: "1h" } });
  return sim;
}

test("a dry run reaches its end, takes no backup, and leaves the cluster's spec as it was", async () => {
  const sim = await backedUpHourly();
  const { spec } = structuredClone(sim.cluster);
  const { steps, cutShort } = await dryRun(sim, "c", place, new AbortController().signal);
  assert.deepEqual([steps.map(({ action }) => action), cutShort], [["create", "init"], false]);
  assert.deepEqual([sim.cluster.spec, sim.cluster.status.backup], [spec, undefined]);
});

test("a dry run stops when its caller has gone", async () => {
  await assert.rejects(dryRun(await backedUpHourly(), "c", place, AbortSignal.abort()), { name: "AbortError" });
});

// The provisioner may place each machine as soon as it is stored, and a dry run places them in the order of their
// names.
test("new machines are created in the order of their names, so that they get the zones that a plan showed", async () => {
  const sim = new TestCluster();
  const classSpec = { provisioner: "plain", workers: { deployments: [{ name: "web", machine: MACHINE }] } };
  await sim.apply(classSpec, { workers: { deployments: [{ name: "front", class: "web", replicas: 8 }] } });
  const requested = [];
  async function record(machines) {
    requested.push(...machines.map(({ metadata }) => metadata.name));
    return machines;
  }

  await dryRun(sim, "c", record, new AbortController().signal);
  assert.equal(requested.length, 8);
  assert.deepEqual(requested, requested.toSorted());
});
