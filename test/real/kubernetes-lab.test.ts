// The stand-ins against kubeadm alone, so that a failure in the lab's other tests can be laid at oakum's door.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { KubernetesLab, plainCluster, upgradePlainCluster, webManifest, withKubernetesLab } from "../kubernetes/lab.js";
import { eventually, inOrder } from "../support/basics.js";

describe("the Kubernetes lab", await withKubernetesLab(), () => {
  const test = inOrder();
  const lab = new KubernetesLab();
  let hosts;
  let cluster;

  before(async () => {
    await lab.start();
    hosts = await lab.bareHosts(2);
  });
  after(() => lab.stop());

  async function assertServes() {
    const pods = await cluster.webPods();
    const [from, to] = [pods[0], pods.find(({ spec }) => spec.nodeName !== pods[0].spec.nodeName) ?? pods[1]];
    await eventually(async () => assert.equal(await cluster.fetchFrom(from), to.metadata.name), 60_000);
    return [from, to];
  }

  test("hosts have two interfaces, and cannot install a real runtime", async () => {
    assert.match(
      await hosts[0].sh(`timeout 2 bash -c '</dev/tcp/${hosts[1].secondAddress}/1' 2>&1 || true`),
      /refused/,
    );
    const policy = await hosts[0].sh("apt-get update -qq; apt-cache policy containerd runc");
    assert.deepEqual(policy.match(/(?<=Candidate: ).*/g), ["1.6.20-1", "(none)"]);
  });

  test("kubeadm builds a cluster in which a pod reaches one on another node through a Service", async () => {
    cluster = await plainCluster(hosts, { address: lab.apiAddress });
    await cluster.apply(webManifest(2));
    const [from, to] = await assertServes();
    assert.notEqual(from.spec.nodeName, to.spec.nodeName);
  });

  test("a static pod that never restarts runs once, with its volume, its log and its exit code", async () => {
    const container = {
      name: "once",
      image: "registry.k8s.io/etcd:3.5.16-0",
      volumeMounts: [{ name: "in", mountPath: "/in" }],
    };
    const spec = {
      ...{ restartPolicy: "Never", hostNetwork: true, volumes: [{ name: "in", hostPath: { path: "/srv/in" } }] },
      containers: [{ ...container, command: ["etcdutl", "snapshot", "status", "/in/text"] }],
    };
    await hosts[1].put("/srv/in/text", "no snapshot");
    await hosts[1].put("/etc/kubernetes/manifests/once.yaml", JSON.stringify({ metadata: { name: "once" }, spec }));
    await eventually(async () => {
      const [{ status }] = await cluster.items("pods", `--field-selector=metadata.name=once-${hosts[1].name}`);
      assert.deepEqual([status.phase, status.containerStatuses[0].restartCount], ["Failed", 0]);
    });
    assert.match(
      await hosts[1].sh("cat /var/log/pods/default_once-*/once/0.log"),
      /Z stdout F Error: (?!.*no such file)/,
    );
    await hosts[1].sh("rm /etc/kubernetes/manifests/once.yaml");
  });

  test("kubeadm upgrades it", async () => {
    await upgradePlainCluster(hosts, "1.33.4");
    assert.equal(JSON.parse(await cluster.kubectl(["get", "--raw", "/version"])).gitVersion, "v1.33.4");
    await eventually(async () => {
      const versions = (await cluster.items("nodes")).map(({ status }) => status.nodeInfo.kubeletVersion);
      assert.deepEqual(versions, ["v1.33.4", "v1.33.4"]);
    });
    await assertServes();
  });
});
