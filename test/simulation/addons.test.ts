import assert from "node:assert/strict";
import { test } from "node:test";
import { NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { MACHINE, Trial } from "../support/world.js";

const text = (name) => `apiVersion: v1\nkind: Namespace\nmetadata: {name: ${name}}\n`;
const clusterClass = (addons, more = {}) => ({
  provisioner: "kubeadm",
  controlPlane: { machine: MACHINE },
  workers: { deployments: { name: "d", machine: MACHINE } },
  infrastructure: { addons },
  ...more,
});
const CLUSTER = { version: "1.34.1", workers: { deployments: { name: "w", class: "d", replicas: 2 } } };

/** Has the cluster refuse add-ons while `refusal` is set, and report `unavailable`. */
function watched() {
  const trial = Object.assign(new Trial(), { tasks: [], refusal: "", unavailable: [] });
  const model = trial.kubernetes("c");
  const run = model.run.bind(model);
  const viewFrom = model.viewFrom.bind(model);
  model.run = (operation, ...rest) => {
    if (operation.action === NodeAction.APPLY_ADDONS && !operation.addons.awaitAvailable) {
      const { apply, forget } = operation.addons;
      trial.tasks.push([...Object.keys(apply), ...forget.map((name) => `-${name}`)].join(" "));
      if (trial.refusal) throw new Error(trial.refusal);
    }
    return run(operation, ...rest);
  };
  model.viewFrom = (name) => viewFrom(name) && { ...viewFrom(name), unavailableAddons: trial.unavailable };
  trial.tasksFor = async (classSpec, clusterSpec) => {
    await trial.apply(classSpec, clusterSpec);
    trial.settle(0);
    return trial.tasks.splice(0);
  };
  return trial;
}

test("add-ons are applied once, again when they change, and forgotten when they go", async () => {
  const trial = watched();
  const a = { content: text("a") };
  const b = { content: text("b") };
  assert.deepEqual(await trial.tasksFor(clusterClass({ a, b }), CLUSTER), ["a b"]);
  assert.deepEqual(await trial.tasksFor(clusterClass({ a, b: { content: text("c") } })), ["b"]);
  assert.deepEqual(await trial.tasksFor(clusterClass({ b })), ["b -a"]);
  trial.settle();
  assert.deepEqual([trial.verdict(), trial.tasks, trial.all(kinds.operation)], ["MachinesReady", [], []]);
});

test("an edit that fails is named, and the text before it is applied again", async () => {
  const trial = watched();
  const good = clusterClass({ a: { content: text("a") } });
  await trial.tasksFor(good, CLUSTER);
  trial.refusal = "a: no such kind";
  await trial.tasksFor(clusterClass({ a: { content: text("b") } }));
  assert.match(trial.waits(), /applying the add-ons of c failed, and is tried again: a: no such kind/);
  trial.refusal = "";
  assert.deepEqual(await trial.tasksFor(good), ["a"]);
});

test("the step that applies an add-on names the hooks that were left out, also those in a Secret", async () => {
  const trial = watched();
  const hook = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: uninstall, annotations: {helm.sh/hook: pre-delete}}";
  await trial.apply(
    clusterClass({ open: { content: `${text("a")}---\n${hook}` }, plain: { content: text("b") } }),
    CLUSTER,
  );
  const [revision] = trial.all(kinds.clusterClassRevision);
  revision.spec.infrastructure.addons.sealed = { secret: { name: "chart", key: "manifests" } };
  const snapshotOf = trial.snapshotOf.bind(trial);
  trial.snapshotOf = (name) => ({ ...snapshotOf(name), outputOf: () => JSON.stringify({ sealed: ["Pod x/probe"] }) });

  const details = {};
  trial.settle(0, () => {
    for (const { kind, name, detail } of trial.plan.steps) if (kind === "Addon") details[name] = detail;
  });
  const without = "without Helm's delete, rollback and test hooks";
  assert.deepEqual(details, { open: `${without}: Job uninstall`, plain: "", sealed: `${without}: Pod x/probe` });
});

test("an unavailable add-on holds back Ready but no machine, and only until it has once been available", async () => {
  const trial = watched();
  trial.unavailable = ["kube-system/coredns"];
  await trial.apply(clusterClass({}), CLUSTER);
  trial.settle();
  assert.equal(trial.waits(), "AddonsPending: not available yet: kube-system/coredns");
  assert.equal(trial.cluster.status.readyMachines, 3);
  for (const unavailable of [[], ["kube-system/coredns"]]) {
    trial.unavailable = unavailable;
    trial.settle();
    assert.equal(trial.verdict(), "MachinesReady");
  }
});

test("a patch can add an add-on, and what it adds is checked", async () => {
  const trial = watched();
  const patched = clusterClass(
    {},
    {
      variables: { name: "manifest", schema: { type: "string" } },
      patches: {
        name: "extra",
        target: { infrastructure: true },
        operations: { op: "add", path: "/addons/extra", valueFrom: { expression: '{"content": manifest}' } },
      },
    },
  );
  const given = (manifest) => ({ ...CLUSTER, variables: { manifest } });
  assert.match(await trial.tryApply(patched, given("kind: Pod")), /addons.extra.content: .* needs an apiVersion/);
  assert.deepEqual(await trial.tasksFor(patched, given(text("a"))), ["extra"]);
});

for (const [infrastructure, problem] of [
  [{ addons: { a: {} } }, /addons.a: an add-on has content or secret/],
  [{ addons: { A_b: { content: text("a") } } }, /"A_b" is not a name/],
  [{ addons: { a: { secret: { name: "gone", key: "k" } } } }, /no Secret named "gone"/],
  [{ unmanaged: ["containerruntime"] }, /cannot be left alone.*containerRuntime/],
  [{ imageRepository: "r.example.com" }, /follows controlPlane.bootstrap.imageRepository/],
]) {
  test(`refused: ${problem.source}`, async () =>
    assert.match(await new Trial().tryApply(clusterClass({}, { infrastructure })), problem));
}
