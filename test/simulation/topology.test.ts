// The planner's decisions, on a cluster in memory that refuses what a real one would.
import assert from "node:assert/strict";
import { test } from "node:test";
import { NodeAction, NodeOperation } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { CONTROL_PLANE, MACHINE, MINUTE_MS, stepsLike, TestCluster } from "../support/test-cluster.js";

const CHECK = { unhealthyConditions: { type: "Ready", status: "Unknown", timeout: "5m" } };
const clusterClass = (more = {}, group = {}, controlPlane = {}) => ({
  provisioner: "kubeadm",
  controlPlane: { machine: MACHINE, ...controlPlane },
  workers: { deployments: { name: "d", machine: MACHINE, ...group }, pools: { name: "p", machine: MACHINE } },
  ...more,
});
/** Returns a cluster whose worker groups are named w0, w1 and so on. */
const topology = (version, deployments = [{}], more = {}) => ({
  version,
  controlPlane: { replicas: 3 },
  workers: { deployments: deployments.map((group, index) => ({ name: `w${index}`, class: "d", ...group })) },
  ...more,
});
async function running(classSpec, clusterSpec) {
  const sim = await new TestCluster().bringUp(classSpec, clusterSpec);
  sim.hookCalls.length = 0;
  return sim;
}

/** Returns the steps that start with these words, without them. */
const targetsOf = (steps, action) => stepsLike(steps, action).map((step) => step.slice(action.length + 1));
const nameIn = (sim, group, index = 0) => sim.namesOf(group)[index];
const VERSIONS = ["1.30.0", "1.31.0", "1.31.2", "1.32.1", "1.33.1", "1.34.1", "1.34.2"];

test("1.30 → 1.34 takes each minor on the control plane, stops workers only at the skew, and calls the hooks in order", async () => {
  const sim = await running(
    clusterClass({ versions: VERSIONS }),
    topology("1.30.0", [{}], { controlPlane: { replicas: 1 } }),
  );
  await sim.apply(undefined, topology("1.34.1", [{}], { controlPlane: { replicas: 1 } }));
  assert.deepEqual(targetsOf(sim.settle(), "create"), [
    `${CONTROL_PLANE} 1.31.2`,
    `${CONTROL_PLANE} 1.32.1`,
    `${CONTROL_PLANE} 1.33.1`,
    "w0 1.33.1",
    `${CONTROL_PLANE} 1.34.1`,
    "w0 1.34.1",
  ]);
  const step = (version) => [`BeforeControlPlaneUpgrade ${version}`, `AfterControlPlaneUpgrade ${version}`];
  const workers = (version) => [...step(version), `BeforeWorkersUpgrade ${version}`, `AfterWorkersUpgrade ${version}`];
  assert.deepEqual(sim.hookCalls, [
    "BeforeClusterUpgrade 1.34.1",
    ...step("1.31.2"),
    ...step("1.32.1"),
    ...workers("1.33.1"),
    ...workers("1.34.1"),
    "AfterClusterUpgrade 1.34.1",
  ]);
  assert.deepEqual([sim.refusals, sim.cluster.status.owedHooks, sim.all(kinds.operation)], [[], [], []]);
});

for (const [hook, held] of [
  ["BeforeClusterUpgrade", "1.33.1 1.33.1"],
  ["BeforeControlPlaneUpgrade", "1.33.1 1.33.1"],
  ["AfterControlPlaneUpgrade", "1.34.1 1.33.1"],
  ["BeforeWorkersUpgrade", "1.34.1 1.33.1"],
  ["AfterWorkersUpgrade", "1.34.1 1.34.1"],
  ["AfterClusterUpgrade", "1.34.1 1.34.1"],
]) {
  test(`${hook} holds back the later steps while it blocks, and is not asked again before its retry time`, async () => {
    const sim = await running(clusterClass(), topology("1.33.1"));
    sim.answerHook = (question) => ({
      failed: false,
      message: "no",
      retryAfterSeconds: question.hook === hook ? 600 : 0,
    });
    await sim.apply(undefined, topology("1.34.1"));
    sim.settle(5 * MINUTE_MS);
    assert.deepEqual(
      [`${sim.versionsOf(CONTROL_PLANE)} ${sim.versionsOf("w0")}`, sim.readyReason()],
      [held, "LifecycleHookBlocking"],
    );
    assert.equal(sim.hookCalls.filter((call) => call.startsWith(`${hook} `)).length, 1);
    assert.match(await sim.tryApply(undefined, topology("1.35.0")), /the move to 1.34.1 is unfinished/);
    sim.answerHook = () => ({ failed: false, message: "", retryAfterSeconds: 0 });
    sim.settle(10 * MINUTE_MS);
    assert.deepEqual([sim.versionsOf("w0"), sim.readyReason()], ["1.34.1", "MachinesReady"]);
  });
}

test("a deferred group still scales, holds up no next change, and stalls the control plane only at the skew", async () => {
  const onVersion = (version, replicas = 1) => topology(version, [{ deferUpgrade: true, replicas }, {}]);
  const sim = await running(clusterClass({ versions: VERSIONS }), onVersion("1.30.0"));
  await sim.apply(undefined, onVersion("1.32.1"));
  sim.settle();
  await sim.apply(undefined, onVersion("1.32.1", 2));
  assert.deepEqual([sim.settle(), sim.readyReason()], [["create w0 1.30.0", "join w0 1.32.1"], "MachinesReady"]);
  await sim.apply(undefined, onVersion("1.34.1", 2));
  sim.settle();
  assert.deepEqual(
    [sim.versionsOf(CONTROL_PLANE), sim.versionsOf("w0"), sim.readyReason()],
    ["1.33.1", "1.30.0", "UpgradeDeferred"],
  );
  await sim.apply(undefined, topology("1.34.1", [{ replicas: 2 }, {}]));
  sim.settle();
  assert.deepEqual([sim.versionsOf("w0"), sim.versionsOf("w1"), sim.refusals], ["1.34.1", "1.34.1", []]);
});

test("a pinned group stays within the skew, and a held sequence holds those after it", async () => {
  const groups = [{ version: "1.31.0" }, {}, { holdUpgradeSequence: true }, {}];
  const sim = await running(clusterClass(), topology("1.33.1", groups));
  await sim.apply(undefined, topology("1.34.1", groups));
  sim.settle();
  assert.deepEqual(["w0", "w1", "w2", "w3"].map(sim.versionsOf), ["1.31.0", "1.34.1", "1.33.1", "1.33.1"]);
  assert.match(sim.waits(), /w3 stays on 1.33.1, because of holdUpgradeSequence on w2/);
  assert.match(
    await sim.tryApply(undefined, topology("1.35.0", groups)),
    /deployments\[0\].version: must be at most the cluster's 1.35.0, and at most 3 minors below/,
  );
  assert.match(await sim.tryApply(undefined, topology("1.34.1", [{}, { version: "1.33.1" }])), /cannot be downgraded/);
});

test("a change is withdrawn only while no machine has taken it, and a higher patch is taken at any time", async () => {
  const sim = await running(clusterClass(), topology("1.33.1"));
  await sim.apply(undefined, topology("1.34.1"));
  sim.runUntil(() => sim.all(kinds.controlPlane)[0].spec.version === "1.34.1");
  await sim.apply(undefined, topology("1.33.1"));
  assert.deepEqual([sim.settle(), sim.readyReason()], [[], "MachinesReady"]);

  await sim.apply(undefined, topology("1.34.1"));
  sim.runUntil(() => sim.machinesOf(CONTROL_PLANE).length > 3);
  assert.match(await sim.tryApply(undefined, topology("1.33.1")), /lower than 1.34.1, which machines have taken/);
  await sim.apply(undefined, topology("1.34.2"));
  assert.deepEqual(targetsOf(sim.settle(), "create w0"), ["1.34.2"]);
});

test("in place, kubeadm runs before the drain, and a group's other changes wait for its upgrade", async () => {
  const inPlace = { strategy: { type: "InPlace" } };
  const sim = await running(clusterClass({}, {}, inPlace), topology("1.33.1"));
  await sim.apply(
    clusterClass({}, { machine: { ...MACHINE, constraints: { cores: 8 } } }, inPlace),
    topology("1.34.1"),
  );
  const oneMachine = [
    `upgrade ${CONTROL_PLANE} 1.34.1`,
    `drain ${CONTROL_PLANE}`,
    `restart ${CONTROL_PLANE}`,
    `uncordon ${CONTROL_PLANE}`,
  ];
  assert.deepEqual(sim.settle(), [
    ...oneMachine,
    ...oneMachine,
    ...oneMachine,
    "create w0 1.34.1",
    "join w0 1.34.1",
    "drain w0",
    "delete w0",
  ]);
});

test("a group is still spread over the zones after an upgrade has replaced it", async () => {
  const sim = await running(clusterClass(), topology("1.33.1", [{ replicas: 3 }]));
  await sim.apply(undefined, topology("1.34.1", [{ replicas: 3 }]));
  sim.settle();
  for (const group of [CONTROL_PLANE, "w0"]) {
    const zones = sim.machinesOf(group).map(({ status }) => status.zone);
    assert.deepEqual([sim.versionsOf(group), zones.sort()], ["1.34.1", ["a", "b", "c"]]);
  }
});

test("paused and holdUpgrade stop work and say so, and paused outlasts an apply that leaves it out", async () => {
  const sim = await running(clusterClass(), topology("1.33.1"));
  await sim.apply(undefined, topology("1.33.1", [{ replicas: 2 }], { paused: true }));
  await sim.apply(undefined, topology("1.33.1", [{ replicas: 3 }]));
  assert.deepEqual([sim.settle(), sim.readyReason()], [[], "Paused"]);
  await sim.apply(undefined, topology("1.34.1", [{ replicas: 3 }], { paused: false, holdUpgrade: true }));
  assert.deepEqual([targetsOf(sim.settle(), "create"), sim.readyReason()], [["w0 1.33.1", "w0 1.33.1"], "UpgradeHeld"]);
});

test("a dead control-plane machine loses its member before another is added, and never at the cost of the quorum", async () => {
  const sim = await running(clusterClass({}, {}, { healthCheck: CHECK }), topology("1.33.1", [{ replicas: 3 }]));
  sim.switchOff(nameIn(sim, CONTROL_PLANE));
  assert.deepEqual(sim.settle(4 * MINUTE_MS), []);
  assert.deepEqual(sim.settle(2 * MINUTE_MS), [
    `drain ${CONTROL_PLANE}`,
    `leave ${CONTROL_PLANE}`,
    `delete ${CONTROL_PLANE}`,
    `create ${CONTROL_PLANE} 1.33.1`,
    `join ${CONTROL_PLANE} 1.33.1`,
  ]);

  for (const name of sim.namesOf(CONTROL_PLANE).slice(0, 2)) sim.switchOff(name);
  assert.deepEqual([sim.settle(60 * MINUTE_MS), sim.refusals], [[], []]);
  assert.match(sim.waits(), /ControlPlaneSilent/);
});

test("with one of three dead, deleting a healthy one waits, and nothing is upgraded", async () => {
  const sim = await running(clusterClass(), topology("1.33.1"));
  sim.switchOff(nameIn(sim, CONTROL_PLANE));
  sim.settle();
  sim.deleteMachine(nameIn(sim, CONTROL_PLANE, 1));
  await sim.apply(undefined, topology("1.34.1"));
  assert.deepEqual(sim.settle(MINUTE_MS), []);
  assert.match(sim.waits(), /ControlPlaneUnsettled/);
});

test("a control-plane machine that is deleted while the control plane grows holds nothing up", async () => {
  const sim = await running(clusterClass(), topology("1.33.1"));
  sim.deleteMachine(nameIn(sim, CONTROL_PLANE));
  await sim.apply(undefined, topology("1.33.1", [{}], { controlPlane: { replicas: 5 } }));
  const steps = sim.settle();
  assert.deepEqual(
    [targetsOf(steps, "create").length, targetsOf(steps, "delete"), sim.readyReason()],
    [3, [CONTROL_PLANE], "MachinesReady"],
  );
});

test("hosts that fell silent with most others get time to follow them back", async () => {
  const healthCheck = { unhealthyConditions: { type: "Connected", status: "False", timeout: "1m" } };
  const sim = await running(clusterClass({}, { healthCheck }), topology("1.33.1", [{ replicas: 5 }]));
  const [last, ...others] = sim.namesOf("w0");
  for (const name of [last, ...others]) sim.switchOff(name);
  assert.deepEqual(sim.settle(10 * MINUTE_MS), []);
  for (const name of others) sim.switchOn(name);
  assert.deepEqual(sim.settle(MINUTE_MS), []);
  assert.match(sim.waits(), new RegExp(`Reconnecting: ${last}`));
  assert.deepEqual(targetsOf(sim.settle(2 * MINUTE_MS), "delete"), ["w0"]);
});

test("a member that a failed join left behind is removed by its peer URL, so that the next can join", async () => {
  const sim = await running(clusterClass(), topology("1.33.1"));
  const stray = NodeOperation.fromPartial({ action: NodeAction.ADD_MEMBER, peerUrl: "https://192.0.2.9:2380" });
  sim.kubernetes("c").run(stray, { name: nameIn(sim, CONTROL_PLANE) }, "", sim.nowMs);
  sim.settle();
  await sim.apply(undefined, topology("1.33.1", [{}], { controlPlane: { replicas: 5 } }));
  sim.settle();
  assert.deepEqual(
    [sim.kubernetes("c").contents.members.map(({ learner }) => learner), sim.refusals],
    [Array(5).fill(false), []],
  );
});

test("silence during the first start never leads to a second one", async () => {
  const sim = new TestCluster();
  await sim.apply(clusterClass(), topology("1.33.1"));
  sim.runUntil(() => sim.steps.includes(`init ${CONTROL_PLANE} 1.33.1`));
  const [init] = sim.operationsOf(NodeAction.INIT);
  sim.dead.add(init.spec.host);
  const steps = sim.settle(60 * MINUTE_MS).filter((step) => !step.startsWith("create"));
  assert.deepEqual(steps, [`init ${CONTROL_PLANE} 1.33.1`]);
  assert.match(sim.waits(), new RegExp(`${init.spec.host} has the turn`));
});

test("maxUnhealthy and a check that only reports each keep a dead worker, and say so", async () => {
  for (const [more, dead, reason] of [
    [{ maxUnhealthy: 1 }, 2, /TooManyUnhealthy: .* 2 of 3 in w0 are not healthy, and maxUnhealthy is 1/],
    [{ reportOnly: true }, 1, /only reports/],
  ]) {
    const sim = await running(
      clusterClass({}, { healthCheck: { ...CHECK, ...more } }),
      topology("1.33.1", [{ replicas: 3 }]),
    );
    for (const name of sim.namesOf("w0").slice(0, dead)) sim.switchOff(name);
    assert.deepEqual(sim.settle(60 * MINUTE_MS), []);
    assert.match(sim.waits(), reason);
  }
});

test("a worker that keeps dying is replaced only as often as maxRetries allows", async () => {
  const sim = await running(clusterClass({}, { healthCheck: { ...CHECK, maxRetries: 1 } }), topology("1.33.1"));
  for (const isReplaced of [true, true, false]) {
    sim.switchOff(nameIn(sim, "w0"));
    assert.equal(sim.settle(6 * MINUTE_MS).includes("delete w0"), isReplaced);
  }
  assert.match(sim.waits(), /RetriesUsed/);
});

test("the simulated cluster refuses a second init, skew, and a lost quorum", async () => {
  const sim = await running(clusterClass(), topology("1.30.0"));
  const cluster = sim.kubernetes("c");
  const run = (action, fields, runner) => () =>
    cluster.run(
      NodeOperation.fromPartial({ action, ...fields }),
      { name: nameIn(sim, CONTROL_PLANE), ...runner },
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
  sim.switchOff(nameIn(sim, CONTROL_PLANE, 1));
  const healthy = cluster.contents.members.find(({ name }) => name === nameIn(sim, CONTROL_PLANE, 2));
  assert.throws(run(NodeAction.REMOVE_MEMBER, { peerUrl: healthy.peerUrl }), /unhealthy cluster/);
});

test("a cluster is never Ready for an edit before its machines have followed it", async () => {
  const sim = await running(clusterClass(), topology("1.33.1", [{}], { controlPlane: { replicas: 1 } }));
  const larger = clusterClass({}, { machine: { ...MACHINE, constraints: { cores: 8 } } });
  for (const [classSpec, version] of [
    [larger, "1.33.1"],
    [undefined, "1.33.4"],
  ]) {
    const old = nameIn(sim, "w0");
    await sim.apply(classSpec, topology(version, [{}], { controlPlane: { replicas: 1 } }));
    sim.settle(10_000, () => assert.ok(sim.readyReason() !== "MachinesReady" || nameIn(sim, "w0") !== old, version));
    sim.assertReady();
  }
});

test("a host that enrols before its provider's answer is stored does not join, as it has no address yet", async () => {
  const sim = await running(clusterClass(), topology("1.30.0", [], { controlPlane: { replicas: 1 } }));
  await sim.apply(undefined, topology("1.30.0", []));
  const newcomers = () => sim.machinesOf(CONTROL_PLANE).slice(1);
  while (newcomers().length === 0) sim.planOnce();
  sim.letOthersAct();
  sim.letOthersAct();
  // The first plan gives one machine its turn, and the second starts its join.
  function actionsAfterTwoPlans() {
    sim.planOnce();
    sim.planOnce();
    return sim.all(kinds.operation).map(({ spec }) => spec.node.action);
  }

  const answers = newcomers().map(({ status: { instanceId, addresses } }) => ({ instanceId, addresses }));
  for (const { status } of newcomers()) Object.assign(status, { instanceId: "", addresses: [] });
  assert.deepEqual(actionsAfterTwoPlans(), []);

  for (const [index, { status }] of newcomers().entries()) Object.assign(status, answers[index]);
  assert.ok(actionsAfterTwoPlans().includes(NodeAction.INVITE));
});

test("a machine that has not joined when its group moves on joins first, and is then upgraded in place", async () => {
  const inPlace = (version, replicas) => topology(version, [{ replicas, strategy: { type: "InPlace" } }]);
  const sim = await running(clusterClass(), inPlace("1.30.1", 1));
  await sim.apply(undefined, inPlace("1.30.1", 2));
  while (sim.machinesOf("w0").length < 2) sim.planOnce();
  sim.machinesOf("w0")[1].spec.versions.kubelet = "1.30.0";
  sim.settle(MINUTE_MS);
  assert.deepEqual([sim.readyReason(), sim.versionsOf("w0"), sim.refusals], ["MachinesReady", "1.30.1", []]);
});

test("a Node whose deletion fails after its machine has gone is still deleted", async () => {
  const sim = await running(clusterClass(), topology("1.30.0"));
  const name = nameIn(sim, "w0");
  const kubernetes = sim.kubernetes("c");
  let isApiDown = true;
  sim.interceptOperations(({ action }, run) => {
    if (isApiDown && action === NodeAction.DELETE_NODE) throw new Error("the API server is away");
    return run();
  });
  await sim.apply(undefined, topology("1.30.0", [{ replicas: 0 }]));
  sim.runUntil(() => sim.operationsOf(NodeAction.DELETE_NODE).length > 0);
  sim.nowMs += 11_000;
  sim.settle(2 * MINUTE_MS);
  assert.deepEqual([sim.machinesOf("w0"), kubernetes.has(name)], [[], true]);
  isApiDown = false;
  sim.settle(MINUTE_MS);
  assert.deepEqual([kubernetes.has(name), sim.all(kinds.operation), sim.readyReason()], [false, [], "MachinesReady"]);
});

test("a leaving machine that comes back and finishes its join has its Node deleted once more", async () => {
  const sim = await running(clusterClass(), topology("1.30.0", [{ replicas: 0 }]));
  const find = (action) => sim.operationsOf(action)[0];
  await sim.apply(undefined, topology("1.30.0", [{ replicas: 1 }]));
  sim.runUntil(() => find(NodeAction.JOIN));
  const name = nameIn(sim, "w0");
  sim.switchOff(name);
  await sim.apply(undefined, topology("1.30.0", [{ replicas: 0 }]));
  sim.letOthersAct();
  while (!find(NodeAction.DELETE_NODE)?.status.finishedAt) {
    sim.planOnce();
    sim.letOthersAct();
  }
  sim.switchOn(name);
  sim.letOthersAct();
  assert.equal(sim.kubernetes("c").has(name), true);
  sim.settle(MINUTE_MS);
  assert.deepEqual([sim.machinesOf("w0"), sim.kubernetes("c").has(name)], [[], false]);
});

for (const [change, next] of [
  ["a replacement", topology("1.34.1", [{ replicas: 3 }, { replicas: 1 }])],
  ["a move of machines from one group to another", topology("1.33.1", [{ replicas: 1 }, { replicas: 3 }])],
  ["the removal of a group", topology("1.33.1", [{ replicas: 3 }])],
]) {
  test(`during ${change}, no more machines count as ready than are wanted`, async () => {
    const sim = await running(clusterClass(), topology("1.33.1", [{ replicas: 3 }, { replicas: 1 }]));
    await sim.apply(undefined, next);
    let sawExtraMachine = false;
    sim.settle(10_000, () => {
      const { readyMachines, wantedMachines, machines, conditions } = sim.cluster.status;
      sawExtraMachine ||= machines > wantedMachines;
      assert.ok(readyMachines <= wantedMachines, `${readyMachines}/${wantedMachines}`);
      const groups = [kinds.controlPlane, kinds.machineDeployment, kinds.machineSet].flatMap((kind) => sim.all(kind));
      for (const { spec, status } of groups) assert.ok(status.readyReplicas <= spec.replicas);
      for (const { message } of [...conditions, ...groups.flatMap(({ status }) => status.conditions)]) {
        const [, ready = 0, wanted = 0] = /(\d+) of (\d+) machines? ready/.exec(message) ?? [];
        assert.ok(Number(ready) <= Number(wanted), message);
      }
    });
    assert.ok(sawExtraMachine);
    assert.equal(sim.cluster.status.readyMachines, sim.cluster.status.wantedMachines);
  });
}
