// Two real nodes, from a class with no special settings.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { BUSYBOX } from "../kubernetes/images.js";
import { ClusterAccess, KubernetesLab, NEWEST, webManifest, withKubernetesLab } from "../kubernetes/lab.js";
import { budgetManifest, waitUntilSettled, why } from "../kubernetes/watching.js";
import { eventually } from "../support/eventually.js";
import { probe } from "../support/hosts.js";
import { sequentialTests } from "../support/sequential-tests.js";

/** Returns a Deployment whose pod comes back to a node that is being drained, as some network operators' pods do. */
function stubbornManifest(nodeName) {
  const labels = { app: "stubborn" };
  const spec = {
    containers: [{ name: "idle", image: BUSYBOX, command: ["sleep", "1000000"] }],
    nodeSelector: { "kubernetes.io/hostname": nodeName },
    tolerations: [{ operator: "Exists" }],
    terminationGracePeriodSeconds: 1,
  };
  const deployment = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } };
  return JSON.stringify({
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "stubborn" },
    spec: deployment,
  });
}

describe("a cluster of two real nodes", await withKubernetesLab(), () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab({ versions: [NEWEST] });
  let cluster;
  let server;
  let worker;

  const podOn = async ({ name }) => (await cluster.webPods()).find(({ spec }) => spec.nodeName === name);
  const isCordoned = async ({ name }) =>
    (await cluster.kubectl(["get", "node", name, "-o=jsonpath={.spec.unschedulable}"])) === "true";

  before(() => lab.start());
  after(() => lab.stop());

  test("the cluster comes up with no false alarm, on an address from its provider, and shows kubeadm's phases", async () => {
    const { stderr } = await lab.converge(lab.manifest({ workers: 1, version: NEWEST, address: undefined }), "10m");
    assert.doesNotMatch(stderr, /fail|error|cannot/i);
    assert.match(stderr, /kubeadm is at [a-z-]+/);
    assert.deepEqual(
      (await lab.events()).filter(({ warning }) => warning),
      [],
    );

    const { stdout } = await lab.ok(["kubeconfig", "prod"]);
    assert.ok(stdout.includes(`https://${lab.prefix}.254:6443`), stdout);
    cluster = new ClusterAccess(stdout);
    [server, worker] = await lab.hosts();
    const nodes = await cluster.items("nodes");
    assert.deepEqual(
      nodes.map(({ status }) => [
        status.nodeInfo.kubeletVersion,
        status.nodeInfo.containerRuntimeVersion.split(":")[0],
      ]),
      Array(2).fill([`v${NEWEST}`, "containerd"]),
    );
  });

  test("containerd has the pause image that kubeadm names", async () => {
    const named = await worker.sh(`kubeadm config images list --kubernetes-version=${NEWEST} | grep /pause:`);
    assert.equal(await worker.sh("ctr --namespace=k8s.io images list --quiet | grep /pause:"), named);
  });

  test("kubectl exec and logs work", async () => {
    await cluster.apply(webManifest(2));
    const pod = await podOn(worker);
    assert.equal(await cluster.exec(pod, "hostname"), pod.metadata.name);
    assert.equal(await cluster.kubectl(["logs", pod.metadata.name]), `${pod.metadata.name} is serving`);
  });

  test("a pod finds a Service by its name, and reaches a pod on the other node, with the firewall on", async () => {
    const workerPod = await podOn(worker);
    const serverPod = await podOn(server);
    for (const [from, to] of [
      [workerPod, serverPod],
      [serverPod, workerPod],
    ]) {
      await eventually(
        async () => assert.equal(await cluster.fetchFrom(from, "http://web/"), to.metadata.name),
        120_000,
      );
    }
    assert.deepEqual(await Promise.all([probe(server, 2379), probe(worker, 10250)]), ["dropped", "dropped"]);
  });

  test("a drain gets past a budget that yields only to a cordon, and past a pod that tolerates every taint", async () => {
    await cluster.apply(stubbornManifest(worker.name));
    await cluster.kubectl(["rollout", "status", "deployment/stubborn", "--timeout=180s"]);
    const [first] = await cluster.items("pods", "-l", "app=stubborn");
    await cluster.apply(budgetManifest(2));

    const holding = lab.run(["host", "hold", worker.name, "--drain", "--reason", "firmware", "--timeout", "5m"]);
    await eventually(async () => assert.match(await why(lab, "machine", worker.name), /budget keep-web/), 120_000);
    assert.ok(await isCordoned(worker));

    // This is what Longhorn and CloudNativePG do once they see the cordon.
    await cluster.kubectl(["delete", "poddisruptionbudget", "keep-web"]);
    const { code, stderr } = await holding;
    assert.equal(code, 0, stderr);

    assert.equal(await podOn(worker), undefined);
    await cluster.kubectl(["rollout", "status", "deployment/stubborn", "--timeout=180s"]);
    const [second] = await cluster.items("pods", "-l", "app=stubborn");
    assert.deepEqual(second.spec.nodeName, worker.name);
    assert.notEqual(second.metadata.uid, first.metadata.uid);

    await lab.ok(["host", "unhold", worker.name]);
    await waitUntilSettled(lab);
    assert.ok(!(await isCordoned(worker)));
  });
});
