// The API's address, the routed pod network and the derived firewall.
import assert from "node:assert/strict";
import { get } from "node:https";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { run } from "../../libs/base/programs.js";
import { KubernetesLab, POD_NETWORK, SECOND_NETWORK, webManifest, withKubernetesLab } from "../kubernetes/lab.js";
import { eventually } from "../support/eventually.js";
import { probe } from "../support/hosts.js";
import { profile } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

const NODE_PORT = 30080;
/**
 * keepalived takes an address after it has missed three adverts, which are half a second apart. This is twice as
 * long.
 */
const VRRP_TAKEOVER_MS = 3_000;
const ADD_IPV6_ADDRESS = `#!/bin/sh -e
last=$(ip -4 -brief address show host1 | sed -E 's|.*\\.([0-9]+)/24.*|\\1|')
ip address replace "2001:db8:18::$last/64" dev host1 nodad
`;

/** This profile gives each host's second interface an IPv6 address too. */
const IPV6_PROFILE = profile(
  {
    selector: { matchLabels: { "oakum/cluster": "prod" } },
    files: {
      "/usr/local/sbin/sixth": { content: ADD_IPV6_ADDRESS, mode: "0755" },
      "/etc/systemd/system/sixth.service": {
        content: `[Unit]\nAfter=second-interface.service\n[Service]\nType=oneshot\nRemainAfterExit=yes
ExecStart=/usr/local/sbin/sixth\n[Install]\nWantedBy=multi-user.target\n`,
      },
    },
    services: { sixth: {} },
  },
  "sixth",
);

describe("a cluster's network", await withKubernetesLab(), () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab({ secondInterface: true });
  const network = { nodes: [SECOND_NETWORK], pods: [POD_NETWORK, "fd00:244::/56"] };
  const manifest = (controlPlanes, workers) => lab.manifest({ controlPlanes, workers, spec: { network } });
  const controlPlane = () => lab.hosts("-l", "oakum/group=control-plane");
  const why = async () => await lab.stdout(["why", "cluster", "prod"]);
  const membershipStatus = async () => (await lab.get("clustermembership", "prod")).status;

  const waitForAddressReason = (reason) =>
    eventually(async () => {
      const held = (await membershipStatus()).conditions.find(({ type }) => type === "ApiAddressHeld");
      assert.equal(held.reason, reason, held.message);
    }, 120_000);

  let cluster;

  async function holders() {
    const hosts = await controlPlane();
    const addresses = await Promise.all(hosts.map((host) => host.run(["ip", "-brief", "address"])));
    return hosts.filter((_, index) => addresses[index].includes(`${lab.apiAddress}/`));
  }

  const requestApiVersion = () =>
    new Promise((resolve, reject) => {
      const place = { host: lab.apiAddress, port: 6443, path: "/version", rejectUnauthorized: false, agent: false };
      get({ ...place, signal: AbortSignal.timeout(1_000) }, (response) => {
        response.destroy();
        if (response.statusCode === 200) resolve();
        else reject(new Error(`the API answers ${response.statusCode}`));
      }).on("error", reject);
    });

  async function assertPodsConnect() {
    await eventually(async () => {
      const [from, to] = await cluster.webPods();
      assert.notEqual(from.spec.nodeName, to.spec.nodeName);
      assert.equal(await cluster.fetchFrom(from), to.metadata.name);
      const { ip } = to.status.podIPs.find(({ ip }) => ip.includes(":"));
      assert.equal(await cluster.fetchFrom(from, `http://[${ip}]:8080/`), to.metadata.name);
    }, 120_000);
  }

  before(() => lab.start());
  after(() => lab.stop());

  test("a host that lacks an address is waited for, and the nodes then use their second interface", async () => {
    await lab.applyManifest(manifest(1, 1));
    await eventually(async () => assert.match(await why(), /has no IPv6 address \(it has .*198\.18/), 300_000);
    await lab.applyManifest(IPV6_PROFILE);
    await lab.converge(manifest(1, 1), "10m");
    cluster = await lab.access();
    const addresses = (await cluster.items("nodes")).map(({ status }) => status.addresses[0].address);
    assert.deepEqual(
      addresses,
      (await lab.hosts()).map(({ secondAddress }) => secondAddress),
    );
  });

  test("a pod reaches one on another node, through a Service and over IPv6", async () => {
    await cluster.apply(webManifest(2, { nodePort: NODE_PORT }));
    await assertPodsConnect();
  });

  test("what leaves the cluster is masqueraded, and what stays in it is not", async () => {
    const [first, worker] = await lab.hosts();
    const pod = (await cluster.webPods()).find(({ spec }) => spec.nodeName === worker.name);
    const server = `require("http").createServer((q, r) => r.end(q.socket.remoteAddress)).listen(30999, "0.0.0.0")`;
    await first.run(["systemd-run", "/usr/lib/oakum-agent/node", "-e", server]);
    const sourceAddressSeenAt = (address) => eventually(() => cluster.fetchFrom(pod, `http://${address}:30999/`));
    assert.equal(await sourceAddressSeenAt(first.secondAddress), pod.status.podIP);
    assert.equal(await sourceAddressSeenAt(first.address), worker.address);
  });

  test("only the ports that a role needs are open, and only to those who need them", async () => {
    const [first, worker] = await lab.hosts();
    await worker.listenOn(9100);
    const fromOutside = (...targets) => Promise.all(targets.map(([host, port]) => probe(host, port)));
    assert.deepEqual(await fromOutside([first, 6443], [worker, NODE_PORT]), ["open", "open"]);
    assert.deepEqual(await fromOutside([first, 2379], [first, 10250], [worker, 9100]), Array(3).fill("dropped"));

    const fromWorker = await Promise.all([6443, 2379, 2380].map((port) => worker.reaches(first.secondAddress, port)));
    assert.deepEqual(fromWorker, [true, false, false]);
    assert.ok(await first.reaches(first.secondAddress, 2380));

    // A stranger who routes through the worker reaches its node ports, but not its pods.
    const addStranger = `ip netns add stranger; ip link add side type veth peer name side netns stranger
      ip address add 203.0.113.1/24 dev side; ip link set side up
      ip -n stranger address add 203.0.113.2/24 dev side; ip -n stranger link set side up
      ip -n stranger route add default via 203.0.113.1`;
    await worker.sh(addStranger);
    const { status } = (await cluster.webPods()).find(({ spec }) => spec.nodeName === worker.name);
    const reaches = async (place) =>
      (await worker.try(["ip", "netns", "exec", "stranger", "timeout", "2", "bash", "-c", `</dev/tcp/${place}`]))
        .code === 0;
    assert.equal(await reaches(`${worker.secondAddress}/${NODE_PORT}`), true);
    assert.equal(await reaches(`${status.podIP}/8080`), false);
    await worker.sh("ip link delete side; ip netns delete stranger");
  });

  test("routes, rules and the CNI's file are repaired", async () => {
    const [, worker] = await lab.hosts();
    const podNetworkState = () =>
      worker.sh("ip route show proto 111; nft list table inet oakum-pods; cat /etc/cni/net.d/*oakum*");
    const before = await podNetworkState();
    await worker.sh("ip route flush proto 111; nft delete table inet oakum-pods; rm /etc/cni/net.d/10-oakum.conflist");
    await eventually(async () => assert.equal(await podNetworkState(), before), 60_000);
    await lab.waitForOutput(["events", "host", worker.name], /DriftRepaired.*route pod-network/);
    await assertPodsConnect();
  });

  test("the address, the routes and the firewall are back after a boot with no agent", async () => {
    const hosts = await lab.hosts();
    for (const host of hosts) await host.run(["systemctl", "disable", "--now", "oakum-agent"]);
    await Promise.all(hosts.map((host) => host.reboot()));
    await eventually(requestApiVersion, 120_000);
    await assertPodsConnect();
    assert.equal(await probe(hosts[0], 2379), "dropped");
    for (const host of hosts) await host.run(["systemctl", "enable", "--now", "oakum-agent"]);
  });

  test("new hosts of the control plane never take the address, and a node that has left has no route", async () => {
    await cluster.kubectl(["delete", "deployment", "web"]);
    const [first] = await controlPlane();
    await lab.converge(manifest(1, 0), "5m");
    await eventually(async () => assert.equal(await first.sh("ip route show proto 111"), ""));

    await lab.converge(manifest(3, 0), "9m");
    for (const host of (await controlPlane()).filter(({ name }) => name !== first.name)) {
      const log = () => host.run(["journalctl", "--unit=oakum-api-address"]);
      await eventually(async () => assert.match(await log(), /Entering BACKUP STATE/));
      // keepalived's own timer must run out, as the host would take the address only then.
      await sleep(VRRP_TAKEOVER_MS);
      assert.doesNotMatch(await log(), /Entering MASTER STATE/);
    }
    assert.deepEqual((await membershipStatus()).apiAddressHolders, [first.name]);
    const ownLog = await first.run(["journalctl", "--boot", "--unit=oakum-api-address"]);
    assert.equal(ownLog.match(/Entering MASTER STATE/g).length, 1, ownLog);
  });

  /** Asserts that the API answers again within ten seconds of a fault that has just begun. */
  async function assertApiReturnsQuickly(t, what) {
    const startedAtMs = performance.now();
    // The killed processes need a moment to die, and must not answer the first request.
    await sleep(100);
    await eventually(requestApiVersion, 60_000);
    const tookMs = Math.round(performance.now() - startedAtMs);
    t.diagnostic(`the API answered ${tookMs} ms after ${what}`);
    assert.ok(tookMs < 10_000, `${tookMs} ms`);
  }

  test("the address leaves a host whose API server is down", async (t) => {
    const [holder] = await holders();
    await holder.sh("mv /etc/kubernetes/manifests/kube-apiserver.yaml /root; kill -KILL $(pidof kube-apiserver)");
    await assertApiReturnsQuickly(t, "its server was killed");
    assert.notEqual((await holders())[0].name, holder.name);
    await holder.sh("mv /root/kube-apiserver.yaml /etc/kubernetes/manifests");
    await lab.converge(manifest(3, 0));
  });

  test("the API answers within 10 s of killing the holder, which takes nothing back after its boot", async (t) => {
    const [holder] = await holders();
    const boot = await lab.cutPower(holder);
    await assertApiReturnsQuickly(t, "its holder was killed");
    await boot();
    const log = () => holder.run(["journalctl", "--boot", "--unit=oakum-api-address"]);
    await eventually(async () => assert.match(await log(), /Entering BACKUP STATE/), 120_000);
    await lab.converge(manifest(3, 0));
    assert.doesNotMatch(await log(), /Entering MASTER STATE/);
    assert.equal((await holders()).length, 1);
  });

  test("two holders raise an alarm, and one is left once VRRP passes again", async () => {
    const [holder] = await holders();
    const isolatedHost = (await controlPlane()).find(({ name }) => name !== holder.name);
    // The host's own adverts are dropped too, because the holder might otherwise give way to them.
    await isolatedHost.sh(`nft 'add table inet fault
      add chain inet fault in { type filter hook input priority -10; }; add rule inet fault in ip protocol 112 drop
      add chain inet fault out { type filter hook output priority -10; }; add rule inet fault out ip protocol 112 drop'`);
    await waitForAddressReason("SeveralHolders");
    await eventually(async () => assert.match(await why(), /all hold the API's address .*let VRRP/));
    await lab.waitForOutput(["events", "cluster", "prod"], /SeveralHolders/, 60_000);

    await isolatedHost.run(["nft", "delete", "table", "inet", "fault"]);
    await waitForAddressReason("Held");
    const [remainingHolder, ...others] = await holders();
    assert.deepEqual(others, []);

    await eventually(requestApiVersion, 10_000);
    const macAddress = await remainingHolder.sh("cat /sys/class/net/host0/address");
    await eventually(
      async () => assert.match(await run(["ip", "neighbour", "show", lab.apiAddress]), RegExp(macAddress)),
      10_000,
    );
  });

  test("a holder that leaves hands the address over first", async (t) => {
    const [holder] = await holders();
    await lab.ok(["delete", "machine", holder.name, "--yes"]);
    let requests = 0;
    let failed = 0;
    const deadlineMs = Date.now() + 600_000;
    while ((await lab.names("machines")).includes(holder.name)) {
      assert.ok(Date.now() < deadlineMs, "the holder does not leave");
      requests++;
      await requestApiVersion().catch(() => failed++);
      await sleep(200);
    }
    t.diagnostic(`${requests} requests, ${failed} failed`);
    assert.ok(failed <= 2, `${failed} of ${requests} failed`);
  });
});
