// A cluster whose nodes are in two routed subnets, with a router that drops VRRP and foreign source addresses.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { BUSYBOX } from "../kubernetes/images.js";
import { ClusterAccess, KubernetesLab, webManifest, withKubernetesLab } from "../kubernetes/lab.js";
import { packetsCounted, placeOf, SUBNETS, startRouter, VRRP } from "../kubernetes/router.js";
import { eventually } from "../support/eventually.js";
import { sequentialTests } from "../support/sequential-tests.js";

const TAINT = "node.cloudprovider.kubernetes.io/uninitialized";
/** An IP protocol that is reserved for tests, and an address of neither subnet. */
const EXPERIMENTAL = 253;
const FOREIGN = "192.0.2.9";
const PATIENCE_MS = 300_000;
const GO_FILE = "/run/cloud-controller-may-start";

/** This stands in for a cloud controller. Once the test lets it, it only removes the taint, with its host's kubectl. */
function cloudControllerAddon() {
  const labels = { app: "cloud-controller" };
  const untaint = `chroot /host kubectl --kubeconfig=/etc/kubernetes/admin.conf taint nodes --all ${TAINT}-`;
  const container = {
    name: "stand-in",
    image: BUSYBOX,
    command: ["sh", "-c", `while sleep 10; do [ -e /host${GO_FILE} ] && ${untaint}; done`],
    volumeMounts: [{ name: "host", mountPath: "/host", readOnly: true }],
  };
  const pod = {
    hostNetwork: true,
    nodeSelector: { "node-role.kubernetes.io/control-plane": "" },
    tolerations: [{ operator: "Exists" }],
    containers: [container],
    volumes: [{ name: "host", hostPath: { path: "/" } }],
  };
  const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } };
  const metadata = { name: "cloud-controller", namespace: "kube-system" };
  return { content: JSON.stringify({ apiVersion: "apps/v1", kind: "Deployment", metadata, spec }) };
}

/** Returns a script that sends one packet of an IP protocol, from the given address. */
const sendPacket = (protocol, from, to) => `perl -MSocket -e '
  socket(my $socket, PF_INET, SOCK_RAW, ${protocol}) or die $!;
  bind($socket, pack_sockaddr_in(0, inet_aton("${from}"))) or die $!;
  send($socket, "x" x 16, 0, pack_sockaddr_in(0, inet_aton("${to}"))) or die $!'`;

describe("a cluster in two routed subnets", await withKubernetesLab(), () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab({ twoSubnets: true });
  let router;
  let worker;
  let cluster;
  /** A host of the control plane that is across the router from the worker. */
  let farHost;

  const manifest = () =>
    lab.manifest({
      controlPlanes: 3,
      workers: 1,
      address: undefined,
      classSpec: { infrastructure: { cloudController: "external", addons: { cloud: cloudControllerAddon() } } },
      spec: { endpoint: { via: "nodes" }, network: { podNetwork: "vxlan", nodes: SUBNETS } },
    });
  const hostsOf = (group) => lab.hosts("-l", `oakum/cluster=prod,oakum/group=${group}`);

  /** Users come from outside the cluster, which the router stands for. */
  const accessOfUser = async () => new ClusterAccess(await lab.stdout(["kubeconfig", "prod"]), router);

  /** Resolves to the addresses of the API servers that the worker's balancer has connections to. */
  async function upstreamsOfWorker() {
    const sockets = await worker.sh("ss --tcp --numeric --processes --no-header state established dport = :6443");
    const ofNginx = sockets.split("\n").filter((line) => line.includes('"nginx"'));
    return ofNginx.map((line) => /([\d.]+):6443\s+users/.exec(line)[1]);
  }

  const assertServiceCrossesRouter = () =>
    eventually(async () => {
      const pods = await cluster.webPods();
      const names = pods.map(({ metadata }) => metadata.name).sort();
      assert.deepEqual(new Set(pods.map(({ spec }) => spec.nodeName)), new Set([worker.name, farHost.name]));
      for (const pod of pods) {
        const script = "for i in $(seq 30); do wget -q -T 3 -O - http://10.96.0.80/ || exit; echo; done | sort -u";
        assert.deepEqual((await cluster.exec(pod, "sh", "-c", script)).split("\n"), names);
      }
    }, PATIENCE_MS);

  before(async () => {
    await lab.start();
    [router] = await lab.bareHosts(1, "router");
    await startRouter(router);
  });
  after(() => lab.stop());

  test("the first node waits for the cloud controller, which is an add-on, and then the cluster comes up", async () => {
    await lab.applyManifest(manifest());
    await lab.waitForOutput(["why", "cluster", "prod"], /its Node waits for the cloud controller/, 3 * PATIENCE_MS);
    for (const host of await hostsOf("control-plane")) await host.run(["touch", GO_FILE]);
    await lab.converge(manifest(), "20m");

    const controlPlane = await hostsOf("control-plane");
    [worker] = await hostsOf("work");
    farHost = controlPlane.find((host) => placeOf(host).side !== placeOf(worker).side);
    cluster = await accessOfUser();
  });

  test("each Node has its machine's providerID, and its address in one of the subnets", async () => {
    const nodes = await cluster.items("nodes");
    assert.equal(nodes.length, 4);
    for (const { metadata, spec, status } of nodes) {
      const { instanceId, addresses } = (await lab.get("machine", metadata.name)).status;
      assert.equal(spec.providerID, `local://${instanceId}`);
      assert.equal(status.addresses[0].address, placeOf({ address: addresses[0] }).address);
    }
  });

  test("the router drops VRRP and foreign source addresses", async () => {
    const from = placeOf(worker).address;
    const to = placeOf(farHost).address;
    const counters = `table ip seen {
      counter own {}
      counter refused {}
      chain early {
        type filter hook prerouting priority raw;
        ip protocol ${EXPERIMENTAL} ip saddr ${from} counter name own accept
        ip protocol { ${VRRP}, ${EXPERIMENTAL} } counter name refused
      }
    }`;
    await farHost.run(["nft", "--file", "-"], counters);
    await worker.sh(`ip address add ${FOREIGN} dev lo
      ${sendPacket(VRRP, from, to)}
      ${sendPacket(EXPERIMENTAL, FOREIGN, to)}
      ${sendPacket(EXPERIMENTAL, from, to)}
      ip address delete ${FOREIGN}/32 dev lo`);
    await eventually(async () => assert.equal(await packetsCounted(farHost, "seen", "own"), 1));
    assert.equal(await packetsCounted(farHost, "seen", "refused"), 0);
  });

  test("a Service answers from both subnets, and pods reach the other subnet's nodes", async () => {
    const hostnames = { key: "kubernetes.io/hostname", operator: "In", values: [worker.name, farHost.name] };
    const requiredDuringSchedulingIgnoredDuringExecution = { nodeSelectorTerms: [{ matchExpressions: [hostnames] }] };
    const spread = { maxSkew: 1, topologyKey: "kubernetes.io/hostname", whenUnsatisfiable: "DoNotSchedule" };
    const podSpec = {
      affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution } },
      topologySpreadConstraints: [{ ...spread, labelSelector: { matchLabels: { app: "web" } } }],
    };
    await cluster.apply(webManifest(2, { podSpec }));
    await assertServiceCrossesRouter();
    assert.ok((await packetsCounted(router, "cloud", "tunnelled")) > 0);

    const pods = await cluster.webPods();
    const podOn = ({ name }) => pods.find(({ spec }) => spec.nodeName === name);
    const near = podOn(worker);
    const far = podOn(farHost);
    assert.equal(await cluster.exec(near, "cat", "/sys/class/net/eth0/mtu"), "1450");
    await cluster.exec(far, "sh", "-c", "head -c 1000000 /dev/zero >/tmp/large");
    const download = `wget -q -T 10 -O - http://${far.status.podIP}:8080/large | wc -c`;
    assert.equal(await cluster.exec(near, "sh", "-c", download), "1000000");
    assert.match(await cluster.fetchFrom(near, `http://${placeOf(farHost).address}:10256/healthz`), /lastUpdated/);
    assert.ok(await worker.reaches(far.status.podIP, 8080));
  });

  test("the agent makes the tunnel and the balancer again after they were removed", async () => {
    await worker.sh("ip link delete vxlan.oakum; systemctl stop oakum-api-balancer");
    await assertServiceCrossesRouter();
    await eventually(async () => assert.ok(await worker.reaches("127.0.0.1", 6444)), PATIENCE_MS);
  });

  test("the cluster outlives the control-plane host that the worker was using", async () => {
    // The kubelet and kube-proxy have just connected again, each to another server, so one of those has no web pod.
    const candidates = (await hostsOf("control-plane")).filter(({ name }) => name !== farHost.name);
    const victim = await eventually(async () => {
      const upstreams = await upstreamsOfWorker();
      const used = candidates.find((host) => upstreams.includes(placeOf(host).address));
      assert.ok(used, upstreams.join());
      return used;
    }, PATIENCE_MS);
    const { address } = placeOf(victim);
    await lab.cutPower(victim);
    await eventually(async () => {
      const upstreams = await upstreamsOfWorker();
      assert.ok(upstreams.length > 0 && !upstreams.includes(address), upstreams.join());
    }, PATIENCE_MS);
    await lab.waitForOutput(["status", "prod"], new RegExp(`no node gets an answer from ${victim.name}`), PATIENCE_MS);

    await eventually(async () => {
      cluster = await accessOfUser();
      await cluster.kubectl(["delete", "pods", "-l", "app=web", "--request-timeout=20s"]);
    }, PATIENCE_MS);
    await assertServiceCrossesRouter();
  });

  test("a worker boots into the cluster without its agent, while that host is still down", async () => {
    await worker.sh("systemctl disable oakum-agent");
    await worker.reboot();
    assert.equal((await worker.try(["systemctl", "is-active", "oakum-agent"])).stdout.trim(), "inactive");
    await assertServiceCrossesRouter();
  });
});
