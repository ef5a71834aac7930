// The agent's operations against real kubeadm and etcd, as processes on loopback. No kubelet runs.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, before, describe } from "node:test";
import { parse } from "yaml";
import { NodeAction, NodeOperation, OperationSpec } from "../../libs/api/index.js";
import { run } from "../../libs/base/programs.js";
import { Etcd } from "../../services/node-agent/agent/kubernetes/clients/etcd.js";
import { asFile, KubeadmConfig } from "../../services/node-agent/agent/kubernetes/kubeadm/kubeadm-config.js";
import { realNode } from "../../services/node-agent/agent/kubernetes/real-node.js";
import { StateFolder } from "../../services/node-agent/agent/state-folder.js";
import { simulatedSystem } from "../../services/node-agent/agent/system/simulated-system.js";
import { eventually } from "../support/eventually.js";
import { freePort } from "../support/ports.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { unless } from "../support/skip.js";
import { condaTool } from "../support/tools.js";

const tools = {
  "1.30.3": await condaTool("kubeadm", "kubernetes-node=1.30.3"),
  "1.34.3": await condaTool("kubeadm", "kubernetes-node=1.34.3"),
  etcd: await condaTool("etcd", "etcd=3.4.16"),
};

const ODD_TEXT = 'a "b": {c}\\ #d';

const operationFor = (version, action, roles) =>
  NodeOperation.fromPartial({
    version,
    action,
    roles,
    node: "prod-control-plane-x",
    address: "192.0.2.1",
    clusterName: "prod",
    endpoint: { address: "192.0.2.100", port: 6443 },
    network: {
      pods: ["10.244.0.0/16", "fd00:1::/56"],
      services: ["10.96.0.0/12", "fd00:2::/108"],
      serviceDomain: "cluster.local",
    },
    bootstrap: {
      imageRepository: "registry.example.com/k8s",
      apiServer: {
        certSans: ["api.example.com", "127.0.0.1"],
        extraArgs: { "oidc-username-prefix": ODD_TEXT, empty: "" },
        extraVolumes: [{ name: "a", hostPath: "/a", mountPath: "/b", readOnly: true }],
      },
      etcd: { imageTag: "3.5.16-0", extraArgs: { "snapshot-count": "100" } },
      dns: { imageTag: "v1.11.1" },
      kubeletExtraArgs: { "max-pods": "50" },
      nodeLabels: { tier: "a" },
      taints: [{ key: "k", effect: "NoExecute" }],
      timeouts: { controlPlaneComponentHealthCheck: { seconds: 600 }, discovery: { seconds: 60 } },
      ignorePreflightErrors: ["NumCPU"],
      kubeProxy: { mode: "nftables" },
      certificateValidity: { seconds: 86_400 },
    },
  });

/** Resolves to the path of a file that kubeadm has accepted. */
async function validated(kubeadm, ...documents) {
  const path = join(scratch(), "kubeadm.yaml");
  writeFileSync(path, asFile(...documents));
  await run([kubeadm, "config", "validate", "--config", path]);
  return path;
}

function validatedInit(kubeadm, operation, stored) {
  const config = new KubeadmConfig(operation);
  return validated(kubeadm, config.init(), config.cluster(stored), config.kubeProxy());
}

const missingTool = Object.values(tools).find(({ obstacle }) => obstacle);

describe("operations against the real programs", unless(missingTool?.obstacle), () => {
  const test = sequentialTests();
  const folder = scratch();
  const signal = AbortSignal.timeout(600_000);
  const pki = (name) => join(folder, "pki", name);
  const children = [];
  const members = [];
  let node;
  let etcd;
  const operate = (action, fields) => node.run(OperationSpec.fromPartial({ node: { action, ...fields } }), "", signal);

  function start(program, flags) {
    const child = spawn(
      program,
      Object.entries(flags).map((flag) => `--${flag.join("=")}`),
      { stdio: "ignore" },
    );
    children.push({ child, exited: once(child, "exit") });
    return children.at(-1);
  }

  function kill({ child, exited }) {
    child.kill("SIGKILL");
    return exited;
  }

  const newMember = async (name) => ({
    name,
    peerUrl: `https://127.0.0.1:${await freePort()}`,
    url: `https://127.0.0.1:${await freePort()}`,
  });

  function startMember(member, all, state) {
    const files = {
      "cert-file": pki("etcd/peer.crt"),
      "key-file": pki("etcd/peer.key"),
      "trusted-ca-file": pki("etcd/ca.crt"),
      "client-cert-auth": true,
    };
    member.process = start(tools.etcd.path, {
      name: member.name,
      "data-dir": join(folder, member.name),
      "initial-cluster-state": state,
      "listen-peer-urls": member.peerUrl,
      "initial-advertise-peer-urls": member.peerUrl,
      "listen-client-urls": member.url,
      "advertise-client-urls": member.url,
      "initial-cluster": all.map(({ name, peerUrl }) => `${name}=${peerUrl}`).join(),
      ...files,
      ...Object.fromEntries(Object.entries(files).map(([flag, value]) => [`peer-${flag}`, value])),
    });
  }

  function describeMember({ name, learner, healthy }) {
    return `${name}${learner ? " learner" : ""}${healthy ? "" : " down"}`;
  }

  const describeMembers = async () => (await etcd.members(signal)).map(describeMember).sort();
  const waitForMembers = (...expected) =>
    eventually(async () => assert.deepEqual(await describeMembers(), expected), 60_000);
  /** Retries an operation, because etcd refuses changes for five seconds after its members have connected. */
  const operateWithRetries = (action, fields) => eventually(() => operate(action, fields), 60_000);

  before(async () => {
    // kubeadm makes the certificates, from a configuration that oakum wrote.
    const kubeadm = tools["1.34.3"].path;
    const operation = operationFor("1.34.3", NodeAction.INIT, ["control-plane"]);
    const config = await validatedInit(kubeadm, operation, { certificatesDir: pki("") });
    await run([kubeadm, "init", "phase", "certs", "all", "--config", config]);
    await run([
      kubeadm,
      "init",
      "phase",
      "kubeconfig",
      "super-admin",
      `--config=${config}`,
      `--kubeconfig-dir=${folder}`,
    ]);

    for (const name of ["a", "b", "c"]) members.push(await newMember(name));
    for (const member of members) startMember(member, members, "new");
    const pem = (name) => readFileSync(pki(`etcd/${name}`), "utf8");
    etcd = new Etcd(members[0].url, {
      ca: pem("ca.crt"),
      certificate: pem("healthcheck-client.crt"),
      key: pem("healthcheck-client.key"),
    });
    node = realNode(
      { folder, kubeadm, etcdUrl: members[0].url },
      await simulatedSystem("control"),
      new StateFolder(folder),
    );
    await waitForMembers("a", "b", "c");
  });
  after(() => Promise.all(children.map(kill)));

  for (const version of ["1.30.3", "1.34.3"]) {
    test(`kubeadm ${version} accepts what oakum writes, and keeps users' text as it is`, async () => {
      const kubeadm = tools[version].path;
      for (const roles of [["worker"], ["control-plane", "worker"]]) {
        const config = new KubeadmConfig(operationFor(version, NodeAction.JOIN, roles));
        await validated(kubeadm, config.join(join(folder, "super-admin.conf"), "abcdef.0123456789abcdef"));
      }

      const path = await validatedInit(kubeadm, operationFor(version, NodeAction.INIT, ["control-plane"]));
      const migrated = await run([kubeadm, "config", "migrate", "--old-config", path]);
      const clusterPart = migrated.split("\n---\n").find((part) => part.includes("kind: ClusterConfiguration"));
      const { extraArgs } = parse(clusterPart).apiServer;
      // v1beta4 has a list where v1beta3 has a map.
      const args = Array.isArray(extraArgs)
        ? Object.fromEntries(extraArgs.map(({ name, value }) => [name, value]))
        : extraArgs;
      assert.deepEqual(args, { empty: "", "oidc-username-prefix": ODD_TEXT });

      const bad = operationFor(version, NodeAction.INIT, []);
      bad.network.services = ["10.0.0.0/8"];
      await assert.rejects(validatedInit(kubeadm, bad), /serviceSubnet/);
    });
  }

  test("a learner that never started is removed by its peer URL, and the next is accepted and joins", async () => {
    const failed = await newMember("failed");
    const next = await newMember("d");
    await operateWithRetries(NodeAction.ADD_MEMBER, { peerUrl: failed.peerUrl });
    await operate(NodeAction.ADD_MEMBER, { peerUrl: failed.peerUrl });
    await waitForMembers(" learner down", "a", "b", "c");
    await assert.rejects(operate(NodeAction.ADD_MEMBER, { peerUrl: next.peerUrl }), /too many learner/);
    for (let repeat = 0; repeat < 2; repeat++) await operate(NodeAction.REMOVE_MEMBER, { peerUrl: failed.peerUrl });
    await waitForMembers("a", "b", "c");

    await operateWithRetries(NodeAction.ADD_MEMBER, { peerUrl: next.peerUrl });
    members.push(next);
    startMember(next, members, "existing");

    // The test promotes the learner, as kubeadm's join does.
    const id = BigInt((await etcd.members(signal)).find(({ learner }) => learner).id).toString(16);
    const access = [
      `--endpoints=${members[0].url}`,
      `--cacert=${pki("etcd/ca.crt")}`,
      `--cert=${pki("etcd/peer.crt")}`,
      `--key=${pki("etcd/peer.key")}`,
    ];
    const etcdctl = (...args) => run([join(dirname(tools.etcd.path), "etcdctl"), ...access, ...args]);
    await eventually(() => etcdctl("member", "promote", id));
    await waitForMembers("a", "b", "c", "d");

    // The next machine's turn comes at once, while etcd still refuses new members.
    await operate(NodeAction.ADD_MEMBER, { peerUrl: failed.peerUrl });
    await operate(NodeAction.REMOVE_MEMBER, { peerUrl: failed.peerUrl });

    await etcdctl(`--endpoints=${members.map(({ url }) => url)}`, "move-leader", id);
    await operateWithRetries(NodeAction.REMOVE_MEMBER, { peerUrl: next.peerUrl });
    await waitForMembers("a", "b", "c");
  });

  test("with one of three dead, a healthy member is not removed, and the dead one is", async () => {
    await kill(members[2].process);
    await waitForMembers("a", "b", "c down");
    await assert.rejects(
      operate(NodeAction.REMOVE_MEMBER, { peerUrl: members[1].peerUrl }),
      /1 healthy of 2 members, which is no majority/,
    );
    await operateWithRetries(NodeAction.REMOVE_MEMBER, { peerUrl: members[2].peerUrl });
    await waitForMembers("a", "b");
  });
});
