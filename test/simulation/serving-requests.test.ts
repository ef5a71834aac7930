// Which requests for kubelets' serving certificates the planner approves.
import assert from "node:assert/strict";
import { test } from "node:test";
import { NodeAction, ServingRequest } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { MACHINE, TestCluster } from "../support/test-cluster.js";

const SERVING = { kubelet: { serverTLSBootstrap: true } };
const API_NAME = "192.0.2.100";

async function running(bootstrap = SERVING) {
  const classSpec = {
    provisioner: "kubeadm",
    controlPlane: { machine: MACHINE, bootstrap: { apiServer: { certSans: [API_NAME] } } },
    workers: { deployments: { name: "d", machine: MACHINE, bootstrap } },
  };
  return new TestCluster().bringUp(classSpec, {
    version: "1.33.1",
    workers: { deployments: [{ name: "web", class: "d", replicas: 2 }] },
  });
}

function ownRequest({ metadata: { name }, status }) {
  return ServingRequest.fromPartial({
    name: `csr-${name}`,
    uid: name,
    node: name,
    dnsNames: [name],
    addresses: status.addresses,
  });
}

/** Puts requests in the cluster's view, and returns the nodes whose requests the planner has an agent approve. */
function approvedNodes(sim, requests) {
  for (const { status } of sim.all(kinds.host))
    if (status.kubernetes.cluster) status.kubernetes.cluster.servingRequests = requests;
  sim.planOnce();
  return sim
    .operationsOf(NodeAction.APPROVE_SERVING_REQUESTS)
    .flatMap(({ spec }) => spec.node.servingRequests.map(({ node }) => node));
}

for (const bootstrap of [SERVING, { kubeletExtraArgs: { "rotate-server-certificates": "true" } }]) {
  test(`with ${JSON.stringify(bootstrap)}, nodes get certificates for their own names and addresses`, async () => {
    const sim = await running(bootstrap);
    const requests = sim.machinesOf("web").map(ownRequest);
    assert.deepEqual(approvedNodes(sim, requests).sort(), requests.map(({ node }) => node).sort());
    sim.settle();
    assert.deepEqual([sim.readyReason(), sim.all(kinds.operation), sim.waits()], ["MachinesReady", [], ""]);
  });
}

test("requests of a group without the setting, and of nodes that are no machine's, are left to others", async () => {
  const sim = await running();
  const stranger = ServingRequest.fromPartial({ name: "csr", node: "stranger", dnsNames: ["stranger"] });
  assert.deepEqual(approvedNodes(sim, [ownRequest(sim.machinesOf("control-plane")[0]), stranger]), []);
  assert.equal(sim.waits(), "");
});

/** Gives a machine an address that is not its own. A static host can do that, as its agent names its addresses. */
function claiming(machine, address) {
  machine.status.addresses.push(address);
  return { addresses: [address] };
}

const refusals = [
  ["another DNS name", () => ({ dnsNames: ["kubernetes"] }), /does not know "kubernetes" as the node's/],
  ["an address that it does not have", () => ({ addresses: ["192.0.2.9"] }), /does not know "192.0.2.9"/],
  ["another node's name", (_, other) => ({ dnsNames: [other.metadata.name] }), /does not know "c-web-/],
  ["another node's address", (own, other) => claiming(own, other.status.addresses[0]), /also stands for/],
  ["the address of the API's Service", (own) => claiming(own, "10.96.0.1"), /"10.96.0.1" also stands for/],
  ["an address in the API's certificate", (own) => claiming(own, API_NAME), /"192.0.2.100" also stands for/],
  ["a certificate that is no server's", () => ({ problem: "its usages are odd" }), /its usages are odd/],
];
for (const [what, change, objection] of refusals) {
  test(`a node that asks for ${what} is told why not, and holds up no other`, async () => {
    const sim = await running();
    const [own, other] = sim.machinesOf("web");
    const request = { ...ownRequest(own), ...change(own, other) };
    assert.deepEqual(approvedNodes(sim, [request]), []);
    assert.match(sim.waits(), /^CertificateNotApproved: /);
    assert.match(sim.waits(), objection);
    sim.assertReady();
    assert.deepEqual(approvedNodes(sim, [request, ownRequest(other)]), [other.metadata.name]);
  });
}
