// Which edits of a group's template replace machines, and which its machines take as they run.
import assert from "node:assert/strict";
import { test } from "node:test";
import { MachineClass, NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { MACHINE, Trial } from "../support/world.js";

const CP = "control-plane";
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
  const trial = new Trial();
  trial.put(kinds.hostProfile, kinds.hostProfile.complete({ metadata: { name: "tools", project: "default" } }));
  await trial.apply(classSpec, clusterSpec);
  trial.settle();
  assert.equal(trial.verdict(), "MachinesReady", trial.waits());
  return trial;
}
const hostProfiles = (trial) => trial.all(kinds.host).map(({ spec }) => spec.profiles.join());
const deletions = (steps) => steps.filter((step) => step.startsWith("delete")).sort();

test("a profile reaches the hosts of every kind of group, and leaves them again, with no step on any machine", async () => {
  const trial = await running();
  for (const profiles of [["tools"], []]) {
    await trial.apply(clusterClass({ profiles }));
    trial.look();
    const neverReadyEarly = () =>
      assert.ok(trial.verdict() !== "MachinesReady" || hostProfiles(trial).every((names) => names === profiles.join()));
    assert.deepEqual([trial.settle(10_000, neverReadyEarly), trial.verdict()], [[], "MachinesReady"]);
    assert.deepEqual([hostProfiles(trial), trial.all(kinds.machineSet).length], [Array(7).fill(profiles.join()), 3]);
  }
});

test("a group that is kept on its version takes a new profile all the same", async () => {
  const trial = await running();
  await trial.apply(undefined, topology({ deferUpgrade: true }, { version: "1.33.2" }));
  trial.settle();
  await trial.apply(clusterClass({ profiles: ["tools"] }));
  assert.deepEqual([trial.settle(), trial.versionsOf("web")], [[], "1.33.1"]);
  assert.deepEqual(hostProfiles(trial), Array(7).fill("tools"));
});

test("new zones replace only the machines that are outside them", async () => {
  const trial = await running();
  await trial.apply(undefined, topology({ zones: ["a", "b"] }));
  assert.deepEqual(deletions(trial.settle()), ["delete web"]);
  assert.ok(trial.machinesOf("web").every(({ status }) => status.zone !== "c"));
  await trial.apply(undefined, topology());
  assert.deepEqual([trial.settle(), trial.verdict()], [[], "MachinesReady"]);
});

test("the role worker only takes the control plane's taint off its nodes", async () => {
  const trial = await running();
  await trial.apply(clusterClass({}, { roles: [CP, "worker"] }));
  const taints = new Map();
  const steps = trial.settle(10_000, () => {
    for (const { node } of trial.all(kinds.operation).map(({ spec }) => spec))
      if (node.action === NodeAction.SETTLE)
        taints.set(node.node, [node.previousBootstrap.taints.length, node.bootstrap.taints.length]);
  });
  assert.deepEqual([steps, trial.verdict(), [...taints.values()]], [[], "MachinesReady", Array(3).fill([1, 0])]);
  assert.ok(trial.machinesOf(CP).every(({ spec }) => spec.roles.includes("worker")));
});

const REPLACING = {
  constraints: { cores: 4 },
  os: "debian-13",
  placement: "rack-2",
  ...VOLUMES,
  instanceProfiles: { nest: { config: { a: "b" } } },
  bindings: { admin: "lan" },
};

test("whatever an instance is made with replaces it", async () => {
  // A field that is added to the API must be decided on. The other two have tests of their own.
  assert.deepEqual(
    Object.keys(MachineClass.create()).sort(),
    [...Object.keys(REPLACING), "provider", "hostSelector"].sort(),
  );
  const trial = await running(clusterClass(), topology({ replicas: 1 }, { controlPlane: { replicas: 1 } }));
  const fields = {};
  for (const [field, value] of Object.entries(REPLACING)) {
    fields[field] = value;
    await trial.apply(clusterClass(withMachine(fields), {}));
    assert.deepEqual(deletions(trial.settle()), ["delete jobs", "delete web"], field);
  }
});

test("machines with volumes go before their successors are made, except in a control plane of one", async () => {
  const larger = clusterClass(withMachine({ ...VOLUMES, constraints: { cores: 4 } }));
  const orderIn = (steps, group) =>
    steps
      .filter((step) => new RegExp(`^(create|delete) ${group}`).test(step))
      .map((step) => step[0])
      .join("");
  for (const [replicas, order] of [
    [3, "dcdcdc"],
    [1, "cd"],
  ]) {
    const trial = await running(clusterClass(withMachine(VOLUMES)), topology({}, { controlPlane: { replicas } }));
    await trial.apply(larger);
    const clearsEtcd = new Set();
    const steps = trial.settle(10_000, () => {
      for (const { node } of trial.all(kinds.operation).map(({ spec }) => spec))
        if (node.action === NodeAction.JOIN && node.force) clearsEtcd.add(node.node);
    });
    assert.deepEqual(clearsEtcd, new Set(trial.machinesOf(CP).map(({ metadata }) => metadata.name)));
    assert.deepEqual([orderIn(steps, CP), orderIn(steps, "web"), trial.refusals], [order, "dcdcdc", []]);
    assert.equal(trial.verdict(), "MachinesReady");
  }
});
