// What the planner does to nodes that keep their version, and how it takes over and lets go of a cluster.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ClusterView, ConditionStatus, KubernetesStatus, NodeAction } from "../../libs/api/index.js";
import { CLUSTER_FINALIZER, kinds } from "../../libs/api/kinds.js";
import { UNDONE } from "../../libs/model/kubernetes/reconfiguring.js";
import { newHold } from "../../libs/model/profile/holds.js";
import { MACHINE, Trial } from "../support/world.js";

const CP = "control-plane";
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

async function running() {
  const trial = new Trial();
  await trial.apply(classSpec(), SPEC);
  trial.settle();
  assert.equal(trial.verdict(), "MachinesReady", trial.waits());
  return trial;
}
const claimsOf = (trial) => Object.keys(trial.table(kinds.disruptionBudget).get("c")?.spec.claims ?? {});
const oneAtATime = (trial) => () => assert.ok(claimsOf(trial).length <= 1, claimsOf(trial).join());
const open = (trial, action) =>
  trial.all(kinds.operation).filter(({ spec, status }) => spec.node.action === action && !status.finishedAt);

function failWith(trial, action, error) {
  for (const { status } of open(trial, action)) Object.assign(status, { finishedAt: new Date(trial.nowMs), error });
}

test("new settings go to every kind of group in place, one machine at a time", async () => {
  const trial = await running();
  await trial.apply(classSpec(withFlag("2h"), { kubelet: { maxPods: 50 } }));
  const steps = trial.settle(10_000, oneAtATime(trial));
  const count = (step) => steps.filter((other) => other.startsWith(step)).length;
  assert.deepEqual(
    [`reconfigure ${CP}`, "reconfigure jobs", "reconfigure web", "delete web", `drain ${CP}`].map(count),
    [3, 2, 1, 0, 0],
  );
  assert.ok(trial.machinesOf(CP).every(({ spec }) => spec.bootstrap.apiServer.extraArgs["event-ttl"] === "2h"));
  assert.deepEqual(
    [trial.verdict(), trial.all(kinds.operation), trial.all(kinds.machineSet).length],
    ["MachinesReady", [], 3],
  );
});

test("settings that were undone on one machine are tried on no other, until they are corrected", async () => {
  const trial = await running();
  await trial.apply(classSpec(withFlag("never")));
  const refuse = () => failWith(trial, NodeAction.RECONFIGURE, `${UNDONE}kube-apiserver did not come up`);
  assert.deepEqual(trial.settle(3_600_000, refuse), [`reconfigure ${CP} 1.33.1`]);
  assert.deepEqual([trial.verdict(), claimsOf(trial)], ["ReconfigurationFailed", []]);
  assert.match(
    trial.waits(),
    /the new settings failed on c-control-plane-\w+, and it was undone, as kube-apiserver did not/,
  );
  await trial.apply(classSpec(withFlag("2h")));
  assert.deepEqual([trial.settle().length, trial.verdict()], [3, "MachinesReady"]);
});

test("no API server is restarted for new settings while another machine of the control plane is down", async () => {
  const trial = await running();
  const [down] = trial.machinesOf(CP);
  trial.power(down.metadata.name, false);
  trial.settle();
  await trial.apply(classSpec(withFlag("2h")));
  assert.deepEqual(trial.settle(), []);
  trial.power(down.metadata.name, true);
  assert.equal(trial.settle().length, 3);
});

/** Hosts report a certificate with these times until they have been asked to renew it. */
function reporting(trial, renewInMs, expiresInMs) {
  const certificate = {
    name: "pki/apiserver.crt",
    renewAt: new Date(trial.nowMs + renewInMs),
    expiresAt: new Date(trial.nowMs + expiresInMs),
  };
  const stale = new Set(trial.machinesOf(CP).map(({ metadata }) => metadata.name));
  const snapshotOf = trial.snapshotOf.bind(trial);
  trial.snapshotOf = (name) => {
    for (const { spec, status } of trial.all(kinds.operation))
      if (spec.node.action === NodeAction.RENEW && status.finishedAt) stale.delete(spec.host);
    const state = snapshotOf(name);
    const told = (host) => ({
      ...host,
      status: {
        ...host.status,
        kubernetes: KubernetesStatus.fromPartial({ ...host.status.kubernetes, certificates: [certificate] }),
      },
    });
    return { ...state, hosts: state.hosts.map((host) => (stale.has(host.metadata.name) ? told(host) : host)) };
  };
}

test("certificates are renewed when they are due and not before, one machine at a time", async () => {
  const trial = await running();
  reporting(trial, 60_000, 3_600_000);
  assert.deepEqual(trial.settle(59_000), []);
  assert.deepEqual(trial.settle(2_000, oneAtATime(trial)), Array(3).fill(`renew ${CP}`));
  assert.equal(trial.verdict(), "MachinesReady");
});

test("certificates that have expired are renewed on all machines at once, though nothing can see the cluster", async () => {
  const trial = await running();
  reporting(trial, -2_000, -1_000);
  for (const { metadata } of trial.machinesOf(CP))
    trial.kubernetes("c").note(metadata.name, { up: false }, trial.nowMs);
  for (const happen of trial.events("c")) happen();
  for (let round = 0; round < 2; round++) trial.look();
  assert.equal(open(trial, NodeAction.RENEW).length, 3);
});

test("a drain that a budget blocks keeps its cause in sight, stalls once, and ends with the hold", async () => {
  const trial = await running();
  const { name } = trial.machinesOf("web")[0].metadata;
  const hold = (value) => (trial.table(kinds.host).get(name).spec.hold = value);
  hold(newHold("firmware", "me", undefined, true));
  const reasons = new Set();
  const events = new Set();
  function refuse() {
    failWith(trial, NodeAction.DRAIN, "the pod default/a cannot be evicted");
    for (const event of trial.plan.events) if (event.reason === "DrainStalled") events.add(event);
    if (reasons.size > 0 || trial.waits().includes("OperationFailed"))
      for (const { subject, reason } of trial.cluster.status.waits) if (subject.name === name) reasons.add(reason);
  }
  assert.deepEqual(trial.settle(16 * 60_000, refuse), ["drain web"]);
  assert.deepEqual([[...reasons], events.size], [["OperationFailed", "DrainStalled"], 1]);
  hold(undefined);
  assert.deepEqual([trial.settle(), trial.verdict()], [["uncordon web"], "MachinesReady"]);
});

test("a working member of etcd that is no machine's is reported, and not removed", async () => {
  const trial = await running();
  const { contents } = trial.kubernetes("c");
  contents.nodes.byhand = { ...contents.nodes[trial.machinesOf(CP)[0].metadata.name] };
  contents.members.push({ name: "byhand", peerUrl: "https://192.0.2.9:2380", learner: false });
  trial.settle();
  assert.match(trial.waits(), /UnknownMember: byhand is a working member of etcd/);
  assert.equal(contents.members.length, 4);
});

test("a release forgets no machine before every node is let go", async () => {
  const trial = await running();
  const { name } = trial.machinesOf("web")[0].metadata;
  trial.power(name, false);
  trial.settle();
  Object.assign(trial.cluster.metadata, { deletingSince: new Date(trial.nowMs), finalizers: [CLUSTER_FINALIZER] });
  trial.cluster.status.releasing = true;
  trial.settle();
  assert.equal(trial.all(kinds.machine).length, 6);
  assert.match(trial.waits(), new RegExp(`releasing ${name} needs its agent`));
  trial.power(name, true);
  for (let round = 0; round < 3; round++) for (const happen of [...trial.events("c"), () => trial.look()]) happen();
  assert.deepEqual([trial.all(kinds.machine).filter(({ metadata }) => !metadata.deletingSince), trial.steps], [[], []]);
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
    assert.match(await new Trial().tryApply(classSpec(bootstrap), { ...SPEC, ...more }), problem);
  });
}

test("what a worker says of the cluster is not believed", async () => {
  const trial = await running();
  const { kubernetes } = trial.table(kinds.host).get(trial.machinesOf("web")[0].metadata.name).status;
  kubernetes.cluster = ClusterView.fromPartial({ since: new Date(trial.nowMs + 60_000), version: "1.33.1" });
  assert.deepEqual([trial.look(), trial.verdict()], [false, "MachinesReady"]);
});

test("a node that is Unknown while oakum restarts its API server is not replaced for that", async () => {
  const healthCheck = { unhealthyConditions: { type: "Ready", status: "Unknown", timeout: "20s" } };
  const checked = (bootstrap) => ({ ...classSpec(), controlPlane: { machine: MACHINE, bootstrap, healthCheck } });
  const trial = new Trial();
  await trial.apply(checked(), SPEC);
  trial.settle();
  await trial.apply(checked(withFlag("2h")));
  while (open(trial, NodeAction.RECONFIGURE).length === 0) trial.look();

  const name = open(trial, NodeAction.RECONFIGURE)[0].spec.node.node;
  for (const { status } of trial.all(kinds.host)) {
    const node = status.kubernetes?.cluster?.nodes.find((each) => each.name === name);
    if (node) node.conditions = [{ type: "Ready", status: ConditionStatus.UNKNOWN, since: new Date(trial.nowMs) }];
  }
  const causeOfClaim = () => trial.table(kinds.disruptionBudget).get("c").spec.claims[name].cause;
  trial.nowMs += 60_000;
  trial.look();
  assert.doesNotMatch(causeOfClaim(), /unhealthy/);
  failWith(trial, NodeAction.RECONFIGURE, "it never came back");
  trial.look();
  assert.match(causeOfClaim(), /unhealthy/);
});
