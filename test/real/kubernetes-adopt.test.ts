// oakum adopts a cluster that plain kubeadm has built, upgrades it, and releases it again.
import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { parseAllDocuments } from "yaml";
import {
  ClusterAccess,
  KubernetesLab,
  NEWEST,
  OLDER,
  OLDEST,
  plainCluster,
  webManifest,
  withKubernetesLab,
} from "../kubernetes/lab.js";
import { kubeadmRuns, podProcesses } from "../kubernetes/watching.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";

describe("adopting and releasing", await withKubernetesLab(), () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab({ versions: [OLDEST, OLDER, NEWEST] });
  let hosts;
  let cluster;
  let oakum;
  let manifest;
  const apiServer = { extraArgs: [{ name: "event-ttl", value: "2h" }], certSANs: ["api.example.com"] };

  before(async () => {
    hosts = await (await lab.start()).bareHosts(2);
    const options = { version: OLDEST, address: lab.apiAddress, clusterConfiguration: { apiServer } };
    cluster = await plainCluster(hosts, { ...options, sources: await lab.exposeUpstreams() });
    await cluster.apply(webManifest(2));
    await cluster.webPods();
    oakum = await lab.secondInstallation(hosts);
  });
  after(() => lab.stop());

  test("a new cluster does not take the nodes of another for spare hosts", async () => {
    await eventually(() => oakum.ok(["adopt", "old", "--dry-run"]), 60_000);
    const machine = { provider: "rack", hostSelector: { matchLabels: { rack: "lab" } } };
    await oakum.applyManifest(lab.manifest({ controlPlane: { machine }, worker: { machine } }));
    await oakum.waitForOutput(["why", "cluster", "prod"], /a node already/);
    await oakum.deleteCluster("prod");
  });

  test("a kubelet's setting that was edited by hand stops the adoption, unless --discard-edits is given", async () => {
    const [, worker] = hosts;
    await worker.sh("echo 'podsPerCore: 40' >>/var/lib/kubelet/config.yaml");
    const refused = await oakum.run(["adopt", "old"]);
    assert.notEqual(refused.code, 0);
    assert.match(refused.stderr, new RegExp(`on ${worker.name}: the kubelet's config.yaml differs in podsPerCore\n`));
    assert.deepEqual(await oakum.names("clusters"), []);
    const { stderr } = await oakum.ok(["adopt", "old", "--dry-run", "--discard-edits"]);
    assert.match(stderr, /the next upgrade drops the edits .* podsPerCore/);
    await worker.sh("sed -i /^podsPerCore:/d /var/lib/kubelet/config.yaml");
  });

  test("adopting restarts no pod, changes no host, and prints a manifest whose plan is empty", async (t) => {
    const processesBefore = await podProcesses(hosts);
    assert.match(processesBefore[0], /kube-apiserver/);
    assert.match(
      (await oakum.run(["adopt", "old", "-l", "rack=other"])).stderr,
      /no such host runs a kubeadm control plane/,
    );

    manifest = await oakum.stdout(["adopt", "old", "-l", "rack=lab"]);
    t.diagnostic(manifest);
    const [clusterClass] = parseAllDocuments(manifest).map((document) => document.toJS());
    assert.deepEqual(clusterClass.spec.controlPlane.bootstrap, {
      apiServer: { extraArgs: { "event-ttl": "2h" }, certSans: ["api.example.com"] },
    });
    assert.deepEqual(await oakum.plan(manifest), []);
    assert.deepEqual(
      await oakum.names("machines"),
      hosts.map(({ name }) => name),
    );
    assert.deepEqual(await podProcesses(hosts), processesBefore);

    const { items } = await oakum.json(["events", "host"]);
    assert.deepEqual(
      items.filter(({ reason }) => /Changed|Repaired|Permitted/.test(reason)),
      [],
    );
  });

  test("the adopted cluster is upgraded in place over two minors, through which its worker passes too, and keeps its own settings", async () => {
    const withVersions = edited(manifest, "provisioner: kubeadm", `$&\n  versions: [${OLDER}, ${NEWEST}]`);
    await oakum.converge(edited(edited(withVersions, OLDEST, NEWEST), /\s+- repository/, ""), "30m");
    assert.deepEqual(await kubeadmRuns(hosts[1]), ["upgrade node", "upgrade node"]);

    const nodes = await cluster.items("nodes");
    assert.deepEqual(
      nodes.map(({ status }) => status.nodeInfo.kubeletVersion),
      [`v${NEWEST}`, `v${NEWEST}`],
    );
    assert.match(
      await hosts[0].sh("cat /etc/kubernetes/manifests/kube-apiserver.yaml"),
      /--event-ttl=2h[\s\S]*:v1\.34\.3/,
    );
    await cluster.kubectl(["rollout", "status", "-n", "kube-system", "daemonset/kube-proxy"]);
    await cluster.fetchFrom((await cluster.webPods())[0]);
  });

  test("releasing restarts no pod, and hands over a kubeconfig, a snapshot and the package sources", async () => {
    const processesBefore = await podProcesses(hosts);
    const folder = join(scratch(), "out");
    assert.equal((await oakum.run(["release", "old", "--to", folder])).code, 2);

    await oakum.ok(["release", "old", "--to", folder, "--yes"]);
    assert.deepEqual(await oakum.names("clusters"), []);
    assert.deepEqual(await oakum.names("machines"), []);

    const releasedCluster = new ClusterAccess(readFileSync(join(folder, "admin.conf"), "utf8"));
    await releasedCluster.fetchFrom((await releasedCluster.webPods())[0]);
    assert.equal(statSync(join(folder, "admin.conf")).mode & 0o777, 0o600);
    assert.ok(readFileSync(join(folder, "etcd.db")).includes("/registry/deployments/default/web"));
    for (const host of hosts) {
      assert.match(await host.sh("cat /etc/apt/sources.list.d/*"), /\/core:\/stable:\/v1\.34\/deb\//);
      assert.equal(await host.sh("apt-get update -qq; apt-mark showhold | xargs"), "kubeadm kubectl kubelet");
      assert.match((await oakum.get("host", host.name)).status.hold.reason, /its cluster old has been released/);
    }
    assert.deepEqual(await podProcesses(hosts), processesBefore);
  });

  test("a released cluster can be adopted again, and deleting it then resets its hosts and leaves no copy of etcd", async () => {
    for (const { name } of hosts) await oakum.ok(["host", "unhold", name]);
    await eventually(() => oakum.ok(["adopt", "again", "--dry-run"]), 60_000);
    const { stdout } = await oakum.ok(["adopt", "again"]);
    assert.match(
      (await oakum.run(["delete", "cluster", "again", "--yes"])).stderr,
      /keep it running with `oakum release/,
    );

    await oakum.applyManifest(edited(stdout, "deletionProtection: true", ""));
    await oakum.deleteCluster("again");
    const findLeftovers = `find /etc/kubernetes /var/lib -path '/etc/kubernetes/*.conf' -o -path '*/snap/db' -o -name '*.wal'
      pgrep kube-apiserver || true`;
    for (const host of hosts) assert.equal(await host.sh(findLeftovers), "");
  });
});
