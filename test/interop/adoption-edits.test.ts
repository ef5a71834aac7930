// Adoption finds the edits on nodes whose files real kubeadms have written. A real API server runs on loopback.
import assert from "node:assert/strict";
import { cpSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { parse, parseAllDocuments, stringify } from "yaml";
import { ConditionStatus, DraftAdoptionRequest, NodeAction, OperationSpec } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { run } from "../../libs/base/programs.js";
import { toRpcStatus } from "../../libs/rpc/errors.js";
import { asFile, CRI_SOCKET, PATCHES } from "../../services/node-agent/agent/kubernetes/kubeadm/kubeadm-config.js";
import { realNode } from "../../services/node-agent/agent/kubernetes/real-node.js";
import { StateFolder } from "../../services/node-agent/agent/state-folder.js";
import { draftAdoption } from "../../services/topology/nodes/draft-adoption.js";
import { kubernetesPrograms } from "../kubernetes/binaries.js";
import { freePort } from "../support/ports.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";
import { condaTool } from "../support/tools.js";
import { LoopbackControlPlane, obstacle, VERSION } from "./loopback-control-plane.js";

const OLD_VERSION = "1.30.3";
const KUBELET_CONFIG = "var/lib/kubelet/config.yaml";
const manifestOf = (name) => `etc/kubernetes/manifests/${name}.yaml`;
const notRoot = process.getuid() !== 0 && "kubeadm can chroot only as root";

describe("adopting nodes that real kubeadms have set up", unless(obstacle || notRoot || undefined), () => {
  const plane = new LoopbackControlPlane();
  const kubeadms = {};
  const built = {};
  let proxy;

  /** Runs phases of `kubeadm init`, confined to the node's folder. Go sends all but loopback to the closed proxy. */
  async function initPhases({ root, name, version }, phases, cluster = {}) {
    const apiVersion = `kubeadm.k8s.io/${version === OLD_VERSION ? "v1beta3" : "v1beta4"}`;
    const config = asFile(
      {
        apiVersion,
        kind: "InitConfiguration",
        localAPIEndpoint: { advertiseAddress: "192.0.2.1" },
        nodeRegistration: { name, criSocket: CRI_SOCKET },
        patches: { directory: PATCHES },
      },
      {
        apiVersion,
        kind: "ClusterConfiguration",
        kubernetesVersion: `v${version}`,
        networking: { podSubnet: "10.244.0.0/16" },
        apiServer: {
          extraArgs: version === OLD_VERSION ? { "event-ttl": "2h" } : [{ name: "event-ttl", value: "2h" }],
        },
        ...cluster,
      },
      { apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration", maxPods: 77 },
    );
    writeFileSync(join(root, "init.yaml"), config);
    for (const phase of phases) {
      const args = ["init", "phase", ...phase.split(" "), "--config=/init.yaml", `--rootfs=${root}`];
      await run([kubeadms[version], ...args], { env: { HTTPS_PROXY: proxy, NO_PROXY: "", no_proxy: "" } });
    }
  }

  /**
   * Writes a node's files into a new folder. Its kubelet gets only a node's rights, and only a control plane gets
   * manifests.
   */
  async function buildNode(name, version, controlPlane) {
    const node = { root: scratch(), name, version, controlPlane };
    const folder = join(node.root, "etc/kubernetes");
    for (const path of [PATCHES, "etc/kubernetes/pki", "etc/pki", "usr/share/ca-certificates"]) {
      mkdirSync(join(node.root, path), { recursive: true });
    }
    for (const file of ["ca.crt", "ca.key", ...(controlPlane ? ["apiserver.crt"] : [])]) {
      cpSync(plane.pki(file), join(folder, "pki", file));
    }
    cpSync(join(plane.folder, "admin.conf"), join(folder, "admin.conf"));
    const ofControlPlane = controlPlane ? ["control-plane all", "etcd local"] : [];
    await initPhases(node, ["kubeconfig kubelet", "kubelet-start", ...ofControlPlane]);
    editYaml(node, "etc/kubernetes/kubelet.conf", ({ clusters }) => (clusters[0].cluster.server = plane.api.url));
    return node;
  }

  function copyOf(node, changes = {}) {
    const root = scratch();
    cpSync(node.root, root, { recursive: true });
    return { ...node, root, ...changes };
  }

  /** Edits a YAML file of a node. `change` gets the document, and its first container if it is a pod. */
  function editYaml({ root }, path, change) {
    const document = parse(readFileSync(join(root, path), "utf8"));
    change(document, document.spec?.containers[0]);
    writeFileSync(join(root, path), stringify(document));
  }

  const fileTimesOf = ({ root }) =>
    readdirSync(root, { recursive: true }).map((path) => [path, statSync(join(root, path)).mtimeMs]);

  /** Runs an operation on the node's agent. With `isOld`, the agent acts as one that does not know the action. */
  async function operate({ root, version, isOld, container }, operation) {
    if (operation.action === NodeAction.DESCRIBE) {
      const description = JSON.parse(await plane.operate(operation.action));
      return JSON.stringify({ ...description, ownServer: "https://192.0.2.1:6443" });
    }
    const places = {
      folder: join(root, "etc/kubernetes"),
      stateDir: join(root, "state"),
      kubeletConfig: join(root, KUBELET_CONFIG),
      kubeadm: kubeadms[version],
    };
    const agent = realNode(places, { facts: async () => ({ container }) }, new StateFolder(root));
    const node = isOld ? { ...operation, action: 999 } : operation;
    return agent.run(OperationSpec.fromPartial({ node }), "", plane.signal);
  }

  /** Drafts the adoption of these nodes. The store and the hub only pass its operations on to their agents. */
  function draftFor(nodes, request = {}, project = { spec: { proxy: { url: proxy } } }) {
    const cluster = {
      version: nodes[0].version,
      nodes: nodes.map(({ name }) => ({ name, addresses: ["192.0.2.1"] })),
      members: [{ name: nodes[0].name, healthy: true, peerUrl: "https://192.0.2.1:2380" }],
    };
    const hosts = nodes.map(({ name, version, controlPlane }) => {
      const versions = { kubeadm: version, kubelet: version };
      const kubernetes = { caHash: "sha256:00", node: name, controlPlane, versions, cluster };
      const conditions = [{ type: "Connected", status: ConditionStatus.TRUE }];
      return kinds.host.complete({ metadata: { name }, status: { conditions, kubernetes } });
    });

    const providers = [kinds.provider.complete({ metadata: { name: "rack" }, spec: { type: "static" } })];
    const finished = new Map();
    async function editOperations({ start }) {
      for (const { metadata, spec } of start) {
        const node = nodes.find(({ name }) => name === spec.host);
        const status = await operate(node, spec.node).then(
          (sealedOutput) => ({ sealedOutput, error: "" }),
          ({ message }) => ({ error: message }),
        );
        finished.set(metadata.name, { metadata, spec, status: { ...status, finishedAt: new Date() } });
      }
    }

    const context = {
      store: {
        all: async (kind) => (kind === kinds.host ? hosts : providers),
        get: async (kind, _project, name) => (kind === kinds.project ? project : finished.get(name)),
      },
      peers: { connect: async () => ({ stub: () => ({ editOperations }) }) },
      installation: { keyring: { unseal: (_name, output) => output } },
    };
    return draftAdoption(context, DraftAdoptionRequest.fromPartial({ name: "old", ...request }), plane.signal);
  }

  const refusalOf = (nodes) =>
    draftFor(nodes).then(
      () => assert.fail("it was adopted"),
      ({ message }) => message,
    );

  const classIn = ({ manifest }) => parseAllDocuments(manifest)[0].toJS().spec;

  before(async () => {
    kubeadms[VERSION] = join(await kubernetesPrograms(VERSION), "kubeadm");
    kubeadms[OLD_VERSION] = (await condaTool("kubeadm", `kubernetes-node=${OLD_VERSION}`)).path;
    proxy = `http://127.0.0.1:${await freePort()}`;
    await plane.start();
    await plane.create("/api/v1/nodes", {
      metadata: { name: "server", labels: { "kubernetes.io/hostname": "server" } },
    });
    built.server = await buildNode("server", VERSION, true);
    built.worker = await buildNode("worker", VERSION, false);
    built.oldWorker = await buildNode("old-worker", OLD_VERSION, false);
    await initPhases(built.server, ["upload-config all"]);
  });
  after(() => plane.stop());

  test("edits made by hand are refused by node and name, with no value shown and no file changed", async () => {
    const server = copyOf(built.server);
    const worker = copyOf(built.worker);
    editYaml(server, manifestOf("kube-apiserver"), ({ spec }, container) => {
      container.command.push("--encryption-provider-config=/keys/hunter2.yaml", "--oidc-client-id", "hunter2");
      container.command = container.command.filter((flag) => !flag.startsWith("--enable-admission-plugins"));
      container.env.push({ name: "TOKEN", value: "hunter2" });
      container.volumeMounts.push({ name: "keys", mountPath: "/keys" });
      spec.volumes.push({ name: "keys", hostPath: { path: "/keys" } });
    });
    editYaml(server, manifestOf("etcd"), (_, container) => (container.resources.requests.memory = "2Gi"));
    editYaml(worker, KUBELET_CONFIG, (config) => Object.assign(config, { maxPods: 250, staticPodPath: undefined }));
    const files = [server, worker].map(fileTimesOf);

    const refusal = await refusalOf([server, worker]);
    assert.deepEqual(refusal.split("\n").slice(1, -1), [
      "  on server: etcd.yaml differs in resources.requests.memory",
      "  on server: kube-apiserver.yaml differs in --encryption-provider-config, --oidc-client-id, env.TOKEN, " +
        "volumeMounts.keys, spec.volumes.keys, --enable-admission-plugins",
      "  on worker: the kubelet's config.yaml differs in maxPods, staticPodPath",
    ]);
    assert.match(refusal, /To keep an edit.*--discard-edits/);

    const drafted = await draftFor([server, worker], { discardEdits: true });
    assert.match(drafted.warnings.join("\n"), /drops the edits on worker: .* maxPods/);
    assert.doesNotMatch(refusal + JSON.stringify(drafted), /hunter2/);
    assert.deepEqual([server, worker].map(fileTimesOf), files);
  });

  test("what kubeadm and oakum write by themselves does not count as an edit", async () => {
    const server = copyOf(built.server);
    const worker = copyOf(built.worker);
    await initPhases(server, ["control-plane all"], { kubernetesVersion: "v1.34.0" });
    // This is etcd's manifest on a member that has joined, and that upgrades have left alone since.
    await initPhases({ ...server, version: OLD_VERSION }, ["etcd local"]);
    editYaml(server, manifestOf("etcd"), ({ metadata }, container) => {
      metadata.annotations["oakum/restarted-at"] = "2026-01-01T00:00:00Z";
      container.command = container.command.map((flag) =>
        flag.replace(/^--initial-cluster=/, "$&b=https://192.0.2.2:2380,"),
      );
      container.command.push("--initial-cluster-state=existing");
    });
    editYaml(worker, KUBELET_CONFIG, (config) => (config.resolvConf = "/run/systemd/resolve/resolv.conf"));
    assert.match(
      readFileSync(join(server.root, manifestOf("kube-apiserver")), "utf8"),
      /HTTPS_PROXY[\s\S]*usr-share-ca-certificates/,
    );

    const drafted = await draftFor([server, worker, built.oldWorker]);
    assert.deepEqual(classIn(drafted).controlPlane.bootstrap, { apiServer: { extraArgs: { "event-ttl": "2h" } } });
    assert.doesNotMatch(drafted.warnings.join(), /edits/);
    await assert.rejects(
      draftFor([server], {}, { spec: {} }),
      /on server: .* proxy variables; set the Project's proxy/,
    );
  });

  test("an edit that is also a patch in oakum's folder survives upgrades, and is not refused", async () => {
    const server = copyOf(built.server);
    editYaml(server, manifestOf("kube-scheduler"), (_, container) => container.command.push("--v=4"));
    editYaml(server, KUBELET_CONFIG, (config) => (config.maxPods = 30));
    assert.match(await refusalOf([server]), /--v\n.*maxPods/);
    const patch = [{ op: "add", path: "/spec/containers/0/command/-", value: "--v=4" }];
    writeFileSync(join(server.root, PATCHES, "kube-scheduler+json.json"), JSON.stringify(patch));
    writeFileSync(join(server.root, PATCHES, "kubeletconfiguration.yaml"), "maxPods: 30\n");
    await draftFor([server]);
  });

  test("an edit that is also in the kubelets' ConfigMap is not refused, however kubeadm spells it", async (t) => {
    const path = "/api/v1/namespaces/kube-system/configmaps/kubelet-config";
    const { data } = await plane.get(path);
    t.after(() => plane.patch(path, { data }));
    const worker = copyOf(built.worker);
    const settings = { shutdownGracePeriod: "2m", readOnlyPort: 0 };
    editYaml(worker, KUBELET_CONFIG, (config) => Object.assign(config, settings));
    assert.match(await refusalOf([built.server, worker]), /differs in shutdownGracePeriod, readOnlyPort/);
    await plane.patch(path, { data: { kubelet: stringify({ ...parse(data.kubelet), ...settings }) } });
    await draftFor([built.server, worker]);
  });

  test("a long list of edits leaves room for the remedy in the API's error", async () => {
    const server = copyOf(built.server);
    const flags = Array.from({ length: 100 }, (_, index) => `--added-${index}=1`);
    editYaml(server, manifestOf("kube-scheduler"), (_, container) => container.command.push(...flags));
    const { message } = toRpcStatus(await draftFor([server]).catch((error) => error));
    assert.match(message, /lists them all\)\nTo keep an edit.*pass --discard-edits\.$/);
    assert.match((await draftFor([server], { discardEdits: true })).warnings.join(), /--added-99/);
  });

  test("the kubelet's settings from before a release go into the class, if the workers agree", async () => {
    const worker = copyOf(built.worker, { container: true });
    const patch = { maxPods: 200, failSwapOn: false };
    writeFileSync(join(worker.root, PATCHES, "kubeletconfiguration+merge.json"), JSON.stringify(patch));
    await initPhases(worker, ["kubelet-start"]);
    const { workers } = classIn(await draftFor([built.server, worker]));
    assert.deepEqual(workers.deployments[0].bootstrap, { kubelet: { maxPods: 200 } });
    assert.match(await refusalOf([built.server, worker, built.oldWorker]), /on worker: the patch .* sets maxPods/);
  });

  test("a file that cannot be read, and an agent that is too old, are named", async () => {
    const worker = copyOf(built.worker);
    writeFileSync(join(worker.root, KUBELET_CONFIG), "token: [hunter2\nmaxPods: 1\n");
    const refusal = await refusalOf([built.server, worker]);
    assert.match(refusal, /on worker: its files could not be compared: cannot read .*config\.yaml/);
    assert.doesNotMatch(refusal, /hunter2/);
    assert.match(await refusalOf([built.server, { ...worker, isOld: true }]), /the agent on worker is too old/);
  });

  test("a control plane whose configuration is in v1beta3 is compared too", async () => {
    const server = await buildNode("server", OLD_VERSION, true);
    await initPhases(server, ["upload-config all"]);
    await draftFor([server, built.oldWorker]);
    editYaml(server, manifestOf("kube-apiserver"), (_, container) => container.command.push("--audit-log-path=-"));
    assert.match(await refusalOf([server]), /kube-apiserver.yaml differs in --audit-log-path\n/);
  });
});
