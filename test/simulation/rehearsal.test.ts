import assert from "node:assert/strict";
import { test } from "node:test";
import { rehearse } from "../../services/topology/plan/rehearse.js";
import { MACHINE, Trial } from "../support/world.js";

const place = async (machines) => machines;

async function backedUpHourly() {
  const trial = new Trial();
  const pattern = { provisioner: "kubeadm", controlPlane: { machine: MACHINE } };
  await trial.apply(pattern, { version: "1.33.4", backup: { every: "1h" } });
  return trial;
}

test("a rehearsal reaches its end, takes no backup, and leaves the cluster's spec as it was", async () => {
  const trial = await backedUpHourly();
  const { spec } = structuredClone(trial.cluster);
  const { steps, cutShort } = await rehearse(trial, "c", place, new AbortController().signal);
  assert.deepEqual([steps.map(({ action }) => action), cutShort], [["create", "init"], false]);
  assert.deepEqual([trial.cluster.spec, trial.cluster.status.backup], [spec, undefined]);
});

test("a rehearsal stops when its caller has gone", async () => {
  await assert.rejects(rehearse(await backedUpHourly(), "c", place, AbortSignal.abort()), { name: "AbortError" });
});
