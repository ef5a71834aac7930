// A node is put into service only once its critical pods run. The API server and the controllers are real, and the test
// plays the kubelet.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { NodeAction } from "../../libs/api/index.js";
import { eventually } from "../support/eventually.js";
import { unless } from "../support/skip.js";
import { LoopbackControlPlane, obstacle, PATIENCE_MS, watchPolling } from "./loopback-control-plane.js";

const PODS = "/api/v1/namespaces/kube-system/pods";

describe("a node's critical pods", unless(obstacle), () => {
  const plane = new LoopbackControlPlane();

  function addDaemonSet(name, priorityClassName) {
    const labels = { "k8s-app": name };
    const template = { metadata: { labels }, spec: { containers: [{ name, image: "none" }], priorityClassName } };
    const body = { metadata: { name }, spec: { selector: { matchLabels: labels }, template } };
    return eventually(() => plane.create("/apis/apps/v1/namespaces/kube-system/daemonsets", body));
  }

  function addNode(name, readySince) {
    const conditions = [{ type: "Ready", status: "True", lastTransitionTime: readySince }];
    return plane.create("/api/v1/nodes", { metadata: { name }, status: { capacity: { pods: "110" }, conditions } });
  }

  /** Waits until the DaemonSet's controller has made the app's pod for a node, and resolves to the pod's name. */
  function waitForPod(app, node) {
    const query = `labelSelector=k8s-app=${app}&fieldSelector=spec.nodeName=${node}`;
    return eventually(async () => (await plane.get(`${PODS}?${query}`)).items[0].metadata.name, PATIENCE_MS);
  }

  async function markReady(app, node) {
    const name = await waitForPod(app, node);
    await plane.patch(`${PODS}/${name}/status`, { status: { conditions: [{ type: "Ready", status: "True" }] } });
  }

  before(async () => {
    await plane.start(["daemonset"]);
    for (const name of ["kube-proxy", "network"]) await addDaemonSet(name, "system-node-critical");
    await addDaemonSet("logs");
  });
  after(() => plane.stop());

  for (const action of ["SETTLE", "UNCORDON"]) {
    test(`${action} waits for each critical pod, and for no other pod`, async (t) => {
      const node = action.toLowerCase();
      await addNode(node, new Date());
      const operation = eventually(() => plane.operate(NodeAction[action], { node }), PATIENCE_MS);
      const assertStillWaiting = watchPolling(t, node, operation);
      for (const app of ["kube-proxy", "network", "logs"]) await waitForPod(app, node);

      for (const app of ["kube-proxy", "network"]) {
        await assertStillWaiting();
        await markReady(app, node);
      }
      await operation;
    });
  }

  test("a critical pod that never starts holds up a node for only three minutes", async () => {
    await addNode("old", new Date(Date.now() - 181_000));
    assert.equal(await plane.operate(NodeAction.SETTLE, { node: "old" }), "");
  });
});
