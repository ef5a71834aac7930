// Tests of the lab itself, mostly with plain kubeadm. While these pass, a failure of its other tests is oakum's fault.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { run } from "../../libs/base/programs.js";
import { BUSYBOX } from "../kubernetes/images.js";
import {
  ClusterAccess,
  KubernetesLab,
  NEWEST,
  OLDER,
  plainCluster,
  upgradePlainCluster,
  webManifest,
  withKubernetesLab,
} from "../kubernetes/lab.js";
import { eventually } from "../support/eventually.js";
import { footprint, hostScratch } from "../support/hosts.js";
import { Oakum } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";

const needsLab = await withKubernetesLab();

test("`up` leaves a lab whose cluster has DNS and busybox, and `down` removes it all", needsLab, async () => {
  const before = await footprint();
  const folder = join(hostScratch(), "lab");
  const lab = (verb) => run([process.execPath, packageFile("dist/test/kubernetes/main.js"), verb, folder]);
  await lab("up");
  try {
    const oakum = new Oakum(join(folder, "data"));
    await oakum.converge(readFileSync(join(folder, "cluster.yaml")), "10m");
    assert.equal((await oakum.names("machines")).length, 2);
    const cluster = new ClusterAccess(await oakum.stdout(["kubeconfig", "prod"]));
    await cluster.kubectl(["run", "box", `--image=${BUSYBOX}`, "--", "sleep", "1000"]);
    await cluster.kubectl(["wait", "pod/box", "--for=condition=Ready", "--timeout=120s"]);
    const found = await cluster.kubectl(["exec", "box", "--", "nslookup", "kubernetes.default.svc.cluster.local"]);
    assert.match(found, /Address: 10\.96\.0\.1$/m);
  } finally {
    await lab("down");
  }
  assert.deepEqual(await footprint(), before);
  assert.equal(existsSync(folder), false);
});

describe("the Kubernetes lab", needsLab, () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab({ versions: [OLDER, NEWEST] });
  let hosts;
  let sources;
  let cluster;

  before(async () => {
    await lab.start();
    hosts = await lab.bareHosts(2);
    sources = await lab.exposeUpstreams();
  });
  after(() => lab.stop());

  async function assertServes() {
    const [from, to] = await cluster.webPods();
    await eventually(async () => assert.equal(await cluster.fetchFrom(from, "http://web/"), to.metadata.name), 120_000);
    return [from, to];
  }

  test("kubeadm builds a cluster in which a pod reaches one on another node through a Service", async () => {
    cluster = await plainCluster(hosts, { sources, address: lab.apiAddress });
    await cluster.apply(webManifest(2));
    const [from, to] = await assertServes();
    assert.notEqual(from.spec.nodeName, to.spec.nodeName);
  });

  test("kubeadm upgrades it", async () => {
    await upgradePlainCluster(hosts, sources, NEWEST);
    assert.equal(JSON.parse(await cluster.kubectl(["get", "--raw", "/version"])).gitVersion, `v${NEWEST}`);
    await eventually(async () => {
      const versions = (await cluster.items("nodes")).map(({ status }) => status.nodeInfo.kubeletVersion);
      assert.deepEqual(versions, [`v${NEWEST}`, `v${NEWEST}`]);
    });
    await assertServes();
  });
});
