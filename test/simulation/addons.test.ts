// When the planner has add-ons applied, and what admission refuses of them.
import assert from "node:assert/strict";
import { test } from "node:test";
import { NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { MACHINE, TestCluster } from "../support/test-cluster.js";

const namespace = (name) => `apiVersion: v1\nkind: Namespace\nmetadata: {name: ${name}}\n`;
const clusterClass = (addons, more = {}) => ({
  provisioner: "kubeadm",
  controlPlane: { machine: MACHINE },
  workers: { deployments: { name: "d", machine: MACHINE } },
  infrastructure: { addons },
  ...more,
});
const CLUSTER = { version: "1.34.1", workers: { deployments: { name: "w", class: "d", replicas: 2 } } };

class AddonCluster extends TestCluster {
  /** One entry for each operation that applied add-ons: their names, and `-NAME` for each that it forgot. */
  tasks = [];
  /** While this is set, applying add-ons fails with it. */
  refusal = "";
  /** The add-ons that the cluster reports as not available. */
  unavailable = [];

  constructor() {
    super();
    this.interceptOperations(({ action, addons }, run) => {
      if (action !== NodeAction.APPLY_ADDONS || addons.awaitAvailable) return run();
      this.tasks.push([...Object.keys(addons.apply), ...addons.forget.map((name) => `-${name}`)].join(" "));
      if (this.refusal) throw new Error(this.refusal);
      return run();
    });
    const kubernetes = this.kubernetes("c");
    const viewFrom = kubernetes.viewFrom.bind(kubernetes);
    kubernetes.viewFrom = (name) => {
      const view = viewFrom(name);
      return view && { ...view, unavailableAddons: this.unavailable };
    };
  }

  /** Applies an edit, and resolves to the tasks that it leads to at once. */
  async tasksFor(classSpec, clusterSpec) {
    await this.apply(classSpec, clusterSpec);
    this.settle(0);
    return this.tasks.splice(0);
  }
}

test("add-ons are applied once, again when they change, and forgotten when they go", async () => {
  const sim = new AddonCluster();
  const a = { content: namespace("a") };
  const b = { content: namespace("b") };
  assert.deepEqual(await sim.tasksFor(clusterClass({ a, b }), CLUSTER), ["a b"]);
  assert.deepEqual(await sim.tasksFor(clusterClass({ a, b: { content: namespace("c") } })), ["b"]);
  assert.deepEqual(await sim.tasksFor(clusterClass({ b })), ["b -a"]);
  sim.settle();
  assert.deepEqual([sim.readyReason(), sim.tasks, sim.all(kinds.operation)], ["MachinesReady", [], []]);
});

test("an edit that fails is named, and going back to the earlier text applies that again", async () => {
  const sim = new AddonCluster();
  const good = clusterClass({ a: { content: namespace("a") } });
  await sim.tasksFor(good, CLUSTER);
  sim.refusal = "a: no such kind";
  await sim.tasksFor(clusterClass({ a: { content: namespace("b") } }));
  assert.match(sim.waits(), /applying the add-ons of c failed, and is tried again: a: no such kind/);
  sim.refusal = "";
  assert.deepEqual(await sim.tasksFor(good), ["a"]);
});

test("the step that applies an add-on names the hooks that were left out, also those in a Secret", async () => {
  const sim = new AddonCluster();
  const hook = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: uninstall, annotations: {helm.sh/hook: pre-delete}}";
  await sim.apply(
    clusterClass({ open: { content: `${namespace("a")}---\n${hook}` }, plain: { content: namespace("b") } }),
    CLUSTER,
  );
  const [revision] = sim.all(kinds.clusterClassRevision);
  revision.spec.infrastructure.addons.sealed = { secret: { name: "chart", key: "manifests" } };
  sim.editSnapshots((snapshot) => ({ ...snapshot, outputOf: () => JSON.stringify({ sealed: ["Pod x/probe"] }) }));

  const details = {};
  sim.settle(0, () => {
    for (const { kind, name, detail } of sim.plan.steps) if (kind === "Addon") details[name] = detail;
  });
  const without = "without Helm's delete, rollback and test hooks";
  assert.deepEqual(details, { open: `${without}: Job uninstall`, plain: "", sealed: `${without}: Pod x/probe` });
});

test("an unavailable add-on holds back Ready but no machine, and only until it has once been available", async () => {
  const sim = new AddonCluster();
  sim.unavailable = ["kube-system/coredns"];
  await sim.apply(clusterClass({}), CLUSTER);
  sim.settle();
  assert.equal(sim.waits(), "AddonsPending: not available yet: kube-system/coredns");
  assert.equal(sim.cluster.status.readyMachines, 3);
  for (const unavailable of [[], ["kube-system/coredns"]]) {
    sim.unavailable = unavailable;
    sim.settle();
    sim.assertReady();
  }
});

test("a patch can add an add-on, and what it adds is checked", async () => {
  const sim = new AddonCluster();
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
  assert.match(await sim.tryApply(patched, given("kind: Pod")), /addons.extra.content: .* needs an apiVersion/);
  assert.deepEqual(await sim.tasksFor(patched, given(namespace("a"))), ["extra"]);
});

for (const [infrastructure, problem] of [
  [{ addons: { a: {} } }, /addons.a: an add-on has content or secret/],
  [{ addons: { A_b: { content: namespace("a") } } }, /"A_b" is not a name/],
  [{ addons: { a: { secret: { name: "gone", key: "k" } } } }, /no Secret named "gone"/],
  [{ unmanaged: ["containerruntime"] }, /cannot be left alone.*containerRuntime/],
  [{ imageRepository: "r.example.com" }, /follows controlPlane.bootstrap.imageRepository/],
]) {
  test(`admission refuses with: ${problem.source}`, async () =>
    assert.match(await new TestCluster().tryApply(clusterClass({}, { infrastructure })), problem));
}
