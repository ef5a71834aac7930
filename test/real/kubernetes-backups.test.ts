// Backups and restores of a real etcd under a real control plane, on the lab.
import assert from "node:assert/strict";
import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { TopologyServiceService } from "../../libs/api/index.js";
import { run } from "../../libs/base/programs.js";
import { etcdPrograms } from "../kubernetes/binaries.js";
import { KubernetesLab, NEWEST, OLDER, webManifest, withKubernetesLab } from "../kubernetes/lab.js";
import { eventually } from "../support/eventually.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";

const IN_PLACE = { strategy: { type: "InPlace" } };

describe("etcd backups", await withKubernetesLab(), () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab({ versions: [OLDER, NEWEST] });
  const manifest = (more) => lab.manifest({ workers: 1, controlPlane: IN_PLACE, worker: IN_PLACE, ...more });
  const backupStatus = async () => (await lab.get("cluster", "prod")).status.backup;
  const backups = async () => (await lab.json(["cluster", "backups", "prod"])).items;
  const controlPlane = () => lab.hosts("-l", "oakum/group=control-plane");
  const restore = (...args) => lab.ok(["cluster", "restore", "prod", "--yes", ...args]);
  const waitUntilReady = () => lab.ok(["resume", "prod", "--wait", "--timeout", "15m"]);
  const namesOf = async (...args) => (await cluster.items(...args)).map(({ metadata }) => metadata.name).sort();
  const configMapNames = () => namesOf("configmaps", "--field-selector=metadata.name!=kube-root-ca.crt");

  const callTopology = (method, more) =>
    lab.withApi((_, connection) =>
      connection.stub(TopologyServiceService)[method]({ project: "", name: "prod", ...more }),
    );

  const waitForRestorePhase = (phase) =>
    eventually(async () => assert.equal((await backupStatus()).restore?.phase, phase), 300_000);
  let cluster;
  let keptBackup;

  before(() => lab.start());
  after(() => lab.stop());

  test("a new cluster is backed up automatically, and etcdutl reads an exported backup", async (t) => {
    await lab.converge(manifest(), "15m");
    await eventually(async () => assert.equal((await backups())[0]?.cause, "schedule"), 60_000);
    cluster = await lab.access();
    await cluster.apply(webManifest(1));
    await cluster.webPods();
    await cluster.kubectl(["create", "configmap", "precious", "--from-literal=a=b"]);
    const startedAtMs = performance.now();
    keptBackup = await lab.json(["cluster", "backup", "prod"]);
    t.diagnostic(`a backup of ${keptBackup.size}: ${Math.round(performance.now() - startedAtMs)} ms`);
    assert.match(await lab.stdout(["status", "prod"]), new RegExp(`Backups of etcd: the last is ${keptBackup.name}, `));

    const path = join(scratch(), "prod.db");
    const etcdutl = join(await etcdPrograms(), "etcdutl");
    await lab.ok(["cluster", "export-backup", "prod", path, "--keys", `${path}.keys`]);
    assert.equal(keptBackup.keyFiles.length, 8);

    const keyFile = (name) => readFileSync(join(`${path}.keys`, "pki", name));
    assert.ok(new X509Certificate(keyFile("ca.crt")).checkPrivateKey(createPrivateKey(keyFile("ca.key"))));
    await run([etcdutl, "snapshot", "restore", path, `--data-dir=${path}.restored`]);
  });

  test("a deleted object is back on three members, though machines changed and processes were killed", async (t) => {
    await cluster.kubectl(["delete", "configmap", "precious"]);
    await cluster.kubectl(["create", "configmap", "later"]);
    await lab.ok(["delete", "machine", ...(await lab.names("machines", "-l", "oakum/group=work")), "--yes"]);
    await lab.converge(manifest({ controlPlanes: 3 }), "20m");
    const hosts = await controlPlane();
    const machines = await lab.names("machines");

    const { warnings } = await callTopology("restoreCluster", { backup: keptBackup.name, dryRun: false });
    assert.match(warnings.join("\n"), /joined after the backup.*\nprod-work-\w+ left after the backup/);
    for (const [index, phase] of ["prepare", "stop", "start"].entries()) {
      await waitForRestorePhase(phase);
      await hosts[index].sh("systemctl kill --signal=KILL oakum-agent");
      await lab.server.stop("SIGKILL");
      await lab.up();
      t.diagnostic(`killed in ${phase}, and back in ${(await backupStatus()).restore?.phase}`);
    }
    await waitUntilReady();

    assert.deepEqual(await configMapNames(), ["precious"]);
    assert.deepEqual(await namesOf("nodes"), machines);
    assert.deepEqual(await lab.names("machines"), machines);

    const controlPlaneNodes = await cluster.items("nodes", "-l", "node-role.kubernetes.io/control-plane");
    // Kubernetes lifts its own taint for a node that was not ready some seconds after the node is.
    const rolesOf = ({ spec }) => spec.taints.map(({ key }) => key).filter((key) => key.startsWith("node-role."));
    assert.deepEqual(
      controlPlaneNodes.map((node) => rolesOf(node).join()),
      Array(3).fill("node-role.kubernetes.io/control-plane"),
    );
    assert.ok(controlPlaneNodes.every(({ metadata }) => Number(metadata.resourceVersion) > 1e9));

    for (const host of hosts) {
      const { members } = (await lab.get("host", host.name)).status.kubernetes.cluster;
      assert.equal(members.filter(({ healthy }) => healthy).length, 3);
      assert.equal((await host.sh("ls /var/lib/etcd | xargs")).trim(), "member member.before-restore");
    }
    await eventually(async () => {
      const [pod] = await cluster.webPods();
      assert.equal(await cluster.fetchFrom(pod), pod.metadata.name);
    }, 300_000);
  });

  test("a restore that is abandoned after the swap leaves the data as it was", async () => {
    await cluster.kubectl(["create", "configmap", "later"]);
    await callTopology("restoreCluster", { backup: keptBackup.name, dryRun: false });
    await waitForRestorePhase("start");
    await callTopology("abandonRestore");
    await waitUntilReady();
    assert.equal((await backupStatus()).lastRestore.abandonedIn, "start");
    await eventually(async () => assert.deepEqual(await configMapNames(), ["later", "precious"]), 120_000);
  });

  test("with two of three hosts lost for good, the last one is restored after it has rebooted", async (t) => {
    await lab.ok(["cluster", "backup", "prod"]);
    await cluster.kubectl(["delete", "configmap", "precious"]);
    const [survivor, ...lost] = await controlPlane();
    for (const host of lost) await lab.cutPower(host);
    // After this boot its kubelet cannot reach the API server, and so stops no pod whose manifest goes.
    await (await lab.cutPower(survivor))();
    await eventually(() => survivor.sh("pgrep --exact etcd"), 120_000);
    for (const { name } of lost) {
      await eventually(async () => {
        const { stderr } = await lab.run(["cluster", "restore", "prod"]);
        assert.match(stderr, new RegExp(`${name} of the control plane is silent; .*oakum delete machine ${name}`));
      }, 180_000);
      await lab.ok(["delete", "machine", name, "--yes"]);
    }
    await lab.ok(["scale", "prod", "control-plane", "1"]);
    const startedAtMs = performance.now();
    await restore();
    t.diagnostic(`a restore: ${Math.round((performance.now() - startedAtMs) / 1_000)} s`);

    await waitUntilReady();
    assert.deepEqual(await configMapNames(), ["later", "precious"]);
    assert.deepEqual(await namesOf("nodes", "-l", "node-role.kubernetes.io/control-plane"), [survivor.name]);
  });

  test("the backup from before an upgrade is restored under the new version", async () => {
    await lab.converge(manifest({ version: NEWEST }), "20m");
    const { name, version } = (await backups()).find(({ cause }) => cause === "upgrade");
    assert.equal(version, OLDER);

    await cluster.kubectl(["delete", "configmap", "precious"]);
    await restore("--from", name);
    await waitUntilReady();
    assert.ok((await configMapNames()).includes("precious"));

    const read = (what) => cluster.kubectl(["get", "-n", "kube-system", what, "-o", "yaml"]);
    assert.match(await read("configmap/kubeadm-config"), /kubernetesVersion: v1.34.3/);
    assert.match(await read("daemonset/kube-proxy"), /kube-proxy:v1.34.3/);
  });
});
