// What a cluster waits for when it has an ingress, decided by the real planner on a cluster in memory.
import assert from "node:assert/strict";
import { test } from "node:test";
import { conditionTrue, READY, withConditions } from "../../libs/api/conditions.js";
import { MACHINE, TestCluster } from "../support/test-cluster.js";

const CLASS = { provisioner: "plain", workers: { deployments: { name: "d", machine: MACHINE } } };
const TOPOLOGY = {
  workers: { deployments: { name: "web", class: "d", replicas: 2 } },
  ingresses: [{ name: "http", address: "192.0.2.80", port: 80, targetPort: 8080, groups: ["web"] }],
};

test("a cluster is not Ready until its ingress has dropped a balancer that is gone", async () => {
  const world = await new TestCluster().bringUp(CLASS, TOPOLOGY);
  let balancers = [...world.namesOf("web"), "c-web-gone"];
  world.editSnapshots(({ infrastructure, ...snapshot }) => {
    const ingress = {
      name: "http",
      balancers: balancers.map((name) => ({ name })),
      conditions: withConditions([], { [READY]: conditionTrue("Serving") }, new Date(world.nowMs)),
    };
    const status = { ...infrastructure.status, ingresses: [ingress] };
    return { ...snapshot, infrastructure: { ...infrastructure, status } };
  });
  world.settle();
  assert.equal(world.waits(), "IngressPending: the ingress http: it must still drop c-web-gone");

  balancers = world.namesOf("web");
  world.settle();
  world.assertReady();
});
