// Which edits of a group's template replace machines, and which its machines take as they run.
import assert from "node:assert/strict";
import { test } from "node:test";
import { MachineClass, NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { CONTROL_PLANE, MACHINE, TestCluster } from "../support/test-cluster.js";

const VOLUMES = { volumes: { data: { size: "1GiB" } } };
const clusterClass = (group = {}, controlPlane = group) => ({
  provisioner: "kubeadm",
  controlPlane: { machine: MACHINE, ...controlPlane },
  workers: { deployments: { name: "d", machine: MACHINE, ...group }, pools: { name: "p", machine: MACHINE, ...group } },
});
const topology = (web = {}, more = {}) => ({
  version: "1.33.1",
  controlPlane: { replicas: 3 },
  workers: { deployments: [{ name: "web", class: "d", replicas: 3, ...web }], pools: [{ name: "jobs", class: "p" }] },
  ...more,
});
const withMachine = (fields) => ({ machine: { ...MACHINE, ...fields } });

async function running(classSpec = clusterClass(), clusterSpec = topology()) {
  const sim = new TestCluster();
  sim.put(kinds.hostProfile, kinds.hostProfile.complete({ metadata: { name: "tools", project: "default" } }));
  return sim.bringUp(classSpec, clusterSpec);
}
const hostProfiles = (sim) => sim.all(kinds.host).map(({ spec }) => spec.profiles.join());
const deletions = (steps) => steps.filter((step) => step.startsWith("delete")).sort();

test("a profile reaches the hosts of every kind of group, and leaves them again, with no step on any machine", async () => {
  const sim = await running();
  for (const profiles of [["tools"], []]) {
    await sim.apply(clusterClass({ profiles }));
    sim.planOnce();
    const neverReadyEarly = () =>
      assert.ok(sim.readyReason() !== "MachinesReady" || hostProfiles(sim).every((names) => names === profiles.join()));
    assert.deepEqual([sim.settle(10_000, neverReadyEarly), sim.readyReason()], [[], "MachinesReady"]);
    assert.deepEqual([hostProfiles(sim), sim.all(kinds.machineSet).length], [Array(7).fill(profiles.join()), 3]);
  }
});

test("a group that is kept on its version takes a new profile all the same", async () => {
  const sim = await running();
  await sim.apply(undefined, topology({ deferUpgrade: true }, { version: "1.33.2" }));
  sim.settle();
  await sim.apply(clusterClass({ profiles: ["tools"] }));
  assert.deepEqual([sim.settle(), sim.versionsOf("web")], [[], "1.33.1"]);
  assert.deepEqual(hostProfiles(sim), Array(7).fill("tools"));
});

test("new zones replace only the machines that are outside them", async () => {
  const sim = await running();
  await sim.apply(undefined, topology({ zones: ["a", "b"] }));
  assert.deepEqual(deletions(sim.settle()), ["delete web"]);
  assert.ok(sim.machinesOf("web").every(({ status }) => status.zone !== "c"));
  await sim.apply(undefined, topology());
  assert.deepEqual([sim.settle(), sim.readyReason()], [[], "MachinesReady"]);
});

test("the role worker only takes the control plane's taint off its nodes", async () => {
  const sim = await running();
  await sim.apply(clusterClass({}, { roles: [CONTROL_PLANE, "worker"] }));
  const taints = new Map();
  const steps = sim.settle(10_000, () => {
    for (const {
      spec: { node },
    } of sim.operationsOf(NodeAction.SETTLE)) {
      taints.set(node.node, [node.previousBootstrap.taints.length, node.bootstrap.taints.length]);
    }
  });
  assert.deepEqual([steps, sim.readyReason(), [...taints.values()]], [[], "MachinesReady", Array(3).fill([1, 0])]);
  assert.ok(sim.machinesOf(CONTROL_PLANE).every(({ spec }) => spec.roles.includes("worker")));
});

/** A new value for each field of `machine` whose change replaces the machine. */
const REPLACING = {
  constraints: { cores: 4 },
  os: "debian-13",
  placement: "rack-2",
  ...VOLUMES,
  instanceProfiles: { nest: { config: { a: "b" } } },
  bindings: { admin: "lan" },
};

test("a change of anything that an instance is made with replaces its machine", async () => {
  // This fails when the API gets a new field, so that someone decides about it. The other two have tests of their own.
  assert.deepEqual(
    Object.keys(MachineClass.create()).sort(),
    [...Object.keys(REPLACING), "provider", "hostSelector"].sort(),
  );
  const sim = await running(clusterClass(), topology({ replicas: 1 }, { controlPlane: { replicas: 1 } }));
  const fields = {};
  for (const [field, value] of Object.entries(REPLACING)) {
    fields[field] = value;
    await sim.apply(clusterClass(withMachine(fields), {}));
    assert.deepEqual(deletions(sim.settle()), ["delete jobs", "delete web"], field);
  }
});

test("machines with volumes go before their successors are made, except in a control plane of one", async () => {
  const larger = clusterClass(withMachine({ ...VOLUMES, constraints: { cores: 4 } }));
  /** Returns `c` for each creation in a group and `d` for each deletion, in their order. */
  const orderIn = (steps, group) =>
    steps
      .filter((step) => new RegExp(`^(create|delete) ${group}`).test(step))
      .map((step) => step[0])
      .join("");
  for (const [replicas, order] of [
    [3, "dcdcdc"],
    [1, "cd"],
  ]) {
    const sim = await running(clusterClass(withMachine(VOLUMES)), topology({}, { controlPlane: { replicas } }));
    await sim.apply(larger);
    const clearsEtcd = new Set();
    const steps = sim.settle(10_000, () => {
      for (const { node } of sim.all(kinds.operation).map(({ spec }) => spec))
        if (node.action === NodeAction.JOIN && node.force) clearsEtcd.add(node.node);
    });
    assert.deepEqual(clearsEtcd, new Set(sim.namesOf(CONTROL_PLANE)));
    assert.deepEqual([orderIn(steps, CONTROL_PLANE), orderIn(steps, "web"), sim.refusals], [order, "dcdcdc", []]);
    sim.assertReady();
  }
});
