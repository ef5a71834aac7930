// A cluster's API behind a load balancer that its Provider makes, or behind one on each node.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { status } from "@grpc/grpc-js";
import { clusterManifest } from "../kubernetes/manifests.js";
import { eventually } from "../support/eventually.js";
import { fakeCloud } from "../support/fake-cloud.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";

const oakum = new Oakum();
before(() => oakum.up());
after(() => oakum.server.stop());

test("it is the default at a provider that offers it, and has the first machine before that boots", async (t) => {
  const cloud = await fakeCloud();
  t.after(() => cloud.stop());
  const external = { address: cloud.address, plaintext: true };
  const provider = resource("Provider", "cloud", { type: "external", external });
  const manifest = documents(provider, clusterManifest({ name: "far", provider: "cloud" }));
  const planned = (await oakum.plan(manifest)).filter(({ kind }) => kind === "ProviderResource");
  assert.deepEqual(
    planned.map(({ action, name }) => `${action} ${name}`),
    ["create far/kubernetes.api"],
  );

  cloud.before = async (method) => {
    if (method === "ensureResource") throw { code: status.RESOURCE_EXHAUSTED, details: "no load balancer is left" };
  };
  await oakum.applyManifest(manifest);
  await oakum.waitForOutput(["why", "cluster", "far"], /no load balancer is left/);
  assert.equal(cloud.made, 0);

  cloud.before = async (method, { spec }) => {
    if (method === "startInstance") Object.assign(spec, { addresses: ["192.0.2.7"], providerId: "cloud:///i-1" });
  };
  await oakum.waitForOutput(["status", "far"], /198.51.100.1 is a load balancer of Provider cloud, 1 member\n/);
  const { port, targetPort, healthCheckPath, members } = cloud.resources[0].balancer;
  assert.deepEqual([port, targetPort, healthCheckPath, members], [6443, 6443, "/readyz", ["192.0.2.7"]]);
  assert.equal((await oakum.list("machines"))[0].status.providerId, "cloud:///i-1");

  await oakum.deleteCluster("far");
  await eventually(() => assert.deepEqual(cloud.resources, []));
});

test("its members follow a control plane that is replaced, and it cannot be taken away", async () => {
  const provider = resource("Provider", "lab", { type: "simulated" });
  const manifest = (via, cores) =>
    documents(
      provider,
      clusterManifest({
        spec: { endpoint: { via, port: 443 } },
        controlPlane: { machine: { constraints: { cores } } },
      }),
    );
  const serving = async () => (await oakum.get("clusterinfrastructure", "prod")).status.apiBalancer.serving;

  await oakum.converge(manifest("provider", 2));
  const [first] = await serving();
  await oakum.converge(manifest("provider", 4));
  await eventually(async () => assert.deepEqual(await serving(), await oakum.names("machines")));
  assert.notEqual((await serving())[0], first);

  const error = /endpoint.via: cannot be changed to or from provider/;
  await oakum.fails(["apply", "-f", "-"], { code: 2, error, input: manifest("", 4) });
});

test("a plan names a new cluster's tunnel and balancers, and mistakes are refused with a remedy", async () => {
  const manifest = (spec, infrastructure) =>
    documents(
      resource("Provider", "lab", { type: "simulated" }),
      clusterManifest({ name: "wide", spec, classSpec: { infrastructure } }),
    );
  const wide = manifest({ endpoint: { via: "nodes" }, network: { podNetwork: "vxlan" } });
  const plan = await oakum.stdout(["plan", "-f", "-"], wide);
  assert.match(plan, /configure +Network wide +a VXLAN tunnel between the nodes, a balancer for the API on each node/);

  const refuses = (input, error) => oakum.fails(["plan", "-f", "-"], { code: 2, error, input });
  await refuses(manifest({ endpoint: { via: "node" } }), /endpoint.via: .*did you mean "nodes"/);
  await refuses(manifest({}, { cloudController: "aws" }), /cloudController: "aws" is not known; set external/);
});
