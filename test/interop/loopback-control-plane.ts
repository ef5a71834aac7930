// A control plane of real programs on loopback, with the files that kubeadm would have left for the agent.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { OperationSpec } from "../../libs/api/index.js";
import { findProgram, run } from "../../libs/base/programs.js";
import { stopper } from "../../libs/base/waiting.js";
import { ApiServer } from "../../services/node-agent/agent/kubernetes/clients/api-server.js";
import { callJson } from "../../services/node-agent/agent/kubernetes/clients/json-client.js";
import { apiServerAt, etcdCredentials } from "../../services/node-agent/agent/kubernetes/clients/places.js";
import { realNode } from "../../services/node-agent/agent/kubernetes/real-node.js";
import { StateFolder } from "../../services/node-agent/agent/state-folder.js";
import { simulatedSystem } from "../../services/node-agent/agent/system/simulated-system.js";
import { etcdPrograms, kubernetesPrograms } from "../kubernetes/binaries.js";
import { eventually } from "../support/eventually.js";
import { freePort } from "../support/ports.js";
import { scratch } from "../support/scratch.js";

export const VERSION = "1.34.3";
export const PATIENCE_MS = 180_000;

const missingProgram = ["micromamba", "apt-get", "openssl"].find((program) => !findProgram(program));
/** Why the control plane cannot run on this machine, or undefined if it can. */
export const obstacle = missingProgram && `${missingProgram} is not installed`;

const asFlags = (flags) => Object.entries(flags).map(([name, value]) => `--${name}=${value}`);

/**
 * Returns a function that asserts that `operation`, which polls the pods of `node`, is still waiting. That function
 * first lets the operation list the pods twice more. The second listing shows that it has judged the first, and has
 * gone on.
 */
export function watchPolling(t, node, operation) {
  const path = `/api/v1/pods?fieldSelector=${encodeURIComponent(`spec.nodeName=${node}`)}`;
  const spy = t.mock.method(ApiServer.prototype, "require");
  const countListings = () => spy.mock.calls.filter((call) => call.arguments[0] === path).length;

  let hasEnded = false;
  const onEnd = () => (hasEnded = true);
  operation.then(onEnd, onEnd);

  return async function assertStillWaiting() {
    const wanted = countListings() + 2;
    await eventually(() => assert.ok(hasEnded || countListings() >= wanted, "the pods are not listed"), PATIENCE_MS);
    assert.equal(hasEnded, false, "the operation has ended too early");
  };
}

export class LoopbackControlPlane {
  folder = scratch();
  signal = stopper().signal;
  members = [];
  #children = [];

  pki = (name) => join(this.folder, "pki", name);
  placesOf = (member = this.members[0]) => ({ folder: this.folder, stateDir: this.folder, etcdUrl: member.url });

  /** Runs an operation on the host of that member. Its agent has just started, and so remembers nothing. */
  async run(spec, member = this.members[0]) {
    const node = realNode(this.placesOf(member), await simulatedSystem("control"), new StateFolder(this.folder));
    return node.run(OperationSpec.fromPartial(spec), "", this.signal);
  }

  operate = (action, fields = {}, member = undefined) => this.run({ node: { action, ...fields } }, member);

  get = (path) => this.api.require(path, { signal: this.signal });
  create = (path, body) => this.api.require(path, { body, signal: this.signal });
  remove = (path, body) => this.api.require(path, { method: "DELETE", body, signal: this.signal });
  patch = (path, body) =>
    this.api.require(path, { method: "PATCH", contentType: "application/merge-patch+json", body, signal: this.signal });

  /** Starts etcd and an API server for tests with pods. If `controllers` are named, those and the scheduler run too. */
  async start(controllers = []) {
    await this.startEtcd(["a"], { "unsafe-no-fsync": true });
    await this.startApiServer({ "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition" });
    await eventually(() => this.get("/api/v1/namespaces/default"));
    if (controllers.length === 0) return;
    this.#startClient("kube-controller-manager", {
      controllers: controllers.join(),
      "pvclaimbinder-sync-period": "1s",
    });
    this.#startClient("kube-scheduler");
  }

  /**
   * Starts an etcd member for each name, after kubeadm has made the certificates and the administrator's kubeconfig.
   */
  async startEtcd(names, flags = {}) {
    this.kubernetes = await kubernetesPrograms(VERSION);
    this.etcd = await etcdPrograms();
    const config = join(this.folder, "kubeadm.yaml");
    const apiVersion = "kubeadm.k8s.io/v1beta4";
    const documents = [
      {
        apiVersion,
        kind: "InitConfiguration",
        localAPIEndpoint: { advertiseAddress: "192.0.2.1" },
        nodeRegistration: { name: "a", criSocket: "unix:///none" },
      },
      {
        apiVersion,
        kind: "ClusterConfiguration",
        kubernetesVersion: `v${VERSION}`,
        certificatesDir: this.pki(""),
        encryptionAlgorithm: "ECDSA-P256",
        apiServer: { certSANs: ["127.0.0.1"] },
      },
    ];
    writeFileSync(config, documents.map((document) => JSON.stringify(document)).join("\n---\n"));

    const phase = (...args) => run([join(this.kubernetes, "kubeadm"), "init", "phase", ...args, `--config=${config}`]);
    await phase("certs", "all");
    await phase("kubeconfig", "super-admin", `--kubeconfig-dir=${this.folder}`);
    mkdirSync(join(this.folder, "manifests"));

    for (const name of names) {
      const peerUrl = `https://127.0.0.1:${await freePort()}`;
      this.members.push({ name, peerUrl, url: `https://127.0.0.1:${await freePort()}`, log: "" });
    }
    for (const member of this.members) {
      member.flags = asFlags({ ...this.#etcdFlags(member), ...flags });
      this.startMember(member);
    }
    await eventually(() => this.etcdctl("endpoint", "health", "--cluster"), PATIENCE_MS);
  }

  startMember(member, flags = member.flags) {
    member.process = this.#start(join(this.etcd, "etcd"), flags);
    member.process.child.stderr.on("data", (text) => (member.log += text));
  }

  async callEtcd(method, body) {
    const credentials = await etcdCredentials(this.placesOf());
    const reply = await callJson(`${this.members[0].url}/v3/${method}`, credentials, { body, signal: this.signal });
    if (!reply.ok) throw new Error(reply.body.message);
    return reply.body;
  }

  etcdctl(...args) {
    const access = {
      endpoints: this.members[0].url,
      cacert: this.pki("etcd/ca.crt"),
      cert: this.pki("etcd/peer.crt"),
      key: this.pki("etcd/peer.key"),
      "command-timeout": "60s",
    };
    return run([join(this.etcd, "etcdctl"), ...asFlags(access), ...args]);
  }

  /** Starts the API server, and resolves to the administrator's client once it is ready. */
  async startApiServer(moreFlags = {}) {
    const port = await freePort();
    const url = `https://127.0.0.1:${port}`;
    const flags = {
      "bind-address": "127.0.0.1",
      "advertise-address": "192.0.2.1",
      "secure-port": port,
      "cert-dir": join(this.folder, "api"),
      "authorization-mode": "Node,RBAC",
      "etcd-servers": this.members[0].url,
      "etcd-cafile": this.pki("etcd/ca.crt"),
      "etcd-certfile": this.pki("apiserver-etcd-client.crt"),
      "etcd-keyfile": this.pki("apiserver-etcd-client.key"),
      "tls-cert-file": this.pki("apiserver.crt"),
      "tls-private-key-file": this.pki("apiserver.key"),
      "client-ca-file": this.pki("ca.crt"),
      "service-account-key-file": this.pki("sa.pub"),
      "service-account-signing-key-file": this.pki("sa.key"),
      "service-account-issuer": url,
      "service-cluster-ip-range": "10.96.0.0/12",
      "endpoint-reconciler-type": "none",
      ...moreFlags,
    };
    const startServer = () => this.#start(join(this.kubernetes, "kube-apiserver"), asFlags(flags));

    let server = startServer();
    const kubeconfig = parse(readFileSync(join(this.folder, "super-admin.conf"), "utf8"));
    kubeconfig.clusters[0].cluster.server = url;
    writeFileSync(join(this.folder, "admin.conf"), JSON.stringify(kubeconfig));
    const annotation = `kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 127.0.0.1:${port}\n`;
    writeFileSync(join(this.folder, "manifests/kube-apiserver.yaml"), annotation);

    this.api = await apiServerAt(this.placesOf());
    await eventually(async () => {
      // On a busy machine the API server may give up during its start. A kubelet would then start it again.
      if (server.child.exitCode !== null) server = startServer();
      server.child.stderr.resume();
      assert.ok(await this.api.isReady(this.signal));
    }, PATIENCE_MS);
    return this.api;
  }

  /** Starts the controller manager, with only the controller that signs approved requests. */
  startSigner() {
    this.#startClient("kube-controller-manager", {
      controllers: "certificatesigningrequest-signing-controller",
      "cluster-signing-cert-file": this.pki("ca.crt"),
      "cluster-signing-key-file": this.pki("ca.key"),
    });
  }

  kill({ child, exited }) {
    child.kill("SIGKILL");
    return exited;
  }

  stop() {
    return Promise.all(this.#children.map((process) => this.kill(process)));
  }

  #startClient(name, flags = {}) {
    const standalone = { kubeconfig: join(this.folder, "admin.conf"), "leader-elect": false, "secure-port": 0 };
    this.#start(join(this.kubernetes, name), asFlags({ ...standalone, ...flags })).child.stderr.resume();
  }

  #start(program, args) {
    const child = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"] });
    this.#children.push({ child, exited: once(child, "exit") });
    return this.#children.at(-1);
  }

  #etcdFlags({ name, url, peerUrl }) {
    const files = {
      "cert-file": this.pki("etcd/peer.crt"),
      "key-file": this.pki("etcd/peer.key"),
      "trusted-ca-file": this.pki("etcd/ca.crt"),
      "client-cert-auth": true,
    };
    return {
      name,
      "data-dir": join(this.folder, `data-${name}`),
      "listen-peer-urls": peerUrl,
      "initial-advertise-peer-urls": peerUrl,
      "listen-client-urls": url,
      "advertise-client-urls": url,
      "initial-cluster": this.members.map((member) => `${member.name}=${member.peerUrl}`).join(),
      ...files,
      ...Object.fromEntries(Object.entries(files).map(([flag, value]) => [`peer-${flag}`, value])),
    };
  }
}
