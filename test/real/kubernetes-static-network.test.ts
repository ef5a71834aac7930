// The network of a cluster on static hosts: SSH, the proxy, and what a release leaves.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { KubernetesLab, webManifest, withKubernetesLab } from "../kubernetes/lab.js";
import { eventually } from "../support/eventually.js";
import { probe } from "../support/hosts.js";
import { documents, resource } from "../support/manifests.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";

describe("a cluster's network on static hosts", await withKubernetesLab(), () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab();
  const proxiedRequests = [];
  // The proxy records the first line of each request, and answers none.
  const proxy = createServer((socket) => {
    socket.on("error", () => {});
    socket.once("data", (data) => {
      proxiedRequests.push(String(data).split("\r")[0]);
      socket.destroy();
    });
  });
  let hosts;
  let oakum;
  let cluster;

  const machine = { provider: "rack", hostSelector: { matchLabels: { rack: "lab" } } };
  const manifest = () => lab.manifest({ workers: 1, controlPlane: { machine }, worker: { machine } });

  const assertPodsConnect = () =>
    eventually(async () => {
      const [from, to] = await cluster.webPods();
      assert.notEqual(from.spec.nodeName, to.spec.nodeName);
      assert.equal(await cluster.fetchFrom(from, `http://${to.status.podIP}:8080/`), to.metadata.name);
    }, 180_000);

  before(async () => {
    await lab.start();
    hosts = await lab.bareHosts(2);
    oakum = await lab.secondInstallation(hosts);
    await once(proxy.listen(0, lab.gateway), "listening");
  });
  after(() => {
    proxy.close();
    return lab.stop();
  });

  test("the firewall leaves open whichever ports sshd listens on", async () => {
    await hosts[0].sh("printf 'Port 22\\nPort 2222\\n' >/etc/ssh/sshd_config.d/ports.conf; systemctl restart ssh");
    await oakum.converge(manifest(), "15m");
    const ports = [22, 2222, 2379].map((port) => probe(hosts[0], port));
    assert.deepEqual(await Promise.all(ports), ["open", "open", "dropped"]);
    cluster = await lab.access();
  });

  test("containerd logs in to a private registry, and trusts the CA that it is given", async () => {
    const entry = await lab.upstreams.privateRegistry("s3cret", lab.gateway);
    const registries = { "private.example.com": { ...entry, password: { name: "registry", key: "password" } } };
    const secret = resource("Secret", "registry", { data: { password: "s3cret" } });
    await oakum.converge(documents(secret, lab.project({ kubernetes: { registries } }, lab.gateway)));
    for (const host of hosts) {
      await eventually(() => host.sh("test -f /etc/containerd/certs.d/private.example.com/hosts.toml"));
    }
    const command = ["run", "private", "--image=private.example.com/busybox:1", "--image-pull-policy=Always"];
    await cluster.kubectl([...command, "--restart=Never", "--", "true"]);
    await cluster.kubectl(["wait", "pod/private", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=120s"]);
    await cluster.kubectl(["delete", "pod", "private"]);
  });

  /** Resolves to the proxy exclusions of each `kube-` pod, and of containerd and the kubelet on each host. */
  async function exclusionLists() {
    const pods = await cluster.items("pods", "-n", "kube-system");
    const ofPods = pods
      .filter(({ metadata }) => /^kube-/.test(metadata.name))
      .map(({ spec }) => spec.containers[0].env?.find(({ name }) => name === "NO_PROXY")?.value);
    const ofUnits = hosts.flatMap((host) =>
      ["containerd", "kubelet"].map((unit) =>
        host.sh(`grep -z ^no_proxy= /proc/$(systemctl show --value -p MainPID ${unit})/environ`),
      ),
    );
    return [...ofPods, ...(await Promise.all(ofUnits))];
  }

  async function assertExcludedEverywhere(exclusions) {
    const lists = await exclusionLists();
    assert.equal(lists.length, 9);
    for (const exclusion of exclusions) {
      const isEverywhere = lists.every((list) => list?.includes(exclusion));
      assert.ok(isEverywhere, `${exclusion} in each of\n${lists.join("\n")}`);
    }
  }

  test("a proxy and each change of its exclusions reach every component, and the cluster's own traffic avoids it", async () => {
    const url = `http://${lab.gateway}:${proxy.address().port}`;
    const automatic = [lab.apiAddress, `${lab.prefix}.0/24`, "10.244.0.0/16", "10.96.0.0/12", ".svc"];
    for (const exclusion of [".first.example", ".second.example"]) {
      await oakum.applyManifest(lab.project({ proxy: { url, noProxy: [exclusion] } }, lab.gateway));
      await eventually(() => assertExcludedEverywhere([exclusion, ...automatic]), 420_000);
      await oakum.converge(manifest(), "10m");
    }
    assert.deepEqual(proxiedRequests, []);
  });

  test("a released cluster keeps its address, its pod network and its firewall, also with the holds lifted and after a boot", async () => {
    await cluster.apply(webManifest(2));
    await assertPodsConnect();
    await oakum.ok(["release", "prod", "--to", join(scratch(), "out"), "--yes"]);
    for (const host of hosts) await oakum.ok(["host", "unhold", host.name]);
    await eventually(async () => {
      const { warnings } = (await oakum.get("host", hosts[0].name)).status;
      assert.match(warnings.join("\n"), /its last rules stay/);
    }, 60_000);
    await Promise.all(hosts.map((host) => host.reboot()));
    await assertPodsConnect();
    assert.equal(await probe(hosts[0], 9), "dropped");
  });
});
