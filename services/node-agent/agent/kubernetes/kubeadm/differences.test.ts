import assert from "node:assert/strict";
import { test } from "node:test";
import { kubeletDifferences, podDifferences } from "./differences.js";

function pod(change = {}) {
  const container = { name: "etcd", image: "registry.k8s.io/etcd:3.5.0", command: ["etcd", "--a=1"], ...change };
  return { metadata: { name: "etcd" }, spec: { containers: [container] } };
}

const podCases = [
  ["an untouched manifest has no differences", {}, []],
  ["a changed flag is named without its value", { command: ["etcd", "--a=secret"] }, ["--a"]],
  ["an added flag is named", { command: ["etcd", "--a=1", "--b"] }, ["--b"]],
  ["a removed flag is named", { command: ["etcd"] }, ["--a"]],
  ["a flag may be among the args", { command: ["etcd"], args: ["--a=1"] }, []],
  ["another tag is no edit", { image: "registry.k8s.io/etcd:3.4.0" }, []],
  ["another registry is an edit", { image: "example.org/etcd:3.5.0" }, ["image"]],
  ["a proxy variable is no edit", { env: [{ name: "HTTPS_PROXY", value: "x" }] }, []],
  ["any other variable is an edit", { env: [{ name: "GOGC", value: "50" }] }, ["env.GOGC"]],
];
for (const [name, change, expected] of podCases) {
  test(name, () => assert.deepEqual(podDifferences(pod(change), pod()), expected));
}

const kubeletCases = [
  ["a changed setting is named", { found: { maxPods: 50 }, expected: { maxPods: 110 } }, ["maxPods"]],
  ["a missing setting may be newer than the file", { expected: { maxPods: 110 } }, []],
  ["a missing setting that kubeadm always writes is named", { expected: { clusterDomain: "a" } }, ["clusterDomain"]],
  ["a zero duration counts as unset", { found: { syncFrequency: "0s" } }, []],
  [
    "a value may be spelled as in the ConfigMap",
    { found: { syncFrequency: "2m" }, expected: { syncFrequency: "2m0s" }, stored: { syncFrequency: "2m" } },
    [],
  ],
];
for (const [name, { found = {}, expected = {}, stored = { clusterDomain: "a" } }, names] of kubeletCases) {
  test(name, () => assert.deepEqual(kubeletDifferences(found, expected, stored), names));
}
