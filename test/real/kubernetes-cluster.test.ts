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
  kubeadmRuns,
  LONG_MS,
  servesPage,
  startClient,
  waitForKubeadm,
  waitUntilSettled,
  why,
} from "../kubernetes/watching.js";
import { eventually } from "../support/eventually.js";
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
  const kubernetesStatuses = async () => (await lab.list("hosts")).map(({ status }) => status.kubernetes);

  /** Kills the agent and restarts oakum while this kubeadm command runs. Resolves to the host on which it runs. */
  async function crashDuring(verb) {
    const host = await waitForKubeadm(lab, verb);
    // The crash waits until the images are pulled. They come through the hub, so an earlier crash would fail kubeadm.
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

  test("kubeadm runs once on each host, though the agent and the services are killed during init and during a join", async () => {
    await lab.applyManifest(manifest(OLDER));
    const first = await crashDuring("init");
    await crashDuring("join");
    await waitUntilSettled(lab);
    for (const host of await lab.hosts()) {
      const runs = (await kubeadmRuns(host)).filter((run) => run !== "config images");
      assert.deepEqual(runs, [host.name === first.name ? "init" : "join"], host.name);
    }
    assert.equal(new Set((await kubernetesStatuses()).map(({ caHash }) => caHash)).size, 1);
  });

  test("kubectl works through the API's address, nodes use the second interface, and no token is left", async () => {
    cluster = new ClusterAccess(await lab.stdout(["kubeconfig", "prod", "--for", "2h"]));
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
    const podsElsewhere = others
      .filter(({ spec }) => spec.nodeName !== pod.spec.nodeName)
      .map(({ metadata }) => metadata.name);
    await eventually(async () => assert.ok(podsElsewhere.includes((await cluster.fetchFrom(pod)).trim())), 60_000);
    for (const host of await controlPlane()) assert.equal(await probe(host, 10250), "dropped");
  });

  test("a minor upgrade respects a disruption budget, survives a crash, and the workload keeps answering", async (t) => {
    const [worker] = await lab.hosts("-l", "oakum/group=work");
    const stopClient = startClient(() => servesPage(worker.address));
    t.after(stopClient);
    await cluster.apply(budgetManifest(4));
    const pods = (await cluster.webPods()).map(({ metadata }) => metadata.uid);

    await lab.applyManifest(manifest(NEWEST));
    const first = await crashDuring("upgrade apply");
    const blocked = /the pod default\/web-\S+ cannot be evicted: The disruption budget keep-web needs 4 healthy pods/;
    await eventually(async () => assert.match(await why(lab, "cluster", "prod"), blocked), LONG_MS);
    t.diagnostic(await why(lab, "cluster", "prod"));
    assert.deepEqual(
      (await cluster.webPods()).map(({ metadata }) => metadata.uid),
      pods,
    );

    await cluster.apply(budgetManifest(3));
    await waitUntilSettled(lab);
    const requests = await stopClient();
    t.diagnostic(`requests during the upgrade: ${JSON.stringify(requests)}`);
    assert.ok(requests.good > 100 && requests.bad < requests.good / 50, JSON.stringify(requests));

    const nodes = await cluster.items("nodes");
    assert.deepEqual(
      nodes.map(({ spec, status }) => [status.nodeInfo.kubeletVersion, spec.unschedulable]),
      nodes.map(() => [`v${NEWEST}`, undefined]),
    );

    const images = await cluster.kubectl(["get", "pods", "-n", "kube-system", "-o", "jsonpath={..image}"]);
    assert.deepEqual([...new Set(images.match(/(?<=kube-[a-z-]+:)\S+/g))], [`v${NEWEST}`]);
    // The restarted agent lets its first run end, and then runs kubeadm only for the cluster's objects.
    const upgrades = (await kubeadmRuns(first)).filter((run) => run.startsWith("upgrade"));
    assert.deepEqual(upgrades.slice(0, 3), ["upgrade apply", "upgrade node", "upgrade apply"]);

    const lastRun = await first.sh("cat /var/lib/oakum-agent/kubernetes/kubeadm.log");
    assert.match(lastRun, /upgrade\/bootstrap-token/);
    assert.doesNotMatch(lastRun, /upgrade\/staticpods/);
  });

  test("the API answers within 10 s of killing its host, which is replaced and leaves no member behind", async (t) => {
    const hosts = await controlPlane();

    async function assertHoldsAddress(host) {
      assert.match(await host.sh("ip -o address"), new RegExp(` ${lab.apiAddress}/`));
      return host;
    }

    const holder = await Promise.any(hosts.map(assertHoldsAddress));
    const stopClient = startClient(() => apiCertificate(lab.apiAddress, 1_000));
    t.after(stopClient);
    await lab.cutPower(holder);
    await eventually(() => Promise.any(hosts.filter((host) => host !== holder).map(assertHoldsAddress)), 60_000);
    await eventually(() => cluster.kubectl(["create", "configmap", "written-after"]), 60_000);
    const { longestGapMs } = await stopClient();
    t.diagnostic(`the API was away for ${longestGapMs} ms`);
    assert.ok(longestGapMs < 10_000);

    await eventually(async () => assert.ok(!(await lab.names("machines")).includes(holder.name)), LONG_MS);
    await waitUntilSettled(lab);
    const views = (await kubernetesStatuses()).flatMap(({ cluster }) => cluster ?? []);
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
