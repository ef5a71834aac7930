// Add-ons against the real API server.
import assert from "node:assert/strict";
import { test } from "node:test";
import { NodeAction } from "../../libs/api/index.js";
import { unless } from "../support/skip.js";
import { LoopbackControlPlane, obstacle } from "./loopback-control-plane.js";

function job(name, hook) {
  const spec = { restartPolicy: "Never", containers: [{ name, image: "none" }] };
  const metadata = { name, annotations: hook && { "helm.sh/hook": hook } };
  return JSON.stringify({ apiVersion: "batch/v1", kind: "Job", metadata, spec: { template: { spec } } });
}

const needsControlPlane = unless(obstacle);

test("a chart's delete, rollback and test hooks are reported and never applied", needsControlPlane, async (t) => {
  const plane = new LoopbackControlPlane();
  t.after(() => plane.stop());
  await plane.start();

  const content = [
    job("plain"),
    job("prepare", "pre-install,pre-upgrade"),
    job("uninstall", "pre-delete"),
    job("undo", "post-rollback"),
    job("probe", "test"),
  ].join("\n---\n");

  const output = await plane.run({
    node: { action: NodeAction.APPLY_ADDONS, addons: { apply: { chart: { content } } } },
  });
  const { items } = await plane.get("/apis/batch/v1/jobs");
  assert.deepEqual(
    items.map(({ metadata }) => metadata.name),
    ["plain", "prepare"],
  );
  assert.deepEqual(JSON.parse(output), { chart: ["Job uninstall", "Job undo", "Job probe"] });
});
