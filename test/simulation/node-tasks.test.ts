// What the planner does to nodes that keep their version, and how it takes over and lets go of a cluster.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ClusterView, ConditionStatus, KubernetesStatus, NodeAction } from "../../libs/api/index.js";
import { CLUSTER_FINALIZER, kinds } from "../../libs/api/kinds.js";
import { UNDONE } from "../../libs/model/kubernetes/reconfiguring.js";
import { newHold } from "../../libs/model/profile/holds.js";
import { CONTROL_PLANE, MACHINE, TestCluster } from "../support/test-cluster.js";

const classSpec = (bootstrap, ofWorkers) => ({
  provisioner: "kubeadm",
  controlPlane: { machine: MACHINE, bootstrap },
  workers: {
    deployments: { name: "d", machine: MACHINE, bootstrap: ofWorkers },
    pools: { name: "p", machine: MACHINE, bootstrap: ofWorkers },
  },
});
const SPEC = {
  version: "1.33.1",
  controlPlane: { replicas: 3 },
  workers: { deployments: [{ name: "web", class: "d" }], pools: [{ name: "jobs", class: "p", replicas: 2 }] },
};
const withFlag = (value) => ({ apiServer: { extraArgs: { "event-ttl": value } } });

const running = () => new TestCluster().bringUp(classSpec(), SPEC);
const claimsOf = (sim) => Object.keys(sim.claims());
/** Returns a check for `settle` that no two machines are claimed at once. */
const oneAtATime = (sim) => () => assert.ok(claimsOf(sim).length <= 1, claimsOf(sim).join());
const openOperations = (sim, action) => sim.operationsOf(action).filter(({ status }) => !status.finishedAt);

function failWith(sim, action, error) {
  for (const { status } of openOperations(sim, action))
    Object.assign(status, { finishedAt: new Date(sim.nowMs), error });
}

test("new settings go to every kind of group in place, one machine at a time", async () => {
  const sim = await running();
  await sim.apply(classSpec(withFlag("2h"), { kubelet: { maxPods: 50 } }));
  const steps = sim.settle(10_000, oneAtATime(sim));
  const count = (step) => steps.filter((other) => other.startsWith(step)).length;
  assert.deepEqual(
    [`reconfigure ${CONTROL_PLANE}`, "reconfigure jobs", "reconfigure web", "delete web", `drain ${CONTROL_PLANE}`].map(
      count,
    ),
    [3, 2, 1, 0, 0],
  );
  assert.ok(
    sim.machinesOf(CONTROL_PLANE).every(({ spec }) => spec.bootstrap.apiServer.extraArgs["event-ttl"] === "2h"),
  );
  assert.deepEqual(
    [sim.readyReason(), sim.all(kinds.operation), sim.all(kinds.machineSet).length],
    ["MachinesReady", [], 3],
  );
});

test("settings that were undone on one machine are tried on no other, until they are corrected", async () => {
  const sim = await running();
  await sim.apply(classSpec(withFlag("never")));
  const refuse = () => failWith(sim, NodeAction.RECONFIGURE, `${UNDONE}kube-apiserver did not come up`);
  assert.deepEqual(sim.settle(3_600_000, refuse), [`reconfigure ${CONTROL_PLANE} 1.33.1`]);
  assert.deepEqual([sim.readyReason(), claimsOf(sim)], ["ReconfigurationFailed", []]);
  assert.match(
    sim.waits(),
    /the new settings failed on c-control-plane-\w+, and it was undone, as kube-apiserver did not/,
  );
  await sim.apply(classSpec(withFlag("2h")));
  assert.deepEqual([sim.settle().length, sim.readyReason()], [3, "MachinesReady"]);
});

test("no API server is restarted for new settings while another machine of the control plane is down", async () => {
  const sim = await running();
  const [down] = sim.machinesOf(CONTROL_PLANE);
  sim.switchOff(down.metadata.name);
  sim.settle();
  await sim.apply(classSpec(withFlag("2h")));
  assert.deepEqual(sim.settle(), []);
  sim.switchOn(down.metadata.name);
  assert.equal(sim.settle().length, 3);
});

/** Makes the control plane's hosts report a certificate with these times, until each has renewed it. */
function reportCertificates(sim, renewInMs, expiresInMs) {
  const certificate = {
    name: "pki/apiserver.crt",
    renewAt: new Date(sim.nowMs + renewInMs),
    expiresAt: new Date(sim.nowMs + expiresInMs),
  };
  const stale = new Set(sim.namesOf(CONTROL_PLANE));
  function withCertificate(host) {
    if (!stale.has(host.metadata.name)) return host;
    const kubernetes = KubernetesStatus.fromPartial({ ...host.status.kubernetes, certificates: [certificate] });
    return { ...host, status: { ...host.status, kubernetes } };
  }
  sim.editSnapshots((snapshot) => {
    for (const { spec, status } of sim.operationsOf(NodeAction.RENEW)) {
      if (status.finishedAt) stale.delete(spec.host);
    }
    return { ...snapshot, hosts: snapshot.hosts.map(withCertificate) };
  });
}

test("certificates are renewed when they are due and not before, one machine at a time", async () => {
  const sim = await running();
  reportCertificates(sim, 60_000, 3_600_000);
  assert.deepEqual(sim.settle(59_000), []);
  assert.deepEqual(sim.settle(2_000, oneAtATime(sim)), Array(3).fill(`renew ${CONTROL_PLANE}`));
  sim.assertReady();
});

test("certificates that have expired are renewed on all machines at once, though nothing can see the cluster", async () => {
  const sim = await running();
  reportCertificates(sim, -2_000, -1_000);
  for (const { metadata } of sim.machinesOf(CONTROL_PLANE))
    sim.kubernetes("c").note(metadata.name, { up: false }, sim.nowMs);
  sim.letOthersAct();
  for (let round = 0; round < 2; round++) sim.planOnce();
  assert.equal(openOperations(sim, NodeAction.RENEW).length, 3);
});

test("a drain that a budget blocks keeps showing its cause, raises one DrainStalled event, and ends with the hold", async () => {
  const sim = await running();
  const [name] = sim.namesOf("web");
  sim.host(name).spec.hold = newHold("firmware", "me", undefined, true);
  const reasons = new Set();
  const events = new Set();
  function refuse() {
    failWith(sim, NodeAction.DRAIN, "the pod default/a cannot be evicted");
    for (const event of sim.plan.events) if (event.reason === "DrainStalled") events.add(event);
    // The reasons are recorded from the first failure on.
    if (reasons.size === 0 && !sim.waits().includes("OperationFailed")) return;
    const ownWaits = sim.cluster.status.waits.filter(({ subject }) => subject.name === name);
    for (const { reason } of ownWaits) reasons.add(reason);
  }
  assert.deepEqual(sim.settle(16 * 60_000, refuse), ["drain web"]);
  assert.deepEqual([[...reasons], events.size], [["OperationFailed", "DrainStalled"], 1]);
  sim.host(name).spec.hold = undefined;
  assert.deepEqual([sim.settle(), sim.readyReason()], [["uncordon web"], "MachinesReady"]);
});

test("a working member of etcd that is no machine's is reported, and not removed", async () => {
  const sim = await running();
  const { contents } = sim.kubernetes("c");
  contents.nodes.byhand = { ...contents.nodes[sim.namesOf(CONTROL_PLANE)[0]] };
  contents.members.push({ name: "byhand", peerUrl: "https://192.0.2.9:2380", learner: false });
  sim.settle();
  assert.match(sim.waits(), /UnknownMember: byhand is a working member of etcd/);
  assert.equal(contents.members.length, 4);
});

test("releasing a cluster forgets no machine until every node has been released", async () => {
  const sim = await running();
  const [name] = sim.namesOf("web");
  sim.switchOff(name);
  sim.settle();
  Object.assign(sim.cluster.metadata, { deletingSince: new Date(sim.nowMs), finalizers: [CLUSTER_FINALIZER] });
  sim.cluster.status.releasing = true;
  sim.settle();
  assert.equal(sim.all(kinds.machine).length, 6);
  assert.match(sim.waits(), new RegExp(`releasing ${name} needs its agent`));
  sim.switchOn(name);
  for (let round = 0; round < 3; round++) {
    sim.letOthersAct();
    sim.planOnce();
  }
  assert.deepEqual([sim.all(kinds.machine).filter(({ metadata }) => !metadata.deletingSince), sim.steps], [[], []]);
});

for (const [bootstrap, more, problem] of [
  [{ timeouts: { controlPlaneHealthCheck: "1m" } }, {}, /timeouts.controlPlaneHealthCheck: is not one of kubeadm's/],
  [{ kubelet: { "max-pods": 5 } }, {}, /a flag goes under kubeletExtraArgs/],
  [{ kubeProxy: { kind: "Other" } }, {}, /kubeProxy.kind: is set by oakum/],
  [{ certificateValidity: "10s" }, {}, /must be between 2m and 3650d/],
  [undefined, { adopt: "prod" }, /is not the hash of a CA/],
  [undefined, { adopt: `sha256:${"0".repeat(64)}` }, /adopt: needs a static provider/],
]) {
  test(`admission refuses ${JSON.stringify({ ...bootstrap, ...more })}`, async () => {
    assert.match(await new TestCluster().tryApply(classSpec(bootstrap), { ...SPEC, ...more }), problem);
  });
}

test("what a worker says of the cluster is not believed", async () => {
  const sim = await running();
  const { kubernetes } = sim.host(sim.namesOf("web")[0]).status;
  kubernetes.cluster = ClusterView.fromPartial({ since: new Date(sim.nowMs + 60_000), version: "1.33.1" });
  assert.deepEqual([sim.planOnce(), sim.readyReason()], [false, "MachinesReady"]);
});

test("a node that is Unknown while oakum restarts its API server is not replaced for that", async () => {
  const healthCheck = { unhealthyConditions: { type: "Ready", status: "Unknown", timeout: "20s" } };
  const checked = (bootstrap) => ({ ...classSpec(), controlPlane: { machine: MACHINE, bootstrap, healthCheck } });
  const sim = new TestCluster();
  await sim.apply(checked(), SPEC);
  sim.settle();
  await sim.apply(checked(withFlag("2h")));
  while (openOperations(sim, NodeAction.RECONFIGURE).length === 0) sim.planOnce();

  const name = openOperations(sim, NodeAction.RECONFIGURE)[0].spec.node.node;
  for (const { status } of sim.all(kinds.host)) {
    const node = status.kubernetes?.cluster?.nodes.find((each) => each.name === name);
    if (node) node.conditions = [{ type: "Ready", status: ConditionStatus.UNKNOWN, since: new Date(sim.nowMs) }];
  }
  const causeOfClaim = () => sim.claims()[name].cause;
  sim.nowMs += 60_000;
  sim.planOnce();
  assert.doesNotMatch(causeOfClaim(), /unhealthy/);
  failWith(sim, NodeAction.RECONFIGURE, "it never came back");
  sim.planOnce();
  assert.match(causeOfClaim(), /unhealthy/);
});
