// The planner's decisions, on a cluster in memory that refuses what a real one would.
import assert from "node:assert/strict";
import { test } from "node:test";
import { NodeAction, NodeOperation } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { MACHINE, Trial } from "../support/world.js";

const CP = "control-plane";
const MINUTE = 60_000;
const CHECK = { unhealthyConditions: { type: "Ready", status: "Unknown", timeout: "5m" } };
const clusterClass = (more = {}, group = {}, controlPlane = {}) => ({
  provisioner: "kubeadm",
  controlPlane: { machine: MACHINE, ...controlPlane },
  workers: { deployments: { name: "d", machine: MACHINE, ...group }, pools: { name: "p", machine: MACHINE } },
  ...more,
});
const topology = (version, deployments = [{}], more = {}) => ({
  version,
  controlPlane: { replicas: 3 },
  workers: { deployments: deployments.map((group, at) => ({ name: `w${at}`, class: "d", ...group })) },
  ...more,
});
async function running(classSpec, clusterSpec) {
  const trial = new Trial();
  await trial.apply(classSpec, clusterSpec);
  trial.settle();
  assert.equal(trial.verdict(), "MachinesReady", trial.waits());
  trial.hookCalls.length = 0;
  return trial;
}
const only = (steps, action) =>
  steps.filter((step) => step.startsWith(action)).map((step) => step.slice(action.length + 1));
const nameIn = (trial, group, at = 0) => trial.machinesOf(group)[at].metadata.name;
const VERSIONS = ["1.30.0", "1.31.0", "1.31.2", "1.32.1", "1.33.1", "1.34.1", "1.34.2"];

test("1.30 → 1.34 takes each minor on the control plane, stops workers only at the skew, and calls the hooks in order", async () => {
  const trial = await running(
    clusterClass({ versions: VERSIONS }),
    topology("1.30.0", [{}], { controlPlane: { replicas: 1 } }),
  );
  await trial.apply(undefined, topology("1.34.1", [{}], { controlPlane: { replicas: 1 } }));
  assert.deepEqual(only(trial.settle(), "create"), [
    `${CP} 1.31.2`,
    `${CP} 1.32.1`,
    `${CP} 1.33.1`,
    "w0 1.33.1",
    `${CP} 1.34.1`,
    "w0 1.34.1",
  ]);
  const step = (version) => [`BeforeControlPlaneUpgrade ${version}`, `AfterControlPlaneUpgrade ${version}`];
  const workers = (version) => [...step(version), `BeforeWorkersUpgrade ${version}`, `AfterWorkersUpgrade ${version}`];
  assert.deepEqual(trial.hookCalls, [
    "BeforeClusterUpgrade 1.34.1",
    ...step("1.31.2"),
    ...step("1.32.1"),
    ...workers("1.33.1"),
    ...workers("1.34.1"),
    "AfterClusterUpgrade 1.34.1",
  ]);
  assert.deepEqual([trial.refusals, trial.cluster.status.owedHooks, trial.all(kinds.operation)], [[], [], []]);
});

for (const [hook, held] of [
  ["BeforeClusterUpgrade", "1.33.1 1.33.1"],
  ["BeforeControlPlaneUpgrade", "1.33.1 1.33.1"],
  ["AfterControlPlaneUpgrade", "1.34.1 1.33.1"],
  ["BeforeWorkersUpgrade", "1.34.1 1.33.1"],
  ["AfterWorkersUpgrade", "1.34.1 1.34.1"],
  ["AfterClusterUpgrade", "1.34.1 1.34.1"],
]) {
  test(`${hook} holds back what it should, and is not asked again before its time`, async () => {
    const trial = await running(clusterClass(), topology("1.33.1"));
    trial.reply = (question) => ({ failed: false, message: "no", retryAfterSeconds: question.hook === hook ? 600 : 0 });
    await trial.apply(undefined, topology("1.34.1"));
    trial.settle(5 * MINUTE);
    assert.deepEqual(
      [`${trial.versionsOf(CP)} ${trial.versionsOf("w0")}`, trial.verdict()],
      [held, "LifecycleHookBlocking"],
    );
    assert.equal(trial.hookCalls.filter((call) => call.startsWith(`${hook} `)).length, 1);
    assert.match(await trial.tryApply(undefined, topology("1.35.0")), /the move to 1.34.1 is unfinished/);
    trial.reply = () => ({ failed: false, message: "", retryAfterSeconds: 0 });
    trial.settle(10 * MINUTE);
    assert.deepEqual([trial.versionsOf("w0"), trial.verdict()], ["1.34.1", "MachinesReady"]);
  });
}

test("a deferred group still scales, holds up no next change, and stalls the control plane only at the skew", async () => {
  const at = (version, replicas = 1) => topology(version, [{ deferUpgrade: true, replicas }, {}]);
  const trial = await running(clusterClass({ versions: VERSIONS }), at("1.30.0"));
  await trial.apply(undefined, at("1.32.1"));
  trial.settle();
  await trial.apply(undefined, at("1.32.1", 2));
  assert.deepEqual([trial.settle(), trial.verdict()], [["create w0 1.30.0", "join w0 1.32.1"], "MachinesReady"]);
  await trial.apply(undefined, at("1.34.1", 2));
  trial.settle();
  assert.deepEqual(
    [trial.versionsOf(CP), trial.versionsOf("w0"), trial.verdict()],
    ["1.33.1", "1.30.0", "UpgradeDeferred"],
  );
  await trial.apply(undefined, topology("1.34.1", [{ replicas: 2 }, {}]));
  trial.settle();
  assert.deepEqual([trial.versionsOf("w0"), trial.versionsOf("w1"), trial.refusals], ["1.34.1", "1.34.1", []]);
});

test("a pinned group stays within the skew, and a held sequence holds those after it", async () => {
  const groups = [{ version: "1.31.0" }, {}, { holdUpgradeSequence: true }, {}];
  const trial = await running(clusterClass(), topology("1.33.1", groups));
  await trial.apply(undefined, topology("1.34.1", groups));
  trial.settle();
  assert.deepEqual(["w0", "w1", "w2", "w3"].map(trial.versionsOf), ["1.31.0", "1.34.1", "1.33.1", "1.33.1"]);
  assert.match(trial.waits(), /w3 stays on 1.33.1, because of holdUpgradeSequence on w2/);
  assert.match(
    await trial.tryApply(undefined, topology("1.35.0", groups)),
    /deployments\[0\].version: must be at most the cluster's 1.35.0, and at most 3 minors below/,
  );
  assert.match(
    await trial.tryApply(undefined, topology("1.34.1", [{}, { version: "1.33.1" }])),
    /cannot be downgraded/,
  );
});

test("a change is withdrawn only while no machine has taken it, and a higher patch is taken at any time", async () => {
  const trial = await running(clusterClass(), topology("1.33.1"));
  await trial.apply(undefined, topology("1.34.1"));
  while (trial.all(kinds.controlPlane)[0].spec.version !== "1.34.1")
    for (const happen of [...trial.events("c"), () => trial.look()]) happen();
  await trial.apply(undefined, topology("1.33.1"));
  assert.deepEqual([trial.settle(), trial.verdict()], [[], "MachinesReady"]);

  await trial.apply(undefined, topology("1.34.1"));
  while (trial.machinesOf(CP).length === 3) for (const happen of [...trial.events("c"), () => trial.look()]) happen();
  assert.match(await trial.tryApply(undefined, topology("1.33.1")), /lower than 1.34.1, which machines have taken/);
  await trial.apply(undefined, topology("1.34.2"));
  assert.deepEqual(only(trial.settle(), "create w0"), ["1.34.2"]);
});

test("in place, kubeadm runs before the drain, and a group's other changes wait for its upgrade", async () => {
  const inPlace = { strategy: { type: "InPlace" } };
  const trial = await running(clusterClass({}, {}, inPlace), topology("1.33.1"));
  await trial.apply(
    clusterClass({}, { machine: { ...MACHINE, constraints: { cores: 8 } } }, inPlace),
    topology("1.34.1"),
  );
  const one = [`upgrade ${CP} 1.34.1`, `drain ${CP}`, `restart ${CP}`, `uncordon ${CP}`];
  assert.deepEqual(trial.settle(), [
    ...one,
    ...one,
    ...one,
    "create w0 1.34.1",
    "join w0 1.34.1",
    "drain w0",
    "delete w0",
  ]);
});

test("a group is still spread over the zones after an upgrade has replaced it", async () => {
  const trial = await running(clusterClass(), topology("1.33.1", [{ replicas: 3 }]));
  await trial.apply(undefined, topology("1.34.1", [{ replicas: 3 }]));
  trial.settle();
  for (const group of [CP, "w0"]) {
    const zones = trial.machinesOf(group).map(({ status }) => status.zone);
    assert.deepEqual([trial.versionsOf(group), zones.sort()], ["1.34.1", ["a", "b", "c"]]);
  }
});

test("paused and holdUpgrade stop work and say so, and paused outlasts an apply that leaves it out", async () => {
  const trial = await running(clusterClass(), topology("1.33.1"));
  await trial.apply(undefined, topology("1.33.1", [{ replicas: 2 }], { paused: true }));
  await trial.apply(undefined, topology("1.33.1", [{ replicas: 3 }]));
  assert.deepEqual([trial.settle(), trial.verdict()], [[], "Paused"]);
  await trial.apply(undefined, topology("1.34.1", [{ replicas: 3 }], { paused: false, holdUpgrade: true }));
  assert.deepEqual([only(trial.settle(), "create"), trial.verdict()], [["w0 1.33.1", "w0 1.33.1"], "UpgradeHeld"]);
});

test("a dead control-plane machine loses its member before another is added, and never at the cost of the quorum", async () => {
  const trial = await running(clusterClass({}, {}, { healthCheck: CHECK }), topology("1.33.1", [{ replicas: 3 }]));
  trial.power(nameIn(trial, CP), false);
  assert.deepEqual(trial.settle(4 * MINUTE), []);
  assert.deepEqual(trial.settle(2 * MINUTE), [
    `drain ${CP}`,
    `leave ${CP}`,
    `delete ${CP}`,
    `create ${CP} 1.33.1`,
    `join ${CP} 1.33.1`,
  ]);

  for (const at of [0, 1]) trial.power(nameIn(trial, CP, at), false);
  assert.deepEqual([trial.settle(60 * MINUTE), trial.refusals], [[], []]);
  assert.match(trial.waits(), /ControlPlaneSilent/);
});

test("with one of three dead, deleting a healthy one waits, and nothing is upgraded", async () => {
  const trial = await running(clusterClass(), topology("1.33.1"));
  trial.power(nameIn(trial, CP), false);
  trial.settle();
  trial.machinesOf(CP)[1].metadata.deletingSince = new Date(trial.nowMs);
  await trial.apply(undefined, topology("1.34.1"));
  assert.deepEqual(trial.settle(MINUTE), []);
  assert.match(trial.waits(), /ControlPlaneUnsettled/);
});

test("a control-plane machine that is deleted while the control plane grows holds nothing up", async () => {
  const trial = await running(clusterClass(), topology("1.33.1"));
  const [deleted] = trial.machinesOf(CP);
  deleted.metadata.deletingSince = new Date(trial.nowMs);
  await trial.apply(undefined, topology("1.33.1", [{}], { controlPlane: { replicas: 5 } }));
  const steps = trial.settle();
  assert.deepEqual([only(steps, "create").length, only(steps, "delete"), trial.verdict()], [3, [CP], "MachinesReady"]);
});

test("hosts that fell silent with most others get time to follow them back", async () => {
  const healthCheck = { unhealthyConditions: { type: "Connected", status: "False", timeout: "1m" } };
  const trial = await running(clusterClass({}, { healthCheck }), topology("1.33.1", [{ replicas: 5 }]));
  const [last, ...others] = trial.machinesOf("w0").map(({ metadata }) => metadata.name);
  for (const name of [last, ...others]) trial.power(name, false);
  assert.deepEqual(trial.settle(10 * MINUTE), []);
  for (const name of others) trial.power(name, true);
  assert.deepEqual(trial.settle(MINUTE), []);
  assert.match(trial.waits(), new RegExp(`Reconnecting: ${last}`));
  assert.deepEqual(only(trial.settle(2 * MINUTE), "delete"), ["w0"]);
});

test("a member that a failed join left behind is removed by its peer URL, so that the next can join", async () => {
  const trial = await running(clusterClass(), topology("1.33.1"));
  const stray = NodeOperation.fromPartial({ action: NodeAction.ADD_MEMBER, peerUrl: "https://192.0.2.9:2380" });
  trial.kubernetes("c").run(stray, { name: nameIn(trial, CP) }, "", trial.nowMs);
  trial.settle();
  await trial.apply(undefined, topology("1.33.1", [{}], { controlPlane: { replicas: 5 } }));
  trial.settle();
  assert.deepEqual(
    [trial.kubernetes("c").contents.members.map(({ learner }) => learner), trial.refusals],
    [Array(5).fill(false), []],
  );
});

test("silence during the first start never leads to a second one", async () => {
  const trial = new Trial();
  await trial.apply(clusterClass(), topology("1.33.1"));
  while (!trial.steps.includes(`init ${CP} 1.33.1`))
    for (const happen of [...trial.events("c"), () => trial.look()]) happen();
  const [init] = trial.all(kinds.operation).filter(({ spec }) => spec.node.action === NodeAction.INIT);
  trial.dead.add(init.spec.host);
  const steps = trial.settle(60 * MINUTE).filter((step) => !step.startsWith("create"));
  assert.deepEqual(steps, [`init ${CP} 1.33.1`]);
  assert.match(trial.waits(), new RegExp(`${init.spec.host} has the turn`));
});

test("the brake, a report-only check and the retry limit each keep a dead worker, and say so", async () => {
  for (const [more, dead, reason] of [
    [{ maxUnhealthy: 1 }, 2, /TooManyUnhealthy: .* 2 of 3 in w0 are not healthy, and maxUnhealthy is 1/],
    [{ reportOnly: true }, 1, /only reports/],
  ]) {
    const trial = await running(
      clusterClass({}, { healthCheck: { ...CHECK, ...more } }),
      topology("1.33.1", [{ replicas: 3 }]),
    );
    for (let at = 0; at < dead; at++) trial.power(nameIn(trial, "w0", at), false);
    assert.deepEqual(trial.settle(60 * MINUTE), []);
    assert.match(trial.waits(), reason);
  }
  const trial = await running(clusterClass({}, { healthCheck: { ...CHECK, maxRetries: 1 } }), topology("1.33.1"));
  const replaced = () => trial.power(nameIn(trial, "w0"), false) ?? trial.settle(6 * MINUTE).includes("delete w0");
  assert.deepEqual([replaced(), replaced(), replaced()], [true, true, false]);
  assert.match(trial.waits(), /RetriesUsed/);
});

test("the simulated cluster refuses a second init, skew, and a lost quorum", async () => {
  const trial = await running(clusterClass(), topology("1.30.0"));
  const cluster = trial.kubernetes("c");
  const run = (action, fields, runner) => () =>
    cluster.run(
      NodeOperation.fromPartial({ action, ...fields }),
      { name: nameIn(trial, CP), ...runner },
      "token for x",
      0,
    );
  assert.throws(run(NodeAction.INIT, { node: "x", version: "1.30.0" }, { kubeadm: "1.30.0" }), /initialised already/);
  assert.throws(run(NodeAction.UPGRADE, { version: "1.32.0" }, { kubeadm: "1.32.0" }), /skips a minor/);
  run(NodeAction.INVITE, { node: "x" })();
  assert.throws(run(NodeAction.JOIN, { node: "x" }, { kubeadm: "1.30.0", kubelet: "1.31.0" }), /outside the skew/);
  assert.throws(
    run(NodeAction.JOIN, { node: "x" }, { kubeadm: "1.29.0", kubelet: "1.29.0" }),
    /joining needs kubeadm 1.30.0/,
  );
  trial.power(nameIn(trial, CP, 1), false);
  const healthy = cluster.contents.members.find(({ name }) => name === nameIn(trial, CP, 2));
  assert.throws(run(NodeAction.REMOVE_MEMBER, { peerUrl: healthy.peerUrl }), /unhealthy cluster/);
});

test("a cluster is never Ready for an edit before its machines have followed it", async () => {
  const trial = await running(clusterClass(), topology("1.33.1", [{}], { controlPlane: { replicas: 1 } }));
  const larger = clusterClass({}, { machine: { ...MACHINE, constraints: { cores: 8 } } });
  for (const [classSpec, version] of [
    [larger, "1.33.1"],
    [undefined, "1.33.4"],
  ]) {
    const old = nameIn(trial, "w0");
    await trial.apply(classSpec, topology(version, [{}], { controlPlane: { replicas: 1 } }));
    trial.settle(10_000, () => assert.ok(trial.verdict() !== "MachinesReady" || nameIn(trial, "w0") !== old, version));
    assert.equal(trial.verdict(), "MachinesReady");
  }
});

test("a host that enrols before its provider's answer is stored does not join, as it has no address yet", async () => {
  const trial = await running(clusterClass(), topology("1.30.0", [], { controlPlane: { replicas: 1 } }));
  await trial.apply(undefined, topology("1.30.0", []));
  const newcomer = () => trial.machinesOf(CP)[1];
  while (!newcomer()) trial.look();
  for (const happen of [...trial.events("c"), ...trial.events("c")]) happen();
  const { instanceId, addresses } = newcomer().status;
  Object.assign(newcomer().status, { instanceId: "", addresses: [] });
  trial.look();
  assert.deepEqual(trial.all(kinds.operation), []);
  Object.assign(newcomer().status, { instanceId, addresses });
  trial.look();
  assert.equal(trial.all(kinds.operation)[0]?.spec.node.action, NodeAction.INVITE);
});

test("a machine that has not joined when its group moves on joins first, and is then upgraded in place", async () => {
  const inPlace = (version, replicas) => topology(version, [{ replicas, strategy: { type: "InPlace" } }]);
  const trial = await running(clusterClass(), inPlace("1.30.1", 1));
  await trial.apply(undefined, inPlace("1.30.1", 2));
  while (trial.machinesOf("w0").length < 2) trial.look();
  trial.machinesOf("w0")[1].spec.versions.kubelet = "1.30.0";
  trial.settle(MINUTE);
  assert.deepEqual([trial.verdict(), trial.versionsOf("w0"), trial.refusals], ["MachinesReady", "1.30.1", []]);
});

test("a Node whose deletion fails after its machine has gone is still deleted", async () => {
  const trial = await running(clusterClass(), topology("1.30.0"));
  const name = nameIn(trial, "w0");
  const kubernetes = trial.kubernetes("c");
  const run = kubernetes.run.bind(kubernetes);
  kubernetes.run = (operation, ...rest) => {
    if (operation.action === NodeAction.DELETE_NODE) throw new Error("the API server is away");
    return run(operation, ...rest);
  };
  await trial.apply(undefined, topology("1.30.0", [{ replicas: 0 }]));
  while (!trial.all(kinds.operation).some(({ spec }) => spec.node.action === NodeAction.DELETE_NODE))
    for (const happen of [...trial.events("c"), () => trial.look()]) happen();
  trial.nowMs += 11_000;
  trial.settle(2 * MINUTE);
  assert.deepEqual([trial.machinesOf("w0"), kubernetes.has(name)], [[], true]);
  kubernetes.run = run;
  trial.settle(MINUTE);
  assert.deepEqual([kubernetes.has(name), trial.all(kinds.operation), trial.verdict()], [false, [], "MachinesReady"]);
});

test("a leaving machine that comes back and finishes its join has its Node deleted once more", async () => {
  const trial = await running(clusterClass(), topology("1.30.0", [{ replicas: 0 }]));
  const find = (action) => trial.all(kinds.operation).find(({ spec }) => spec.node.action === action);
  const othersAct = () => trial.events("c").map((happen) => happen());
  await trial.apply(undefined, topology("1.30.0", [{ replicas: 1 }]));
  for (trial.look(); !find(NodeAction.JOIN); trial.look()) othersAct();
  const name = nameIn(trial, "w0");
  trial.power(name, false);
  await trial.apply(undefined, topology("1.30.0", [{ replicas: 0 }]));
  for (othersAct(); !find(NodeAction.DELETE_NODE)?.status.finishedAt; othersAct()) trial.look();
  trial.power(name, true);
  othersAct();
  assert.equal(trial.kubernetes("c").has(name), true);
  trial.settle(MINUTE);
  assert.deepEqual([trial.machinesOf("w0"), trial.kubernetes("c").has(name)], [[], false]);
});

for (const [change, next] of [
  ["a replacement", topology("1.34.1", [{ replicas: 3 }, { replicas: 1 }])],
  ["a move of machines from one group to another", topology("1.33.1", [{ replicas: 1 }, { replicas: 3 }])],
  ["the removal of a group", topology("1.33.1", [{ replicas: 3 }])],
]) {
  test(`during ${change}, no more machines count as ready than are wanted`, async () => {
    const trial = await running(clusterClass(), topology("1.33.1", [{ replicas: 3 }, { replicas: 1 }]));
    await trial.apply(undefined, next);
    let sawExtraMachine = false;
    trial.settle(10_000, () => {
      const { readyMachines, wantedMachines, machines, conditions } = trial.cluster.status;
      sawExtraMachine ||= machines > wantedMachines;
      assert.ok(readyMachines <= wantedMachines, `${readyMachines}/${wantedMachines}`);
      const groups = [kinds.controlPlane, kinds.machineDeployment, kinds.machineSet].flatMap((kind) => trial.all(kind));
      for (const { spec, status } of groups) assert.ok(status.readyReplicas <= spec.replicas);
      for (const { message } of [...conditions, ...groups.flatMap(({ status }) => status.conditions)]) {
        const [, ready = 0, wanted = 0] = /(\d+) of (\d+) machines? ready/.exec(message) ?? [];
        assert.ok(Number(ready) <= Number(wanted), message);
      }
    });
    assert.ok(sawExtraMachine);
    assert.equal(trial.cluster.status.readyMachines, trial.cluster.status.wantedMachines);
  });
}
