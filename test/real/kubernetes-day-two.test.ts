// Changes to a running cluster of one control-plane machine and a worker.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { AUDITED, auditPolicy, auditsAt } from "../kubernetes/auditing.js";
import { KubernetesLab, webManifest, withKubernetesLab } from "../kubernetes/lab.js";
import { merged } from "../kubernetes/manifests.js";
import {
  apiCertificate,
  budgetManifest,
  kubeadmRuns,
  LONG_MS,
  stepsOf,
  waitForKubeadm,
  waitUntilSettled,
  why,
} from "../kubernetes/watching.js";
import { eventually } from "../support/eventually.js";
import { documents, resource } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

describe("day two", await withKubernetesLab(), () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab();
  let cluster;
  let server;
  let worker;
  const manifest = (options) =>
    lab.manifest(merged({ workers: 1, worker: { strategy: { type: "InPlace" } } }, options));
  const auditedManifest = (more, options) =>
    manifest({ controlPlane: { bootstrap: merged(AUDITED, more) }, ...options });
  const nodeOf = async ({ name }) => JSON.parse(await cluster.kubectl(["get", "node", name, "-o", "json"]));
  const steps = () => stepsOf(lab);

  before(() => lab.start());
  after(() => lab.stop());

  test("an init and a join that are cut short by a power cut are finished, in the same cluster", async () => {
    await lab.applyManifest(manifest());
    server = await waitForKubeadm(lab, "init");
    await eventually(() => server.sh("test -d /var/lib/etcd/member/wal"), 120_000);

    // The worst moment for etcd is when its log has a header and no entry. It is too short to hit, so it is staged.
    await server.sh(`pkill -STOP --exact etcd; cd /var/lib/etcd/member
      rm snap/db; truncate --size=80 wal/*.wal; truncate --size=64MB wal/*.wal`);
    const ca = await server.sh("cat /etc/kubernetes/pki/ca.crt");
    // The agent comes back only once the kubelet, which cannot reach the API server, has started the pods again.
    await server.sh("systemctl disable oakum-agent");
    const bootServer = await lab.cutPower(server);
    await bootServer();
    await eventually(() => server.sh("pgrep --exact kube-controller && pgrep --exact etcd"), 120_000);
    await server.sh("systemctl enable --now oakum-agent");

    worker = await waitForKubeadm(lab, "join");
    await worker.sh("until test -f /var/lib/kubelet/config.yaml; do sleep 0.05; done");
    const bootWorker = await lab.cutPower(worker);
    await bootWorker();
    await waitUntilSettled(lab);
    assert.equal(await worker.sh("cat /etc/kubernetes/pki/ca.crt"), ca);
    cluster = await lab.access();
    assert.equal((await cluster.items("nodes")).length, 2);
  });

  test("flags, a name and a file from a Secret reach the API server in place, and so does a change of the Secret", async () => {
    const change = documents(auditPolicy("Metadata"), auditedManifest());
    const planned = (await lab.plan(change)).filter(({ kind }) => kind === "Machine");
    assert.deepEqual(
      planned.map(({ action, name }) => [action, name]),
      [["reconfigure", server.name]],
    );

    await lab.converge(change, "10m");
    await auditsAt(cluster, server, "Metadata");
    assert.match((await apiCertificate(lab.apiAddress)).subjectAltName, /DNS:api\.example\.com/);

    await lab.applyManifest(auditPolicy("Request"));
    await auditsAt(cluster, server, "Request");
    await waitUntilSettled(lab);
    assert.doesNotMatch(
      JSON.stringify([await lab.list("hosts"), await lab.list("machines"), await lab.json(["events"])]),
      /planted/,
    );
  });

  test("a flag that the API server refuses is undone, and is not tried again", async (t) => {
    // Only this case shortens the timeout, since it must wait that out. A restart of the whole control plane needs
    // longer.
    const refused = {
      timeouts: { controlPlaneComponentHealthCheck: "60s" },
      apiServer: { extraArgs: { "no-such-flag": "1" } },
    };
    await lab.applyManifest(auditedManifest(refused));
    const failure =
      /ReconfigurationFailed.*it was undone, as kube-apiserver did not come up: .*unknown flag: --no-such-flag/;
    await eventually(async () => assert.match(await why(lab, "cluster", "prod"), failure), LONG_MS);
    t.diagnostic(await why(lab, "cluster", "prod"));

    // An unrelated edit shows when the planner has looked at the cluster again. It must not have started another try.
    const reconfigurations = async () => (await steps()).filter((step) => step.startsWith("reconfigure "));
    const reconfigurationsBefore = await reconfigurations();
    const runs = await kubeadmRuns(server);
    await lab.applyManifest(auditedManifest(refused, { spec: { disruption: { maxUnavailable: 2 } } }));
    await eventually(async () => {
      const { metadata, status } = await lab.get("cluster", "prod");
      assert.equal(status.observedGeneration, metadata.generation);
    });
    assert.match(await why(lab, "cluster", "prod"), failure);
    assert.deepEqual(await reconfigurations(), reconfigurationsBefore);
    assert.deepEqual(await kubeadmRuns(server), runs);
    assert.doesNotMatch(
      await cluster.kubectl(["get", "configmap", "-n", "kube-system", "kubeadm-config", "-o", "yaml"]),
      /no-such-flag/,
    );
    await lab.converge(auditedManifest(), "10m");
  });

  test("a worker takes labels, taints and kubelet settings in place, and drops them again", async () => {
    const bootstrap = {
      kubelet: { maxPods: 50 },
      nodeLabels: { "node-role.kubernetes.io/web": "" },
      taints: [{ key: "a", effect: "PreferNoSchedule" }],
    };
    const nodeSettings = async () => {
      const { metadata, spec, status } = await nodeOf(worker);
      return [status.capacity.pods, metadata.labels["node-role.kubernetes.io/web"], spec.taints];
    };

    await lab.converge(auditedManifest({}, { worker: { bootstrap } }), "10m");
    await eventually(async () => assert.deepEqual(await nodeSettings(), ["50", "", bootstrap.taints]));
    await lab.converge(auditedManifest(), "10m");
    await eventually(async () => assert.deepEqual(await nodeSettings(), ["110", undefined, undefined]));
  });

  test("the control plane takes the role worker in place, and drops it again", async () => {
    const taints = async () => ((await nodeOf(server)).spec.taints ?? []).map(({ key }) => key);
    await lab.converge(manifest({ controlPlane: { bootstrap: AUDITED, roles: ["control-plane", "worker"] } }), "10m");
    assert.deepEqual(await taints(), []);
    await lab.converge(auditedManifest(), "10m");
    assert.deepEqual(await taints(), ["node-role.kubernetes.io/control-plane"]);
  });

  test("hold --drain waits for a disruption budget until the drain is forced, and unhold uncordons", async () => {
    await cluster.apply(documents(webManifest(2), budgetManifest(2)));
    await cluster.webPods();
    const early = await lab.run(["machine", "force-drain", worker.name, "--reason", "early"]);
    assert.match(early.stderr, /is not waiting to be drained/);

    const hold = ["host", "hold", worker.name, "--reason", "firmware", "--drain"];
    const { code, stderr } = await lab.run([...hold, "--timeout", "30s"]);
    assert.equal(code, 3);
    assert.match(stderr, /The disruption budget keep-web/);
    assert.equal((await nodeOf(worker)).spec.unschedulable, true);

    await lab.ok(["machine", "force-drain", worker.name, "--reason", "its owners agreed"]);
    await lab.ok(hold);
    assert.deepEqual(
      (await cluster.webPods()).map(({ spec }) => spec.nodeName),
      [server.name, server.name],
    );

    const forced = (await lab.events("machine", worker.name)).find(({ reason }) => reason === "DrainForced");
    assert.equal(forced.actor, "admin");
    assert.equal(forced.message, "its owners agreed");
    assert.equal((await nodeOf(worker)).spec.unschedulable, true);

    await lab.ok(["host", "unhold", worker.name]);
    await waitUntilSettled(lab);
    assert.equal((await nodeOf(worker)).spec.unschedulable, undefined);
    await cluster.kubectl(["delete", "pdb", "keep-web"]);
  });

  test("a reboot for an update comes after a drain, and the node takes pods again", async () => {
    const before = (await steps()).length;
    const init = await worker.init();
    await worker.sh("touch /run/reboot-required");
    const updates = { scope: "security", exclude: ["*"], reboot: true };
    await lab.applyManifest(
      resource("HostProfile", "updates", { selector: { matchLabels: { "oakum/group": "work" } }, updates }),
    );
    await worker.booted(init);
    assert.deepEqual((await steps()).slice(before, before + 1), [`drain ${worker.name}`]);
    await waitUntilSettled(lab);
    assert.deepEqual((await steps()).slice(before), [`drain ${worker.name}`, `uncordon ${worker.name}`]);
  });

  test("certificates that are due are renewed unattended, and the new ones are served", async () => {
    const oldCertificate = await apiCertificate(lab.apiAddress);
    // The files look as if they were made three years ago, so their certificates are in the last third of their life.
    await server.sh("touch --date='3 years ago' /etc/kubernetes/pki/apiserver.crt");
    const rotated = "/var/lib/kubelet/pki/kubelet-client-current.pem";
    await worker.sh(`data=$(base64 -w0 ${rotated}); sed -i -E "s#(client-(certificate|key)): .*#\\1-data: $data#" /etc/kubernetes/kubelet.conf
      touch --date='3 years ago' /etc/kubernetes/kubelet.conf`);
    await eventually(
      async () => assert.equal((await steps()).filter((step) => step.startsWith("renew ")).length, 2),
      LONG_MS,
    );
    await waitUntilSettled(lab);
    const served = await apiCertificate(lab.apiAddress);
    assert.ok(Date.parse(served.validTo) > Date.parse(oldCertificate.validTo));
    assert.equal(served.toString().trim(), await server.sh("cat /etc/kubernetes/pki/apiserver.crt"));
    assert.match(await worker.sh("cat /etc/kubernetes/kubelet.conf"), new RegExp(`client-key: ${rotated}`));
  });

  test("a proxy and its exclusions reach every component that copies them, and are removed again", async () => {
    const proxySettings = async () => [
      await server.sh("cat /etc/kubernetes/manifests/kube-apiserver.yaml"),
      await cluster.kubectl(["get", "daemonset", "-n", "kube-system", "kube-proxy", "-o", "yaml"]),
      await worker.sh("cat /proc/$(systemctl show --value --property=MainPID containerd)/environ"),
    ];

    const waitForExclusion = (expected) =>
      eventually(
        async () =>
          assert.deepEqual(
            (await proxySettings()).map((text) => text.includes("direct.example")),
            Array(3).fill(expected),
          ),
        LONG_MS,
      );

    const proxy = {
      url: "http://me@127.0.0.1:3128",
      password: { name: "proxy", key: "k" },
      noProxy: ["direct.example"],
    };
    await lab.applyManifest(resource("Secret", "proxy", { data: { k: "planted" } }));
    await lab.applyManifest(lab.project({ proxy }));
    await waitForExclusion(true);
    // Only containerd gets the password, because the cluster's viewers can read pods.
    assert.deepEqual(
      (await proxySettings()).map((text) => text.includes("planted")),
      [false, false, true],
    );

    await lab.applyManifest(lab.project());
    await waitForExclusion(false);
    await waitUntilSettled(lab);
  });
});
