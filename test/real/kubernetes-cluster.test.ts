// The life of three control-plane machines and a worker, with processes and a host killed on the way.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import {
  ClusterAccess,
  KubernetesLab,
  NEWEST,
  OLDER,
  SECOND_NETWORK,
  webManifest,
  withKubernetesLab,
} from "../kubernetes/lab.js";
import {
  apiCertificate,
  budgetManifest,
  isSettled,
  keepTrying,
  kubeadmRuns,
  LONG_MS,
  servesPage,
  whereKubeadmRuns,
  why,
} from "../kubernetes/watching.js";
import { eventually } from "../support/basics.js";
import { probe } from "../support/hosts.js";
import { sequentialTests } from "../support/sequential-tests.js";

describe("a highly available cluster", await withKubernetesLab(), () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab({ versions: [OLDER, NEWEST], secondInterface: true });
  let cluster;
  const manifest = (version) =>
    lab.manifest({
      version,
      controlPlanes: 3,
      workers: 1,
      spec: { network: { nodes: [SECOND_NETWORK] } },
      controlPlane: {
        strategy: { type: "InPlace" },
        healthCheck: { unhealthyConditions: [{ type: "Ready", status: "Unknown", timeout: "20s" }] },
      },
      worker: { strategy: { type: "InPlace" } },
    });
  const controlPlane = () => lab.hosts("-l", "oakum/group=control-plane");
  const statuses = async () => (await lab.list("hosts")).map(({ status }) => status.kubernetes);

  async function crashDuring(verb) {
    const host = await whereKubeadmRuns(lab, verb);
    // Images come through the hub, so a crash while they do would rightly fail this run of kubeadm.
    const hasImages =
      "grep -Eq '^.(certs|kubelet-start|upgrade/staticpods)' /var/lib/oakum-agent/kubernetes/kubeadm.log";
    await eventually(() => host.sh(hasImages), LONG_MS);
    await host.sh("systemctl kill --signal=KILL oakum-agent");
    await lab.server.stop("SIGKILL");
    await lab.up();
    return host;
  }

  before(() => lab.start());
  after(() => lab.stop());

  test("it comes up once, though the agent and the services are killed during init and during a join", async () => {
    await lab.ok(["apply", "-f", "-"], manifest(OLDER));
    const first = await crashDuring("init");
    await crashDuring("join");
    await isSettled(lab);
    for (const host of await lab.hosts()) {
      const runs = (await kubeadmRuns(host)).filter((run) => run !== "config images");
      assert.deepEqual(runs, [host.name === first.name ? "init" : "join"], host.name);
    }
    assert.equal(new Set((await statuses()).map(({ caHash }) => caHash)).size, 1);
  });

  test("kubectl works through the API's address, nodes use the second interface, and no token is left", async () => {
    cluster = new ClusterAccess((await lab.ok(["kubeconfig", "prod", "--for", "2h"])).stdout);
    const nodes = await cluster.items("nodes");
    assert.deepEqual(
      nodes.map(({ metadata, status }) => [metadata.name, status.addresses[0].address]),
      (await lab.hosts()).map(({ name, secondAddress }) => [name, secondAddress]),
    );
    const tokens = ["secrets", "-A", "--field-selector=type=bootstrap.kubernetes.io/token"];
    assert.deepEqual(await cluster.items(...tokens), []);
  });

  test("a pod reaches one on another node through a Service, with the firewall on", async () => {
    await cluster.apply(webManifest(4, { nodePort: 30080, podSpec: { terminationGracePeriodSeconds: 5 } }));
    const [pod, ...others] = await cluster.webPods();
    const far = others.filter(({ spec }) => spec.nodeName !== pod.spec.nodeName).map(({ metadata }) => metadata.name);
    await eventually(async () => assert.ok(far.includes((await cluster.fetchFrom(pod)).trim())), 60_000);
    for (const host of await controlPlane()) assert.equal(await probe(host, 10250), "dropped");
  });

  test("a minor upgrade respects a disruption budget, survives a crash, and the workload keeps answering", async (t) => {
    const [worker] = await lab.hosts("-l", "oakum/group=work");
    const stopAsking = keepTrying(() => servesPage(worker.address));
    t.after(stopAsking);
    await cluster.apply(budgetManifest(4));
    const pods = (await cluster.webPods()).map(({ metadata }) => metadata.uid);

    await lab.ok(["apply", "-f", "-"], manifest(NEWEST));
    const first = await crashDuring("upgrade apply");
    const blocked = /the pod default\/web-\S+ cannot be evicted: The disruption budget keep-web needs 4 healthy pods/;
    await eventually(async () => assert.match(await why(lab, "cluster", "prod"), blocked), LONG_MS);
    t.diagnostic(await why(lab, "cluster", "prod"));
    assert.deepEqual(
      (await cluster.webPods()).map(({ metadata }) => metadata.uid),
      pods,
    );

    await cluster.apply(budgetManifest(3));
    await isSettled(lab);
    const asked = await stopAsking();
    t.diagnostic(`requests during the upgrade: ${JSON.stringify(asked)}`);
    assert.ok(asked.good > 100 && asked.bad < asked.good / 50, JSON.stringify(asked));
    const nodes = await cluster.items("nodes");
    assert.deepEqual(
      nodes.map(({ spec, status }) => [status.nodeInfo.kubeletVersion, spec.unschedulable]),
      nodes.map(() => [`v${NEWEST}`, undefined]),
    );
    const images = await cluster.kubectl(["get", "pods", "-n", "kube-system", "-o", "jsonpath={..image}"]);
    assert.deepEqual([...new Set(images.match(/(?<=kube-[a-z-]+:)\S+/g))], [`v${NEWEST}`]);
    // The restarted agent lets its first run end, and then has kubeadm see only to the cluster's objects.
    const upgrades = (await kubeadmRuns(first)).filter((run) => run.startsWith("upgrade"));
    assert.deepEqual(upgrades.slice(0, 3), ["upgrade apply", "upgrade node", "upgrade apply"]);
    const lastRun = await first.sh("cat /var/lib/oakum-agent/kubernetes/kubeadm.log");
    assert.match(lastRun, /upgrade\/bootstrap-token/);
    assert.doesNotMatch(lastRun, /upgrade\/staticpods/);
  });

  test("the API answers within 10 s of killing its host, which is replaced and leaves no member behind", async (t) => {
    const hosts = await controlPlane();
    const holds = async (host) =>
      assert.match(await host.sh("ip -o address"), new RegExp(` ${lab.apiAddress}/`)) ?? host;
    const victim = await Promise.any(hosts.map(holds));
    const stopAsking = keepTrying(() => apiCertificate(lab.apiAddress, 1_000));
    t.after(stopAsking);
    await lab.cutPower(victim);
    await eventually(() => Promise.any(hosts.filter((host) => host !== victim).map(holds)), 60_000);
    await eventually(() => cluster.kubectl(["create", "configmap", "written-after"]), 60_000);
    const { longestGapMs } = await stopAsking();
    t.diagnostic(`the API was away for ${longestGapMs} ms`);
    assert.ok(longestGapMs < 10_000);

    await eventually(async () => assert.ok(!(await lab.names("machines")).includes(victim.name)), LONG_MS);
    await isSettled(lab);
    const views = (await statuses()).flatMap(({ cluster }) => cluster ?? []);
    const [view] = views.sort((a, b) => Date.parse(b.since) - Date.parse(a.since));
    assert.deepEqual(
      view.members.map(({ name, healthy }) => [name, healthy]).sort(),
      (await controlPlane()).map(({ name }) => [name, true]),
    );
    assert.deepEqual(
      view.nodes.map(({ name }) => name),
      await lab.names("machines"),
    );
  });
});
