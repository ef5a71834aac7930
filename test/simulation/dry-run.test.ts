import assert from "node:assert/strict";
import { test } from "node:test";
import { dryRun } from "../../services/topology/plan/dry-run.js";
import { MACHINE, Trial } from "../support/world.js";

const place = async (machines) => machines;

async function backedUpHourly() {
  const trial = new Trial();
  const classSpec = { provisioner: "kubeadm", controlPlane: { machine: MACHINE } };
  await trial.apply(classSpec, { version: "1.33.4", backup: { every: "1h" } });
  return trial;
}

test("a dry run reaches its end, takes no backup, and leaves the cluster's spec as it was", async () => {
  const trial = await backedUpHourly();
  const { spec } = structuredClone(trial.cluster);
  const { steps, cutShort } = await dryRun(trial, "c", place, new AbortController().signal);
  assert.deepEqual([steps.map(({ action }) => action), cutShort], [["create", "init"], false]);
  assert.deepEqual([trial.cluster.spec, trial.cluster.status.backup], [spec, undefined]);
});

test("a dry run stops when its caller has gone", async () => {
  await assert.rejects(dryRun(await backedUpHourly(), "c", place, AbortSignal.abort()), { name: "AbortError" });
});
