import assert from "node:assert/strict";
import { test } from "node:test";
import { ConditionStatus, NodeAction, NodeOperation } from "../api/index.js";
import { CONTROL_PLANE } from "../api/labels.js";
import { SimulatedCluster } from "./simulated-cluster.js";

const VERSION = "1.34.0";
const host = (name, version = VERSION) => ({ name, kubeadm: version, kubelet: version });

function run(cluster, runner, operation, input = "") {
  return cluster.run(NodeOperation.fromPartial({ version: VERSION, ...operation }), runner, input, 0);
}

/** Makes a cluster with the control-plane node `cp` and the worker `w`. */
function twoNodes() {
  const cluster = new SimulatedCluster();
  run(cluster, host("cp"), { action: NodeAction.INIT, node: "cp", peerUrl: "cp:2380" });
  const token = run(cluster, host("cp"), { action: NodeAction.INVITE, node: "w" });
  run(cluster, host("w"), { action: NodeAction.JOIN, node: "w" }, token);
  return cluster;
}

const readiness = (cluster, name) =>
  cluster.viewFrom("cp").nodes.find((node) => node.name === name).conditions[0].status;

const refusals = [
  ["a second init", host("x"), { action: NodeAction.INIT, node: "x" }, /initialised already/],
  ["a join with no invitation", host("x"), { action: NodeAction.JOIN, node: "x" }, /token is not known/],
  ["a drain that a worker runs", host("w"), { action: NodeAction.DRAIN, node: "w" }, /w runs no API server/],
  ["an upgrade with the old kubeadm", host("cp"), { action: NodeAction.UPGRADE, version: "1.35.0" }, /cannot upgrade/],
  ["an upgrade that skips a minor", host("cp", "1.36.0"), { action: NodeAction.UPGRADE, version: "1.36.0" }, /skips/],
  [
    "an invitation that would downgrade the control plane",
    host("cp"),
    { action: NodeAction.INVITE, node: "x", roles: [CONTROL_PLANE], version: "1.33.0" },
    /lower than the cluster's/,
  ],
  ["the removal of the last member", host("cp"), { action: NodeAction.REMOVE_MEMBER, peerUrl: "cp:2380" }, /unhealthy/],
];
for (const [name, runner, operation, message] of refusals) {
  test(`${name} is refused, and changes nothing`, () => {
    const cluster = twoNodes();
    assert.throws(() => run(cluster, runner, operation), message);
    assert.deepEqual(cluster.contents, twoNodes().contents);
  });
}

test("without a quorum there is no view, and only the actions of a single host work", () => {
  const cluster = twoNodes();
  cluster.note("cp", { up: false }, 0);
  assert.equal(cluster.viewFrom("cp"), undefined);
  assert.throws(() => run(cluster, host("cp"), { action: NodeAction.DESCRIBE }), /no quorum/);
  assert.equal(run(cluster, host("w"), { action: NodeAction.RESET }), "");
});

test("a 1.35 kubelet starts only after kubeadm 1.35 has upgraded its node", () => {
  const cluster = twoNodes();
  const upgrade = { action: NodeAction.UPGRADE, version: "1.35.0" };
  run(cluster, host("cp", "1.35.0"), upgrade);
  cluster.note("w", { kubelet: "1.35.0" }, 0);
  assert.equal(readiness(cluster, "w"), ConditionStatus.UNKNOWN);
  run(cluster, host("w", "1.35.0"), upgrade);
  assert.equal(readiness(cluster, "w"), ConditionStatus.TRUE);
});
