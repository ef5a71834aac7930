// An upgrade and a restore of a cluster whose nodes reach the API through balancers of their own.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { ClusterAccess, KubernetesLab, NEWEST, OLDER, withKubernetesLab } from "../kubernetes/lab.js";
import { sequentialTests } from "../support/sequential-tests.js";

const NAME = "api.example";
const IN_PLACE = { strategy: { type: "InPlace" } };

describe("a cluster with a balancer on each node", await withKubernetesLab(), () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab({ versions: [OLDER, NEWEST] });
  const spec = { endpoint: { via: "nodes", address: NAME } };
  const manifest = (version) => lab.manifest({ version, workers: 1, controlPlane: IN_PLACE, worker: IN_PLACE, spec });
  let cluster;

  before(() => lab.start());
  after(() => lab.stop());

  test("it comes up though its name leads nowhere, and the API's certificate has that name", async () => {
    await lab.converge(manifest(OLDER), "15m");
    const kubeconfig = await lab.stdout(["kubeconfig", "prod"]);
    const [{ address }] = await lab.hosts("-l", "oakum/group=control-plane");
    const server = `server: https://${NAME}:6443`;
    assert.ok(kubeconfig.includes(server));
    const resolved = `server: https://${address}:6443\n      tls-server-name: ${NAME}`;
    cluster = new ClusterAccess(kubeconfig.replace(server, resolved));
    assert.equal((await cluster.items("nodes")).length, 2);
  });

  test("it is upgraded in place", async () => {
    await lab.converge(manifest(NEWEST), "20m");
    const versions = (await cluster.items("nodes")).map(({ status }) => status.nodeInfo.kubeletVersion);
    assert.deepEqual(versions, [`v${NEWEST}`, `v${NEWEST}`]);
  });

  test("it is restored from a backup", async () => {
    await cluster.kubectl(["create", "configmap", "precious"]);
    await lab.ok(["cluster", "backup", "prod"]);
    await cluster.kubectl(["delete", "configmap", "precious"]);
    await lab.ok(["cluster", "restore", "prod", "--yes"]);
    await lab.ok(["resume", "prod", "--wait", "--timeout", "15m"]);
    await cluster.kubectl(["get", "configmap", "precious"]);
  });
});
