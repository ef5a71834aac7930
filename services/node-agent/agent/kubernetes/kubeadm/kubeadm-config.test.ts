import assert from "node:assert/strict";
import { test } from "node:test";
import { NodeOperation } from "../../../../../libs/api/index.js";
import { KubeadmConfig, kubeletFlags } from "./kubeadm-config.js";

const operation = (change) =>
  NodeOperation.fromPartial({ version: "1.31.0", address: "192.0.2.1", bootstrap: {}, ...change });

const flagCases = [
  ["the node's address is its node-ip", {}, { "node-ip": "192.0.2.1" }],
  ["a dual-stack node has both addresses", { addresses: ["192.0.2.1", "::1"] }, { "node-ip": "192.0.2.1,::1" }],
  [
    "the provider's id is passed on",
    { providerId: "aws:///a/i-1" },
    { "node-ip": "192.0.2.1", "provider-id": "aws:///a/i-1" },
  ],
  ["a class can choose the node-ip", { bootstrap: { kubeletExtraArgs: { "node-ip": "::" } } }, { "node-ip": "::" }],
  [
    "Kubernetes' own labels are kept from the kubelet",
    { bootstrap: { nodeLabels: { tier: "web", "node-role.kubernetes.io/web": "" } } },
    { "node-ip": "192.0.2.1", "node-labels": "tier=web" },
  ],
];
for (const [name, change, expected] of flagCases) {
  test(name, () => {
    const given = operation(change);
    assert.deepEqual(kubeletFlags(given, given.bootstrap), expected);
  });
}

const versionCases = [
  ["1.30.0", "kubeadm.k8s.io/v1beta3", { v: "2" }],
  ["1.31.0", "kubeadm.k8s.io/v1beta4", [{ name: "v", value: "2" }]],
];
for (const [version, apiVersion, extraArgs] of versionCases) {
  test(`kubeadm ${version} is given ${apiVersion}, with flags in that form`, () => {
    const bootstrap = { apiServer: { extraArgs: { v: "2" } } };
    const cluster = new KubeadmConfig(operation({ version, bootstrap })).cluster();
    assert.equal(cluster.apiVersion, apiVersion);
    assert.deepEqual(cluster.apiServer.extraArgs, extraArgs);
  });
}

test("an adopted cluster keeps the settings that a class cannot express", () => {
  const cluster = new KubeadmConfig(operation()).cluster({ certificatesDir: "/pki", kubernetesVersion: "v1.30.0" });
  assert.equal(cluster.certificatesDir, "/pki");
  assert.equal(cluster.kubernetesVersion, "v1.31.0");
});

test("nodes that balance the API call themselves, and the certificate has the name for outsiders", () => {
  const config = new KubeadmConfig(operation({ endpoint: { via: "nodes", address: "api.example", port: 443 } }));
  const { controlPlaneEndpoint, apiServer } = config.cluster();
  assert.deepEqual([controlPlaneEndpoint, apiServer.certSANs], ["127.0.0.1:6444", ["api.example"]]);
  assert.equal(config.init().localAPIEndpoint.bindPort, 443);
});
