// A first bring-up, and a control plane that grows: machines prepare together, and take turns only to join.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ConditionStatus, NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { dryRun } from "../../services/topology/plan/dry-run.js";
import { CONTROL_PLANE, MACHINE, MINUTE_MS, stepsLike, TestCluster } from "../support/test-cluster.js";

const { INIT, JOIN, PULL_IMAGES } = NodeAction;
const CHECK = { unhealthyConditions: { type: "Ready", status: "Unknown", timeout: "5m" } };

const clusterClass = (controlPlane = {}, machine = MACHINE) => ({
  provisioner: "kubeadm",
  controlPlane: { machine, ...controlPlane },
  workers: { deployments: { name: "d", machine, healthCheck: CHECK }, pools: { name: "p", machine } },
});
const topology = ({ version = "1.33.1", replicas = 3, more = [] } = {}) => ({
  version,
  controlPlane: { replicas },
  workers: { deployments: [{ name: "web", class: "d" }, ...more], pools: { name: "jobs", class: "p" } },
});

/** A cluster in which an operation stays open for as long as `hangs` returns true for it. */
class SlowCluster extends TestCluster {
  hangs = () => false;

  events(cluster) {
    // The stand-ins would finish every open operation, so those that hang are hidden from them.
    const hung = this.all(kinds.operation).filter(({ spec, status }) => !status.finishedAt && this.hangs(spec.node));
    const table = this.table(kinds.operation);
    for (const { metadata } of hung) table.delete(metadata.name);
    const events = super.events(cluster);
    for (const operation of hung) this.put(kinds.operation, operation);
    return events;
  }

  hostsAt = (action) => this.operationsOf(action).map(({ spec }) => spec.host);

  etcdSize = () => this.kubernetes("c").contents.members.length;

  /** Lets every operation end, and checks that the cluster then becomes Ready with no refusal on the way. */
  finish() {
    this.hangs = () => false;
    const steps = this.settle(MINUTE_MS);
    assert.deepEqual([this.readyReason(), this.refusals, this.all(kinds.operation)], ["MachinesReady", [], []]);
    return steps;
  }
}

const atInit = ({ action }) => action === INIT;
const atControlPlaneJoin = ({ action, peerUrl }) => action === JOIN && peerUrl !== "";

/** Brings a cluster up as far as it gets while the operations that `hangs` picks stay open. */
async function stoppedAt(hangs, classSpec = clusterClass(), clusterSpec = topology()) {
  const sim = new SlowCluster();
  sim.hangs = hangs;
  await sim.apply(classSpec, clusterSpec);
  sim.settle();
  return sim;
}

/** Resolves to a cluster whose machines have just been made, and of which none has started. */
async function justCreated(classSpec = clusterClass()) {
  const sim = new SlowCluster();
  await sim.apply(classSpec, topology());
  while (sim.namesOf(CONTROL_PLANE).length === 0) sim.planOnce();
  return sim;
}

test("every machine is made in one pass, and the others fetch images while one initialises", async () => {
  const sim = await justCreated();
  assert.deepEqual(
    [CONTROL_PLANE, "web", "jobs"].map((group) => sim.namesOf(group).length),
    [3, 1, 1],
  );
  sim.hangs = atInit;
  sim.settle();
  const [first, ...more] = sim.hostsAt(INIT);
  const others = sim.namesOf(CONTROL_PLANE).filter((name) => name !== first);
  assert.deepEqual([more, sim.hostsAt(PULL_IMAGES).sort()], [[], others.sort()]);
  for (const name of others)
    assert.match(sim.waits(), new RegExp(`${name} waits for its turn to join: ${first} has the turn, and is init`));
  assert.match(sim.waits(), new RegExp(`${sim.namesOf("web")} joins once ${first} has initialised the cluster`));
  assert.match(sim.waits(), new RegExp(`ScalingUp: 0 of 3 machines ready; ${first}`));
  sim.finish();
  assert.deepEqual(stepsLike(sim.hookCalls, "After"), ["AfterControlPlaneInitialized 1.33.1"]);
});

test("a bring-up in which nothing fails only ever reports progress", async () => {
  const sim = await justCreated();
  const reasons = new Set();
  sim.settle(MINUTE_MS, () => {
    for (const { reason } of sim.cluster.status.waits) reasons.add(reason);
  });
  assert.deepEqual([...reasons].sort(), ["Operating", "ScalingUp", "TurnPending"]);
});

test("nothing is made while BeforeClusterCreate blocks", async () => {
  const sim = new SlowCluster();
  sim.answerHook = () => ({ failed: false, message: "no", retryAfterSeconds: 30 });
  await sim.apply(clusterClass(), topology());
  assert.deepEqual([sim.settle(MINUTE_MS), sim.readyReason()], [[], "LifecycleHookBlocking"]);
});

test("the workers join while the control plane's machines take turns", async () => {
  const sim = await stoppedAt(atControlPlaneJoin);
  assert.deepEqual([sim.versionsOf("web"), sim.versionsOf("jobs")], ["1.33.1", "1.33.1"]);
  assert.deepEqual([sim.hostsAt(JOIN).length, sim.etcdSize()], [1, 2]);
  assert.match(sim.waits(), new RegExp(`waits for its turn to join: ${sim.hostsAt(JOIN)} has the turn, and is join`));
  sim.finish();
});

test("the next turn does not wait for Nodes that lack a pod network", async () => {
  const sim = await justCreated();
  const kubernetes = sim.kubernetes("c");
  const viewFrom = kubernetes.viewFrom.bind(kubernetes);
  kubernetes.viewFrom = (name) => {
    const view = viewFrom(name);
    for (const node of view?.nodes ?? []) node.conditions = [];
    return view;
  };
  assert.equal(stepsLike(sim.settle(), `join ${CONTROL_PLANE}`).length, 2);
});

test("a machine that never starts is passed over, and replaced after its startupTimeout", async () => {
  const sim = await justCreated(clusterClass({ healthCheck: CHECK }));
  const [dead] = sim.namesOf(CONTROL_PLANE).sort();
  sim.switchOff(dead);
  sim.settle(9 * MINUTE_MS);
  assert.deepEqual([sim.etcdSize(), sim.versionsOf("web")], [2, "1.33.1"]);
  assert.deepEqual(sim.settle(2 * MINUTE_MS), [
    `delete ${CONTROL_PLANE}`,
    `create ${CONTROL_PLANE} 1.33.1`,
    `join ${CONTROL_PLANE} 1.33.1`,
  ]);
  assert.equal(sim.machine(dead), undefined);
});

test("a control plane that grows by several makes them at once, and adds one member at a time", async () => {
  const sim = await stoppedAt(() => false, clusterClass(), topology({ replicas: 1 }));
  sim.hangs = atControlPlaneJoin;
  await sim.apply(undefined, topology({ replicas: 5 }));
  assert.deepEqual(sim.settle(), [...Array(4).fill(`create ${CONTROL_PLANE} 1.33.1`), `join ${CONTROL_PLANE} 1.33.1`]);
  assert.deepEqual([sim.etcdSize(), sim.hostsAt(PULL_IMAGES).length], [2, 3]);
  sim.finish();
});

test("no turn is given while a member of etcd is down, and the wait names it", async () => {
  const sim = await stoppedAt(() => false);
  await sim.apply(undefined, topology({ replicas: 5 }));
  while (sim.namesOf(CONTROL_PLANE).length < 5) sim.planOnce();
  const [down] = sim.namesOf(CONTROL_PLANE);
  sim.switchOff(down);
  assert.deepEqual(stepsLike(sim.settle(), "join"), []);
  assert.match(sim.waits(), new RegExp(`waits for its turn to join: ${down} must be in service first`));
  sim.switchOn(down);
  sim.finish();
});

for (const [when, hasRun] of [
  ["before its init has run", false],
  ["just as its init ends", true],
]) {
  test(`when the first machine is deleted ${when}, another initialises only once it is gone`, async () => {
    const sim = await stoppedAt(atInit);
    const [first] = sim.hostsAt(INIT);
    sim.deleteMachine(first);
    sim.hangs = ({ node }) => !hasRun && node === first;
    sim.letOthersAct();
    sim.letOthersAct();
    assert.equal(sim.kubernetes("c").has(first), hasRun);
    const steps = sim.settle(MINUTE_MS, () => {
      if (sim.machine(first)) assert.deepEqual([...new Set([first, ...sim.hostsAt(INIT)])], [first]);
    });
    assert.deepEqual([stepsLike(steps, "init").length, stepsLike(steps, "delete")], [1, [`delete ${CONTROL_PLANE}`]]);
    sim.finish();
  });
}

test("a first machine that hangs is replaced alone, and those that waited do not count as unhealthy", async () => {
  const sim = await stoppedAt(atInit, clusterClass({ healthCheck: { ...CHECK, maxUnhealthy: 1 } }));
  const [first] = sim.hostsAt(INIT);
  sim.hangs = ({ node }) => node === first;
  assert.deepEqual(sim.settle(9 * MINUTE_MS), []);
  assert.deepEqual(stepsLike(sim.settle(2 * MINUTE_MS), "delete"), [`delete ${CONTROL_PLANE}`]);
  assert.deepEqual([sim.machine(first), sim.readyReason()], [undefined, "MachinesReady"]);
});

test("turns that together last far longer than startupTimeout cost no machine", async () => {
  const sim = await stoppedAt(atInit, clusterClass({ healthCheck: CHECK }), topology({ replicas: 5 }));
  const names = sim.namesOf(CONTROL_PLANE);
  for (let joined = 1; joined <= 5; joined++) {
    assert.deepEqual(sim.settle(9 * MINUTE_MS), []);
    assert.doesNotMatch(sim.waits(), /unhealthy/);
    const [holder] = [...sim.hostsAt(INIT), ...sim.hostsAt(JOIN)];
    sim.hangs = (operation) => atControlPlaneJoin(operation) && operation.node !== holder;
    sim.settle();
  }
  assert.deepEqual([sim.namesOf(CONTROL_PLANE), sim.readyReason()], [names, "MachinesReady"]);
});

test("a machine that has waited for long is not replaced for a short silence", async () => {
  const sim = await stoppedAt(atInit, clusterClass({ healthCheck: CHECK }));
  sim.settle(9 * MINUTE_MS);
  const [waiting] = sim.hostsAt(PULL_IMAGES);
  sim.switchOff(waiting);
  sim.settle(30_000);
  sim.hangs = () => false;
  assert.deepEqual(stepsLike(sim.settle(9 * MINUTE_MS), "delete"), []);
  sim.switchOn(waiting);
  assert.deepEqual(sim.finish(), [`join ${CONTROL_PLANE} 1.33.1`]);
});

for (const [when, hangs, replicas] of [
  ["during init", atInit, 1],
  ["during a join", atControlPlaneJoin, 3],
]) {
  test(`shrinking ${when} removes machines that have not had their turn, and leaves etcd alone`, async () => {
    const sim = await stoppedAt(hangs, clusterClass(), topology({ replicas: 5 }));
    const [holder] = [...sim.hostsAt(INIT), ...sim.hostsAt(JOIN)];
    await sim.apply(undefined, topology({ replicas }));
    assert.deepEqual(sim.settle(), Array(5 - replicas).fill(`delete ${CONTROL_PLANE}`));
    assert.deepEqual(stepsLike(sim.finish(), "leave"), []);
    assert.deepEqual([sim.namesOf(CONTROL_PLANE).includes(holder), sim.etcdSize()], [true, replicas]);
  });
}

test("a class that is corrected during init replaces at once all that have not begun", async () => {
  const sim = await stoppedAt(atInit);
  await sim.apply(clusterClass({}, { ...MACHINE, constraints: { cores: 8 } }), topology());
  sim.settle();
  const outdated = sim.all(kinds.machine).filter(({ spec }) => spec.constraints?.cores !== 8);
  assert.deepEqual(
    [outdated.map(({ metadata }) => metadata.name), sim.all(kinds.machine).length],
    [sim.hostsAt(INIT), 5],
  );
  sim.finish();
});

test("a version that is raised during init follows as an upgrade, and a new group waits for that", async () => {
  const sim = await stoppedAt(atInit);
  await sim.apply(undefined, topology({ version: "1.33.4", more: [{ name: "late", class: "d" }] }));
  assert.deepEqual(sim.settle(), []);
  const steps = sim.finish();
  assert.deepEqual(
    stepsLike(steps, "join")
      .slice(0, 4)
      .filter((step) => !step.endsWith("1.33.1")),
    [],
  );
  assert.deepEqual([CONTROL_PLANE, "web", "jobs", "late"].map(sim.versionsOf), Array(4).fill("1.33.4"));
});

test("a worker that is pinned to an older version is made with the kubeadm that it will join with", async () => {
  const sim = new SlowCluster();
  await sim.apply(clusterClass(), topology({ more: [{ name: "old", class: "d", version: "1.32.0" }] }));
  while (sim.namesOf("old").length === 0) sim.planOnce();
  assert.deepEqual(sim.machinesOf("old")[0].spec.versions, { kubeadm: "1.33.1", kubelet: "1.32.0" });
});

test("a pull that fails is not shown or tried again, and neither it nor one that hangs holds up a join", async () => {
  const sim = await stoppedAt(({ action }) => action === INIT || action === PULL_IMAGES);
  const [failed] = sim.operationsOf(PULL_IMAGES);
  Object.assign(failed.status, { finishedAt: new Date(sim.nowMs), error: "no such image" });
  sim.settle(MINUTE_MS);
  assert.doesNotMatch(sim.waits(), /image|Failed/);
  assert.equal(sim.operationsOf(PULL_IMAGES)[0], failed);
  const { cutShort } = await dryRun(sim, "c", async (machines) => machines, new AbortController().signal);
  assert.equal(cutShort, false);
  sim.hangs = ({ action }) => action === PULL_IMAGES;
  sim.settle();
  sim.assertReady();
});

test("a machine's wait shows the phase that kubeadm is at", async () => {
  const sim = await stoppedAt(atInit);
  const [first] = sim.hostsAt(INIT);
  sim.host(first).status.kubernetes.kubeadmPhase = "wait-control-plane";
  sim.planOnce();
  assert.match(sim.waits(), new RegExp(`initialising the cluster on ${first} \\(kubeadm is at wait-control-plane\\)`));
});

test("when there are too few static hosts, the control plane gets them before the workers", async () => {
  const sim = new SlowCluster();
  await sim.apply(clusterClass(), topology());
  sim.put(kinds.provider, kinds.provider.complete({ metadata: { name: "lab" }, spec: { type: "static" } }));
  const enrol = (number) => {
    const status = {
      conditions: [{ type: "Connected", status: ConditionStatus.TRUE }],
      facts: { addresses: [`192.0.2.${number}`] },
    };
    sim.put(kinds.host, kinds.host.complete({ metadata: { name: `h${number}` }, status }));
  };
  for (const number of [1, 2]) enrol(number);
  sim.hangs = atControlPlaneJoin;
  sim.settle();
  assert.match(sim.waits(), /control-plane needs 1 more host/);
  enrol(3);
  sim.settle();
  assert.deepEqual(sim.namesOf(CONTROL_PLANE), ["h1", "h2", "h3"]);
  for (const number of [4, 5]) enrol(number);
  sim.finish();
});
