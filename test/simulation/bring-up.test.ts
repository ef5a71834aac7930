// A first bring-up, and a control plane that grows: machines prepare together, and take turns only to join.
import assert from "node:assert/strict";
import { test } from "node:test";
import { NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { dryRun } from "../../services/topology/plan/dry-run.js";
import { MACHINE, Trial } from "../support/world.js";

const CP = "control-plane";
const MINUTE = 60_000;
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

/** A cluster whose operations hang for as long as `hangs` says so. */
class SlowTrial extends Trial {
  hangs = () => false;

  events(cluster) {
    const hung = this.all(kinds.operation).filter(({ spec, status }) => !status.finishedAt && this.hangs(spec.node));
    const table = this.table(kinds.operation);
    for (const { metadata } of hung) table.delete(metadata.name);
    const events = super.events(cluster);
    for (const operation of hung) this.put(kinds.operation, operation);
    return events;
  }

  names = (group) => this.machinesOf(group).map(({ metadata }) => metadata.name);
  operations = (action) => this.all(kinds.operation).filter(({ spec }) => spec.node.action === action);
  hostsAt = (action) => this.operations(action).map(({ spec }) => spec.host);
  machine = (name) => this.table(kinds.machine).get(name);
  etcdSize = () => this.kubernetes("c").contents.members.length;

  delete(name) {
    this.machine(name).metadata.deletingSince = new Date(this.nowMs);
  }

  /** Lets every operation end, and checks that the cluster then becomes Ready with no refusal on the way. */
  finish() {
    this.hangs = () => false;
    const steps = this.settle(MINUTE);
    assert.deepEqual([this.verdict(), this.refusals, this.all(kinds.operation)], ["MachinesReady", [], []]);
    return steps;
  }
}

const atInit = ({ action }) => action === INIT;
const atControlPlaneJoin = ({ action, peerUrl }) => action === JOIN && peerUrl !== "";
const only = (steps, action) => steps.filter((step) => step.startsWith(action));

async function stoppedAt(hangs, classSpec = clusterClass(), clusterSpec = topology()) {
  const trial = new SlowTrial();
  trial.hangs = hangs;
  await trial.apply(classSpec, clusterSpec);
  trial.settle();
  return trial;
}

/** Stops when the machines have been made, before any has started. */
async function justCreated(classSpec = clusterClass()) {
  const trial = new SlowTrial();
  await trial.apply(classSpec, topology());
  while (trial.names(CP).length === 0) trial.look();
  return trial;
}

test("every machine is made in one pass, and the others fetch images while one initialises", async () => {
  const trial = await justCreated();
  assert.deepEqual(
    [CP, "web", "jobs"].map((group) => trial.names(group).length),
    [3, 1, 1],
  );
  trial.hangs = atInit;
  trial.settle();
  const [first, ...more] = trial.hostsAt(INIT);
  const others = trial.names(CP).filter((name) => name !== first);
  assert.deepEqual([more, trial.hostsAt(PULL_IMAGES).sort()], [[], others.sort()]);
  for (const name of others)
    assert.match(trial.waits(), new RegExp(`${name} waits for its turn to join: ${first} has the turn, and is init`));
  assert.match(trial.waits(), new RegExp(`${trial.names("web")} joins once ${first} has initialised the cluster`));
  assert.match(trial.waits(), new RegExp(`ScalingUp: 0 of 3 machines ready; ${first}`));
  trial.finish();
  assert.deepEqual(only(trial.hookCalls, "After"), ["AfterControlPlaneInitialized 1.33.1"]);
});

test("a bring-up in which nothing fails only ever reports progress", async () => {
  const trial = await justCreated();
  const reasons = new Set();
  trial.settle(MINUTE, () => {
    for (const { reason } of trial.cluster.status.waits) reasons.add(reason);
  });
  assert.deepEqual([...reasons].sort(), ["Operating", "ScalingUp", "TurnPending"]);
});

test("nothing is made while BeforeClusterCreate blocks", async () => {
  const trial = new SlowTrial();
  trial.reply = () => ({ failed: false, message: "no", retryAfterSeconds: 30 });
  await trial.apply(clusterClass(), topology());
  assert.deepEqual([trial.settle(MINUTE), trial.verdict()], [[], "LifecycleHookBlocking"]);
});

test("the workers join while the control plane's machines take turns", async () => {
  const trial = await stoppedAt(atControlPlaneJoin);
  assert.deepEqual([trial.versionsOf("web"), trial.versionsOf("jobs")], ["1.33.1", "1.33.1"]);
  assert.deepEqual([trial.hostsAt(JOIN).length, trial.etcdSize()], [1, 2]);
  assert.match(
    trial.waits(),
    new RegExp(`waits for its turn to join: ${trial.hostsAt(JOIN)} has the turn, and is join`),
  );
  trial.finish();
});

test("the next turn does not wait for Nodes that lack a pod network", async () => {
  const trial = await justCreated();
  const kubernetes = trial.kubernetes("c");
  const viewFrom = kubernetes.viewFrom.bind(kubernetes);
  kubernetes.viewFrom = (name) => {
    const view = viewFrom(name);
    for (const node of view?.nodes ?? []) node.conditions = [];
    return view;
  };
  assert.equal(only(trial.settle(), `join ${CP}`).length, 2);
});

test("a machine that never starts is passed over, and replaced after its startupTimeout", async () => {
  const trial = await justCreated(clusterClass({ healthCheck: CHECK }));
  const [dead] = trial.names(CP).sort();
  trial.power(dead, false);
  trial.settle(9 * MINUTE);
  assert.deepEqual([trial.etcdSize(), trial.versionsOf("web")], [2, "1.33.1"]);
  assert.deepEqual(trial.settle(2 * MINUTE), [`delete ${CP}`, `create ${CP} 1.33.1`, `join ${CP} 1.33.1`]);
  assert.equal(trial.machine(dead), undefined);
});

test("a control plane that grows by several makes them at once, and adds one member at a time", async () => {
  const trial = await stoppedAt(() => false, clusterClass(), topology({ replicas: 1 }));
  trial.hangs = atControlPlaneJoin;
  await trial.apply(undefined, topology({ replicas: 5 }));
  assert.deepEqual(trial.settle(), [...Array(4).fill(`create ${CP} 1.33.1`), `join ${CP} 1.33.1`]);
  assert.deepEqual([trial.etcdSize(), trial.hostsAt(PULL_IMAGES).length], [2, 3]);
  trial.finish();
});

test("no turn is given while a member of etcd is down, and the wait names it", async () => {
  const trial = await stoppedAt(() => false);
  await trial.apply(undefined, topology({ replicas: 5 }));
  while (trial.names(CP).length < 5) trial.look();
  const [down] = trial.names(CP);
  trial.power(down, false);
  assert.deepEqual(only(trial.settle(), "join"), []);
  assert.match(trial.waits(), new RegExp(`waits for its turn to join: ${down} must be in service first`));
  trial.power(down, true);
  trial.finish();
});

for (const [when, hasRun] of [
  ["before its init has run", false],
  ["just as its init ends", true],
]) {
  test(`when the first machine is deleted ${when}, another initialises only once it is gone`, async () => {
    const trial = await stoppedAt(atInit);
    const [first] = trial.hostsAt(INIT);
    trial.delete(first);
    trial.hangs = ({ node }) => !hasRun && node === first;
    for (const happen of [...trial.events("c"), ...trial.events("c")]) happen();
    assert.equal(trial.kubernetes("c").has(first), hasRun);
    const steps = trial.settle(MINUTE, () => {
      if (trial.machine(first)) assert.deepEqual([...new Set([first, ...trial.hostsAt(INIT)])], [first]);
    });
    assert.deepEqual([only(steps, "init").length, only(steps, "delete")], [1, [`delete ${CP}`]]);
    trial.finish();
  });
}

test("a first machine that hangs is replaced alone, and those that waited do not count as unhealthy", async () => {
  const trial = await stoppedAt(atInit, clusterClass({ healthCheck: { ...CHECK, maxUnhealthy: 1 } }));
  const [first] = trial.hostsAt(INIT);
  trial.hangs = ({ node }) => node === first;
  assert.deepEqual(trial.settle(9 * MINUTE), []);
  assert.deepEqual(only(trial.settle(2 * MINUTE), "delete"), [`delete ${CP}`]);
  assert.deepEqual([trial.machine(first), trial.verdict()], [undefined, "MachinesReady"]);
});

test("turns that together last far longer than startupTimeout cost no machine", async () => {
  const trial = await stoppedAt(atInit, clusterClass({ healthCheck: CHECK }), topology({ replicas: 5 }));
  const names = trial.names(CP);
  for (let joined = 1; joined <= 5; joined++) {
    assert.deepEqual(trial.settle(9 * MINUTE), []);
    assert.doesNotMatch(trial.waits(), /unhealthy/);
    const [holder] = [...trial.hostsAt(INIT), ...trial.hostsAt(JOIN)];
    trial.hangs = (operation) => atControlPlaneJoin(operation) && operation.node !== holder;
    trial.settle();
  }
  assert.deepEqual([trial.names(CP), trial.verdict()], [names, "MachinesReady"]);
});

test("a machine that has waited for long is not replaced for a short silence", async () => {
  const trial = await stoppedAt(atInit, clusterClass({ healthCheck: CHECK }));
  trial.settle(9 * MINUTE);
  const [waiting] = trial.hostsAt(PULL_IMAGES);
  trial.power(waiting, false);
  trial.settle(30_000);
  trial.hangs = () => false;
  assert.deepEqual(only(trial.settle(9 * MINUTE), "delete"), []);
  trial.power(waiting, true);
  assert.deepEqual(trial.finish(), [`join ${CP} 1.33.1`]);
});

for (const [when, hangs, replicas] of [
  ["during init", atInit, 1],
  ["during a join", atControlPlaneJoin, 3],
]) {
  test(`shrinking ${when} removes machines that have not had their turn, and leaves etcd alone`, async () => {
    const trial = await stoppedAt(hangs, clusterClass(), topology({ replicas: 5 }));
    const [holder] = [...trial.hostsAt(INIT), ...trial.hostsAt(JOIN)];
    await trial.apply(undefined, topology({ replicas }));
    assert.deepEqual(trial.settle(), Array(5 - replicas).fill(`delete ${CP}`));
    assert.deepEqual(only(trial.finish(), "leave"), []);
    assert.deepEqual([trial.names(CP).includes(holder), trial.etcdSize()], [true, replicas]);
  });
}

test("a class that is corrected during init replaces at once all that have not begun", async () => {
  const trial = await stoppedAt(atInit);
  await trial.apply(clusterClass({}, { ...MACHINE, constraints: { cores: 8 } }), topology());
  trial.settle();
  const outdated = trial.all(kinds.machine).filter(({ spec }) => spec.constraints?.cores !== 8);
  assert.deepEqual(
    [outdated.map(({ metadata }) => metadata.name), trial.all(kinds.machine).length],
    [trial.hostsAt(INIT), 5],
  );
  trial.finish();
});

test("a version that is raised during init follows as an upgrade, and a new group waits for that", async () => {
  const trial = await stoppedAt(atInit);
  await trial.apply(undefined, topology({ version: "1.33.4", more: [{ name: "late", class: "d" }] }));
  assert.deepEqual(trial.settle(), []);
  const steps = trial.finish();
  assert.deepEqual(
    only(steps, "join")
      .slice(0, 4)
      .filter((step) => !step.endsWith("1.33.1")),
    [],
  );
  assert.deepEqual([CP, "web", "jobs", "late"].map(trial.versionsOf), Array(4).fill("1.33.4"));
});

test("a worker that is pinned to an older version is made with the kubeadm that it will join with", async () => {
  const trial = new SlowTrial();
  await trial.apply(clusterClass(), topology({ more: [{ name: "old", class: "d", version: "1.32.0" }] }));
  while (trial.names("old").length === 0) trial.look();
  assert.deepEqual(trial.machinesOf("old")[0].spec.versions, { kubeadm: "1.33.1", kubelet: "1.32.0" });
});

test("a pull that fails is not shown or tried again, and neither it nor one that hangs holds up a join", async () => {
  const trial = await stoppedAt(({ action }) => action === INIT || action === PULL_IMAGES);
  const [failed] = trial.operations(PULL_IMAGES);
  Object.assign(failed.status, { finishedAt: new Date(trial.nowMs), error: "no such image" });
  trial.settle(MINUTE);
  assert.doesNotMatch(trial.waits(), /image|Failed/);
  assert.equal(trial.operations(PULL_IMAGES)[0], failed);
  const { cutShort } = await dryRun(trial, "c", async (machines) => machines, new AbortController().signal);
  assert.equal(cutShort, false);
  trial.hangs = ({ action }) => action === PULL_IMAGES;
  trial.settle();
  assert.equal(trial.verdict(), "MachinesReady");
});

test("a machine's wait shows the phase that kubeadm is at", async () => {
  const trial = await stoppedAt(atInit);
  const [first] = trial.hostsAt(INIT);
  trial.table(kinds.host).get(first).status.kubernetes.kubeadmPhase = "wait-control-plane";
  trial.look();
  assert.match(
    trial.waits(),
    new RegExp(`initialising the cluster on ${first} \\(kubeadm is at wait-control-plane\\)`),
  );
});

test("where static hosts are short, the control plane gets them before the workers", async () => {
  const trial = new SlowTrial();
  await trial.apply(clusterClass(), topology());
  trial.put(kinds.provider, kinds.provider.complete({ metadata: { name: "lab" }, spec: { type: "static" } }));
  const enrol = (number) => {
    const status = { conditions: [{ type: "Connected", status: 1 }], facts: { addresses: [`192.0.2.${number}`] } };
    trial.put(kinds.host, kinds.host.complete({ metadata: { name: `h${number}` }, status }));
  };
  for (const number of [1, 2]) enrol(number);
  trial.hangs = atControlPlaneJoin;
  trial.settle();
  assert.match(trial.waits(), /control-plane needs 1 more host/);
  enrol(3);
  trial.settle();
  assert.deepEqual(trial.names(CP), ["h1", "h2", "h3"]);
  for (const number of [4, 5]) enrol(number);
  trial.finish();
});
