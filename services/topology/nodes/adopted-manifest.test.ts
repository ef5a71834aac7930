import assert from "node:assert/strict";
import { test } from "node:test";
import { parseAllDocuments } from "yaml";
import { ClusterView } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { adoptedManifest } from "./adopted-manifest.js";

test("a node whose kubelet reports no address is adopted with its host's address", () => {
  const host = (name, address, controlPlane) =>
    kinds.host.complete({
      metadata: { name },
      status: {
        facts: { addresses: [address], networks: ["192.0.2.0/24"] },
        kubernetes: { controlPlane, versions: { kubelet: "1.34.3" } },
      },
    });
  const found = {
    hosts: [host("server", "192.0.2.1", true), host("worker", "192.0.2.2", false)],
    view: ClusterView.fromPartial({
      version: "1.34.3",
      members: [{ name: "server", peerUrl: "https://192.0.2.1:2380" }],
      nodes: [{ name: "server" }, { name: "worker" }],
    }),
    config: {},
    ownServer: "https://192.0.2.1:6443",
  };

  const [, cluster] = parseAllDocuments(adoptedManifest({ project: "default", name: "old" }, {}, found, []));
  assert.deepEqual(cluster.toJS().spec.network.nodes, ["192.0.2.0/24"]);
  assert.equal(cluster.toJS().spec.deletionProtection, true);
});

test("a flag that is given twice is reported as a setting that adoption would lose", () => {
  const extraArgs = ["a.crt", "b.crt"].map((value) => ({ name: "tls-sni-cert-key", value }));
  const found = {
    hosts: [],
    view: ClusterView.create(),
    config: { apiServer: { extraArgs } },
    ownServer: "https://a:6443",
  };

  const losses = [];
  adoptedManifest({ project: "default", name: "old" }, {}, found, losses);
  assert.deepEqual(losses, ["in kubeadm-config: --tls-sni-cert-key is given 2 times, and a class holds only the last"]);
});
