// An upgrade that replaces every machine of a cluster with one control-plane machine and a worker.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { AUDITED, auditPolicy, auditsAt } from "../kubernetes/auditing.js";
import { KubernetesLab, NEWEST, OLDER, webManifest, withKubernetesLab } from "../kubernetes/lab.js";
import { apiCertificate, budgetManifest, servesPage, startClient } from "../kubernetes/watching.js";
import { eventually } from "../support/eventually.js";
import { documents } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

describe("an upgrade that replaces machines", await withKubernetesLab(), () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab({ versions: [OLDER, NEWEST] });
  const manifest = (version) => lab.manifest({ version, workers: 1, controlPlane: { bootstrap: AUDITED } });
  const readSystemObject = (object) => cluster.kubectl(["get", "--namespace=kube-system", object, "--output=yaml"]);
  let cluster;

  before(async () => {
    await lab.start();
    await lab.converge(documents(auditPolicy("Request"), manifest(OLDER)), "10m");
    cluster = await lab.access();
    await cluster.kubectl(["create", "configmap", "kept"]);
    await cluster.apply(documents(webManifest(2, { nodePort: 30080 }), budgetManifest(1)));
    await cluster.webPods();
    await eventually(() => servesPage(lab.apiAddress));
  });
  after(() => lab.stop());

  test("the API and a Service keep answering while every machine is replaced", async (t) => {
    const oldNames = await lab.names("machines");
    const stopClients = [
      startClient(() => apiCertificate(lab.apiAddress, 5_000)),
      startClient(() => servesPage(lab.apiAddress)),
    ];
    for (const stop of stopClients) t.after(stop);
    await lab.converge(manifest(NEWEST), "20m");
    const [apiRequests, podRequests] = await Promise.all(stopClients.map((stop) => stop()));
    t.diagnostic(`requests to the API: ${JSON.stringify(apiRequests)}; to the pods: ${JSON.stringify(podRequests)}`);
    for (const requests of [apiRequests, podRequests]) {
      assert.ok(requests.good > 100 && requests.bad < requests.good / 50, JSON.stringify(requests));
    }

    const nodes = await cluster.items("nodes");
    assert.deepEqual(
      nodes.map(({ metadata, status }) => [oldNames.includes(metadata.name), status.nodeInfo.kubeletVersion]),
      Array(2).fill([false, `v${NEWEST}`]),
    );
  });

  test("the data and the settings are kept", async () => {
    await cluster.kubectl(["get", "configmap", "kept"]);
    assert.match(await readSystemObject("configmap/kube-proxy"), /maxPerCore: 0/);
    const [server] = await lab.hosts("-l", "oakum/group=control-plane");
    await auditsAt(cluster, server, "Request");
  });

  test("the cluster's own objects are those of the new version, and exec works", async () => {
    assert.ok((await readSystemObject("daemonset/kube-proxy")).includes(`kube-proxy:v${NEWEST}`));
    assert.ok((await readSystemObject("configmap/kubeadm-config")).includes(`kubernetesVersion: v${NEWEST}`));
    await cluster.kubectl(["get", "clusterrolebinding", "kubeadm:apiserver-kubelet-client"]);
    const [pod] = await cluster.webPods();
    assert.equal(await cluster.exec(pod, "hostname"), pod.metadata.name);
  });
});
