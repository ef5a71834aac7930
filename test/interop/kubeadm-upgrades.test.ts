// What real kubeadms do in oakum's upgrades, against a real etcd and kube-apiserver on loopback. No kubelet runs.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, before, describe, test } from "node:test";
import { parse, stringify } from "yaml";
import { NodeAction, NodeOperation, OperationSpec } from "../../libs/api/index.js";
import { findProgram, run } from "../../libs/base/programs.js";
import { nodePath, SYSTEM_OBJECTS } from "../../services/node-agent/agent/kubernetes/clients/api-server.js";
import { apiServerAt } from "../../services/node-agent/agent/kubernetes/clients/places.js";
import { runKubeadm } from "../../services/node-agent/agent/kubernetes/kubeadm/kubeadm.js";
import { asFile, KubeadmConfig } from "../../services/node-agent/agent/kubernetes/kubeadm/kubeadm-config.js";
import {
  ensureSocketAnnotation,
  SOCKET_ANNOTATION,
} from "../../services/node-agent/agent/kubernetes/kubeadm/socket-annotation.js";
import { realNode } from "../../services/node-agent/agent/kubernetes/real-node.js";
import { StateFolder } from "../../services/node-agent/agent/state-folder.js";
import { etcdPrograms, kubernetesPrograms } from "../kubernetes/binaries.js";
import { eventually } from "../support/eventually.js";
import { freePort } from "../support/ports.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";
import { condaTool } from "../support/tools.js";

const NODE = "node-1";
const BINDINGS = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
const WORKLOADS = "/apis/apps/v1/namespaces/kube-system";

function findObstacle() {
  if (process.getuid() !== 0) return "kubeadm upgrades only as root";
  if (!findProgram("micromamba")) return "there is no micromamba to fetch Kubernetes with";
  return undefined;
}

/** Stands in for systemd. `--rootfs` confines kubeadm to the test's folder, so it cannot touch this machine's files. */
function confineKubeadms(root, kubeadms, closedPort) {
  const bin = scratch();
  for (const [version, path] of Object.entries(kubeadms)) symlinkSync(path, join(bin, `kubeadm-${version}`));
  const systemdRun = `#!/bin/sh
while [ "$1" != -- ]; do
  case "$1" in --property=StandardOutput=append:*) log=\${1#*append:};; esac
  shift
done
shift
# kubeadm refuses a loopback address as a node's own.
sed -i '/advertiseAddress/s/127.0.0.1/192.0.2.1/' ${root}/state/kubeadm.yaml
# Go sends everything but loopback to the proxy, so no request can leave this machine.
export HTTPS_PROXY=http://127.0.0.1:${closedPort} NO_PROXY= no_proxy=
exec "$@" --rootfs=${root} >>"$log" 2>&1
`;
  writeFileSync(join(bin, "systemd-run"), systemdRun, { mode: 0o755 });
  writeFileSync(join(bin, "systemctl"), "#!/bin/sh\necho inactive\n", { mode: 0o755 });
  process.env.PATH = `${bin}:${process.env.PATH}`;
  // The agent's paths must lead to the same files from inside.
  mkdirSync(join(root, dirname(root)), { recursive: true });
  symlinkSync("/", join(root, root));
}

describe("upgrades with real kubeadms", unless(findObstacle()), () => {
  const root = scratch();
  const folder = join(root, "etc/kubernetes");
  const pki = (name) => join(folder, "pki", name);
  const signal = AbortSignal.timeout(900_000);
  const children = [];
  const kubeadms = {};
  let port;
  let api;

  const placesOf = (version) => ({ folder, stateDir: join(root, "state"), kubeadm: `kubeadm-${version}` });

  const operationOf = (version, action) =>
    NodeOperation.fromPartial({
      action,
      version,
      node: NODE,
      roles: ["control-plane"],
      address: "192.0.2.1",
      clusterName: "prod",
      endpoint: { address: "127.0.0.1", port },
      network: { pods: ["10.244.0.0/16"], services: ["10.96.0.0/12"] },
      bootstrap: { ignorePreflightErrors: ["all"] },
    });

  const kubeadm = (version, args, config) =>
    runKubeadm({ places: placesOf(version), proxyEnvironment: {}, signal }, { args, config });

  /** Runs an operation for `version` on a host that has the kubeadm `installed`. */
  function operate(action, version, installed = version) {
    const node = realNode(placesOf(installed), { facts: async () => ({}) }, new StateFolder(root));
    return node.run(OperationSpec.fromPartial({ node: operationOf(version, action) }), "", signal);
  }

  function initPhase(version, ...phase) {
    const writer = new KubeadmConfig(operationOf(version, NodeAction.INIT));
    const kubelet = { apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration", maxPods: 77 };
    const config = asFile(writer.init(), writer.cluster(), writer.kubeProxy({ mode: "ipvs" }), kubelet);
    return kubeadm(version, ["init", "phase", ...phase], config);
  }

  /** kubeadm points a control-plane kubelet at the node's own address, on which nothing listens here. */
  function pointKubeletAtLoopback() {
    const path = join(folder, "kubelet.conf");
    writeFileSync(path, readFileSync(path, "utf8").replace(/server: .*/, `server: https://127.0.0.1:${port}`));
  }

  function start(program, flags) {
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const child = spawn(program, args, { stdio: "ignore" });
    children.push({ child, exited: once(child, "exit") });
  }

  const read = (path) => api.require(path, { signal });
  const readSetting = async (name, key) => parse((await read(`${SYSTEM_OBJECTS}/configmaps/${name}`)).data[key]);
  const imageOf = async (path) => (await read(`${WORKLOADS}/${path}`)).spec.template.spec.containers[0].image;
  const bindingNames = async () =>
    (await read(BINDINGS)).items.map(({ metadata }) => metadata.name).filter((name) => name.startsWith("kubeadm:"));

  /** Makes the cluster's objects those of a cluster that this version has built. */
  async function resetObjectsTo(version) {
    // kubeadm refuses to take CoreDNS back from a version that it does not know.
    await api.remove(`${WORKLOADS}/deployments/coredns`, signal);
    await initPhase(version, "upload-config", "all");
    await initPhase(version, "bootstrap-token");
    await initPhase(version, "addon", "all");
  }

  async function installKubeadms() {
    for (const version of ["1.32.3", "1.33.4", "1.34.3"]) {
      kubeadms[version] = join(await kubernetesPrograms(version), "kubeadm");
    }
    for (const version of ["1.30.3", "1.31.4"]) {
      kubeadms[version] = (await condaTool("kubeadm", `kubernetes-node=${version}`)).path;
    }
    confineKubeadms(root, kubeadms, await freePort());
    for (const path of ["etc/kubernetes/oakum-patches", "etc/kubernetes/manifests", "var/lib/kubelet", "proc/net"]) {
      mkdirSync(join(root, path), { recursive: true });
    }
    writeFileSync(join(root, "proc/net/route"), "Iface\n");
  }

  /** Resolves to etcd's URL. */
  async function startEtcd() {
    const etcdUrl = `http://127.0.0.1:${await freePort()}`;
    const peerUrl = `http://127.0.0.1:${await freePort()}`;
    start(join(await etcdPrograms(), "etcd"), {
      "data-dir": join(root, "etcd"),
      "listen-client-urls": etcdUrl,
      "advertise-client-urls": etcdUrl,
      "listen-peer-urls": peerUrl,
      "unsafe-no-fsync": true,
    });
    return etcdUrl;
  }

  async function startApiServer(etcdUrl) {
    port = await freePort();
    await initPhase("1.32.3", "certs", "all");
    for (const name of ["admin", "super-admin", "kubelet"]) await initPhase("1.32.3", "kubeconfig", name);
    pointKubeletAtLoopback();
    const annotations = { "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint": `127.0.0.1:${port}` };
    writeFileSync(join(folder, "manifests/kube-apiserver.yaml"), stringify({ metadata: { annotations } }));

    start(join(await kubernetesPrograms("1.34.3"), "kube-apiserver"), {
      "bind-address": "127.0.0.1",
      "advertise-address": "192.0.2.1",
      "secure-port": port,
      "etcd-servers": etcdUrl,
      "tls-cert-file": pki("apiserver.crt"),
      "tls-private-key-file": pki("apiserver.key"),
      "client-ca-file": pki("ca.crt"),
      "service-account-key-file": pki("sa.pub"),
      "service-account-signing-key-file": pki("sa.key"),
      "service-account-issuer": "https://example.com",
      "service-cluster-ip-range": "10.96.0.0/12",
      "allow-privileged": true,
      "authorization-mode": "Node,RBAC",
      "disable-admission-plugins": "ServiceAccount",
      "endpoint-reconciler-type": "none",
    });

    api = await apiServerAt(placesOf("1.32.3"));
    await eventually(async () => assert.ok(await api.isReady(signal)), 180_000);
    // This also gives admin.conf its rights.
    await initPhase("1.32.3", "bootstrap-token");
  }

  async function registerNode() {
    const labels = { "kubernetes.io/hostname": NODE, component: "kube-apiserver", tier: "control-plane" };
    await api.require("/api/v1/nodes", { body: { metadata: { name: NODE, labels } }, signal });
    // kubeadm reads the node's address from the API server's mirror pod.
    const spec = { nodeName: NODE, containers: [{ name: "kube-apiserver", image: "none" }] };
    const mirrored = { "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint": `192.0.2.1:${port}` };
    const body = { metadata: { name: `kube-apiserver-${NODE}`, labels, annotations: mirrored }, spec };
    await api.require(`${SYSTEM_OBJECTS}/pods`, { body, signal });
  }

  before(async () => {
    await installKubeadms();
    await startApiServer(await startEtcd());
    await registerNode();
  });
  after(async () => {
    for (const { child } of children) child.kill("SIGKILL");
    await Promise.all(children.map(({ exited }) => exited));
  });

  // No kubeadm that issues such a certificate is run. Its user, and that it has no group, are from kubeadm's source.
  test("once a control-plane machine is invited, a kubelet client certificate without a group may reach kubelets", async () => {
    await resetObjectsTo("1.33.4");

    // A kubelet asks this for logs and for exec.
    async function mayReach(verb) {
      const resourceAttributes = { verb, resource: "nodes", subresource: "proxy", name: NODE };
      const body = { spec: { user: "kube-apiserver-kubelet-client", resourceAttributes } };
      return (await api.require("/apis/authorization.k8s.io/v1/subjectaccessreviews", { body, signal })).status.allowed;
    }

    assert.equal(await mayReach("get"), false);
    assert.equal(await mayReach("create"), false);
    for (let repeat = 0; repeat < 2; repeat++) await operate(NodeAction.INVITE, "1.34.8", "1.33.4");
    await eventually(async () => assert.deepEqual([await mayReach("get"), await mayReach("create")], [true, true]));
  });

  // In 1.31, `upgrade apply` has no phases yet, and the stored configuration changes its form.
  for (const [from, to] of [
    ["1.30.3", "1.31.4"],
    ["1.33.4", "1.34.3"],
  ]) {
    test(`kubeadm ${to} on a new machine writes the objects of its version, and keeps the cluster's settings`, async () => {
      await resetObjectsTo(from);
      await operate(NodeAction.INVITE, to, from);
      const allBindings = await bindingNames();
      const roles = `/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/roles`;
      const deletedPaths = [
        ...["get-nodes", "kubelet-bootstrap", "node-autoapprove-bootstrap"].map(
          (name) => `${BINDINGS}/kubeadm:${name}`,
        ),
        ...["kubelet-config", "nodes-kubeadm-config"].map((name) => `${roles}/kubeadm:${name}`),
      ];
      for (const path of deletedPaths) await api.require(path, { method: "DELETE", signal });

      await operate(NodeAction.UPGRADE_OBJECTS, to);
      await operate(NodeAction.REFRESH_ADDONS, to);
      for (const path of deletedPaths) await read(path);
      assert.deepEqual(await bindingNames(), allBindings);

      const stored = await readSetting("kubeadm-config", "ClusterConfiguration");
      assert.equal(stored.kubernetesVersion, `v${to}`);
      assert.equal(stored.networking.podSubnet, "10.244.0.0/16");
      assert.equal((await readSetting("kubelet-config", "kubelet")).maxPods, 77);
      assert.equal((await readSetting("kube-proxy", "config.conf")).mode, "ipvs");

      const images = await run([kubeadms[to], "config", "images", "list", `--kubernetes-version=${to}`]);
      for (const workload of ["deployments/coredns", "daemonsets/kube-proxy"]) {
        assert.ok(images.split("\n").includes(await imageOf(workload)), workload);
      }
    });
  }

  test("the kubeadm of each minor on the way upgrades a worker's files, though the cluster is ahead of it", async () => {
    await resetObjectsTo("1.32.3");
    await operate(NodeAction.INVITE, "1.34.3", "1.32.3");
    pointKubeletAtLoopback();
    const inKubelet = (name) => join(root, "var/lib/kubelet", name);
    const socket = "unix:///run/containerd/containerd.sock";
    writeFileSync(inKubelet("config.yaml"), stringify(await readSetting("kubelet-config", "kubelet")));
    writeFileSync(inKubelet("kubeadm-flags.env"), `KUBELET_KUBEADM_ARGS="--container-runtime-endpoint=${socket}"\n`);
    for (const name of ["manifests/kube-apiserver.yaml", "admin.conf"]) rmSync(join(folder, name));
    rmSync(inKubelet("instance-config.yaml"), { force: true });

    const upgradeNode = (version) =>
      kubeadm(
        version,
        ["upgrade", "node"],
        asFile(new KubeadmConfig(operationOf(version, NodeAction.UPGRADE)).upgrade()),
      );

    await upgradeNode("1.33.4");

    // The Node loses its annotation, as when a kubelet registers it anew after a restore.
    await api.patch(nodePath(NODE), { metadata: { annotations: { [SOCKET_ANNOTATION]: null } } }, signal);
    await assert.rejects(upgradeNode("1.34.3"), /cri-socket annotation/);
    await ensureSocketAnnotation({ places: placesOf("1.34.3"), operation: { node: NODE }, signal });
    await upgradeNode("1.34.3");

    // Only kubeadm 1.34 moves this flag into the config file, and later kubeadms rely on that.
    assert.doesNotMatch(readFileSync(inKubelet("kubeadm-flags.env"), "utf8"), /container-runtime-endpoint/);
    const { containerRuntimeEndpoint, maxPods } = parse(readFileSync(inKubelet("config.yaml"), "utf8"));
    assert.deepEqual(containerRuntimeEndpoint, socket);
    assert.equal(maxPods, 77);
  });
});
