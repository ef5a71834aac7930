// What a cluster needs of oakum long after it is made: room in etcd, and its kubelets' serving certificates.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, before, describe } from "node:test";
import { KubernetesLab, NEWEST, webManifest, withKubernetesLab } from "../kubernetes/lab.js";
import { LONG_MS, waitUntilSettled, why } from "../kubernetes/watching.js";
import { eventually } from "../support/eventually.js";
import { sequentialTests } from "../support/sequential-tests.js";

const MIB = 1024 * 1024;
const MAX_WRITES = 200;

describe("a cluster's upkeep", await withKubernetesLab(), () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab({ versions: [NEWEST] });
  let cluster;

  function manifest(quotaBytes) {
    const bootstrap = {
      kubelet: { serverTLSBootstrap: true },
      apiServer: { extraArgs: { "kubelet-certificate-authority": "/etc/kubernetes/pki/ca.crt" } },
      etcd: { extraArgs: { "quota-backend-bytes": String(quotaBytes) } },
    };
    return lab.manifest({ version: NEWEST, controlPlane: { bootstrap } });
  }

  function writeLargeConfigMap(name) {
    const data = { filler: randomBytes(0.4 * MIB).toString("hex") };
    const object = JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data });
    return cluster.try(["apply", "--server-side", "--validate=false", "-f", "-"], object);
  }

  /** Writes large ConfigMaps until etcd is full. `nameOf` turns the number of a write into the ConfigMap's name. */
  async function fillEtcd(nameOf) {
    for (let count = 0; count <= MAX_WRITES; count++) {
      const { stderr } = await writeLargeConfigMap(nameOf(count));
      if (/database space exceeded/.test(stderr)) return;
    }
    assert.fail("etcd does not fill up");
  }

  before(async () => {
    await lab.start();
    await lab.converge(manifest(32 * MIB), "10m");
    cluster = await lab.access();
  });
  after(() => lab.stop());

  test("an API server that checks kubelets' certificates gets a pod's log", async () => {
    await cluster.apply(webManifest(1));
    const [{ metadata }] = await cluster.webPods();
    const log = await eventually(() => cluster.kubectl(["logs", metadata.name]), 120_000);
    assert.equal(log, `${metadata.name} is serving`);
  });

  test("an etcd that is full of old revisions takes writes again, unattended", async () => {
    await fillEtcd(() => "rewritten");
    await lab.waitForOutput(["events", "cluster", "prod"], /EtcdRecovered/, LONG_MS);
    assert.equal((await writeLargeConfigMap("rewritten")).code, 0);
    await waitUntilSettled(lab);
  });

  test("data that does not fit is named, and a larger quota takes effect though nothing can be written", async (t) => {
    const machines = await lab.names("machines");
    await eventually(async () => {
      await fillEtcd((count) => `kept-${Date.now()}-${count}`);
      assert.match(await why(lab, "cluster", "prod"), /EtcdFull.*does not fit/s);
    }, LONG_MS);
    t.diagnostic(await why(lab, "cluster", "prod"));
    await lab.converge(manifest(256 * MIB), "10m");
    assert.equal((await writeLargeConfigMap("afterwards")).code, 0);
    assert.deepEqual(await lab.names("machines"), machines);
  });
});
