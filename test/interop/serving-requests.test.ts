// Nodes ask a real API server for serving certificates, the agent reads and approves, and the real signer signs.
import assert from "node:assert/strict";
import { generateKeyPairSync, X509Certificate } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { NodeAction } from "../../libs/api/index.js";
import { run } from "../../libs/base/programs.js";
import { ApiServer } from "../../services/node-agent/agent/kubernetes/clients/api-server.js";
import { readView } from "../../services/node-agent/agent/kubernetes/status/cluster-view.js";
import { NodeWatch } from "../../services/node-agent/agent/kubernetes/status/node-watch.js";
import { parseCertificateRequest } from "../../services/node-agent/agent/kubernetes/steps/certificate-request.js";
import { signUserCertificate } from "../../services/node-agent/agent/kubernetes/steps/user-certificate.js";
import { eventually } from "../support/eventually.js";
import { unless } from "../support/skip.js";
import { LoopbackControlPlane, obstacle, PATIENCE_MS } from "./loopback-control-plane.js";

const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const NAMES = "subjectAltName=DNS:n1,IP:192.0.2.7,IP:2001:db8:0:0:0:0:0:7";

describe("kubelets' serving certificates", unless(obstacle), () => {
  const plane = new LoopbackControlPlane();
  const { signal } = plane;
  const keys = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const key = keys.privateKey.export({ type: "pkcs8", format: "pem" });
  const keyFile = join(plane.folder, "node.key");
  const watch = new NodeWatch(() => undefined);
  let api;

  function clientOf(user, group) {
    const ca = {
      certificate: readFileSync(plane.pki("ca.crt"), "utf8"),
      key: readFileSync(plane.pki("ca.key"), "utf8"),
    };
    const publicKey = keys.publicKey.export({ type: "spki", format: "der" });
    const life = { notBefore: new Date(Date.now() - 60_000), notAfter: new Date(Date.now() + 3_600_000) };
    const certificate = signUserCertificate({ user, group, publicKey, ...life }, ca);
    return new ApiServer(api.url, { ca: ca.certificate, certificate, key });
  }

  function requestText(subject, extensions) {
    const added = extensions.flatMap((extension) => ["-addext", extension]);
    return run(["openssl", "req", "-new", "-key", keyFile, "-subj", subject, ...added]);
  }

  /** Submits a certificate request as the kubelet of `node` would, except for what `change` overrides. */
  async function submitRequest(node, change = {}) {
    const {
      name = node,
      group = "system:nodes",
      subject = `/O=system:nodes/CN=system:node:${node}`,
      extensions = [NAMES],
      signerName = "kubernetes.io/kubelet-serving",
      usages = ["digital signature", "server auth"],
    } = change;
    const spec = { request: btoa(await requestText(subject, extensions)), signerName, usages };
    return clientOf(`system:node:${node}`, group).require(REQUESTS, { body: { metadata: { name }, spec }, signal });
  }

  async function requestsInView(node) {
    const { servingRequests } = await readView(plane.placesOf(), watch, signal);
    return servingRequests.filter((request) => request.node === node);
  }

  const retry = (check) => eventually(check, PATIENCE_MS);
  const waitForRequest = (node) =>
    retry(async () => (await requestsInView(node))[0] ?? assert.fail("it is not in the view"));
  const statusOf = async (name) => (await api.require(`${REQUESTS}/${name}`, { signal })).status;
  const approve = (...servingRequests) => plane.operate(NodeAction.APPROVE_SERVING_REQUESTS, { servingRequests });

  before(async () => {
    writeFileSync(keyFile, key);
    await plane.startEtcd(["a"]);
    api = await plane.startApiServer();
    plane.startSigner();
    const config = {
      metadata: { name: "kubeadm-config" },
      data: { ClusterConfiguration: "kubernetesVersion: v1.34.3" },
    };
    await api.require("/api/v1/namespaces/kube-system/configmaps", { body: config, signal });
  });
  after(() => plane.stop());

  test("a node's request is in the view until it is approved, and is then signed for its names", async () => {
    const { metadata } = await submitRequest("n1");
    const request = await waitForRequest("n1");
    const addresses = ["192.0.2.7", "2001:db8::7"];
    assert.deepEqual(request, { name: "n1", uid: metadata.uid, node: "n1", dnsNames: ["n1"], addresses, problem: "" });
    for (let repeat = 0; repeat < 2; repeat++) await approve(request);
    const certificate = await retry(async () => new X509Certificate(atob((await statusOf("n1")).certificate)));
    assert.equal(certificate.subjectAltName, "DNS:n1, IP Address:192.0.2.7, IP Address:2001:DB8:0:0:0:0:0:7");
    assert.ok(certificate.verify(new X509Certificate(readFileSync(plane.pki("ca.crt"))).publicKey));
    assert.deepEqual(await requestsInView("n1"), []);
  });

  const problems = [
    ["in another node's name", { subject: "/O=system:nodes/CN=system:node:n1" }, /subject is not system:node:/],
    ["in another group", { subject: "/O=other/CN=system:node:odd-1" }, /subject is not .* in system:nodes/],
    ["with two common names", { subject: "/O=system:nodes/CN=system:node:odd-2/CN=x" }, /just one common name/],
    ["for a client", { usages: ["digital signature", "server auth", "client auth"] }, /usages/],
    ["for a CA", { extensions: [NAMES, "basicConstraints=CA:TRUE"] }, /an extension other than names/],
    ["for a URI", { extensions: [`${NAMES},URI:spiffe://a`] }, /neither a DNS name nor an IP address/],
    ["for no name", { extensions: [] }, /from 1 to 16 names/],
    ["for too many names", { extensions: [NAMES + ",DNS:n1".repeat(60)] }, /from 1 to 16 names/],
  ];
  for (const [index, [what, change, problem]] of problems.entries()) {
    test(`a request ${what} is reported with its problem`, async () => {
      await submitRequest(`odd-${index}`, change);
      assert.match((await waitForRequest(`odd-${index}`)).problem, problem);
    });
  }

  test("requests to another signer, or from a user who is no node, are not in the view", async () => {
    await submitRequest("client", { signerName: "kubernetes.io/kube-apiserver-client-kubelet" });
    await submitRequest("user", { group: "system:masters" });
    await submitRequest("later");
    await waitForRequest("later");
    assert.deepEqual(await requestsInView("client"), []);
    assert.deepEqual(await requestsInView("user"), []);
  });

  test("only a node's latest request counts, also once that one is approved", async () => {
    const { metadata } = await submitRequest("again", { name: "again-old" });

    // Creation times have whole seconds, so the second request must come in a later one.
    await retry(() => assert.ok(Date.now() > Date.parse(metadata.creationTimestamp) + 1_000));
    await submitRequest("again", { name: "again-new" });
    await retry(async () =>
      assert.deepEqual(
        (await requestsInView("again")).map(({ name }) => name),
        ["again-new"],
      ),
    );
    await approve(await waitForRequest("again"));
    await retry(async () => assert.deepEqual(await requestsInView("again"), []));
    assert.deepEqual(await statusOf("again-old"), {});
  });

  test("a request that is gone, was made anew under its name, or was denied meanwhile is not approved", async () => {
    await submitRequest("swapped");
    const original = await waitForRequest("swapped");
    await api.remove(`${REQUESTS}/swapped`, signal);
    await approve(original);
    const replacement = await submitRequest("swapped", { extensions: ["subjectAltName=DNS:kubernetes"] });
    await approve(original);
    assert.deepEqual(await statusOf("swapped"), {});

    const body = { ...replacement, status: { conditions: [{ type: "Denied", status: "True" }] } };
    await api.require(`${REQUESTS}/swapped/approval`, { method: "PUT", body, signal });
    await approve({ name: "swapped", uid: replacement.metadata.uid });
    assert.deepEqual(
      (await statusOf("swapped")).conditions.map(({ type }) => type),
      ["Denied"],
    );
  });

  test("a request that is cut short, or followed by another, is not read", async () => {
    const text = await requestText("/O=system:nodes/CN=system:node:n1", [NAMES]);
    assert.equal(parseCertificateRequest(text).commonName, "system:node:n1");
    assert.throws(() => parseCertificateRequest(text + text), /not a well-formed/);

    const der = Buffer.from(text.replace(/-----.*/g, ""), "base64");
    for (let length = 0; length < der.length; length++) {
      const part = der.subarray(0, length).toString("base64");
      const pem = `-----BEGIN CERTIFICATE REQUEST-----\n${part}\n-----END CERTIFICATE REQUEST-----\n`;
      assert.throws(() => parseCertificateRequest(pem), /not a well-formed/);
    }
  });

  test("an API server on a full etcd is still seen, and so is its member as healthy", async () => {
    await submitRequest("before-the-alarm");
    await plane.callEtcd("maintenance/alarm", { action: "ACTIVATE", alarm: "NOSPACE" });
    await assert.rejects(submitRequest("during-the-alarm"), /database space exceeded/);

    await retry(async () => {
      const view = await readView(plane.placesOf(), watch, signal);
      assert.deepEqual(
        view.members.map(({ healthy }) => healthy),
        [true],
      );
    });
    // Deleting objects is one of the remedies that the cluster's wait names.
    await api.remove(`${REQUESTS}/before-the-alarm`, signal);
    assert.equal(await api.ifThere(`${REQUESTS}/before-the-alarm`, { signal }), undefined);
    await plane.operate(NodeAction.RECOVER_ETCD);
    await submitRequest("after-the-alarm");
  });
});
