// The conformance suite for providers, a provider's load balancer, and what admission refuses of infrastructure.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { kinds } from "../../libs/api/kinds.js";
import { packageFile } from "../../libs/base/package-files.js";
import { createLogger } from "../../libs/telemetry/log.js";
import { SimulatedDriver } from "../../services/provisioner/providers/simulated/simulated.js";
import { runInWorker } from "../support/commands.js";
import { simulatedFilesOf } from "../support/data-folder.js";
import { edited } from "../support/edit-text.js";
import { fakeCloud } from "../support/fake-cloud.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { assertConforms } from "../support/providers.js";
import { scratch } from "../support/scratch.js";

const checkProvider = (address, ...more) => runInWorker(["provider", "check", address, "--plaintext", ...more]);

test("the simulated provider passes the conformance suite", () => {
  const driver = new SimulatedDriver(scratch(), undefined, async () => {}, createLogger());
  return assertConforms((owner) => driver.open({ owner, provider: kinds.provider.complete({}) }), {}, 19);
});

async function startCloud(t) {
  const cloud = await fakeCloud();
  t.after(() => cloud.stop());
  return cloud;
}

test("provider check passes a provider whose listings lag behind", async (t) => {
  const cloud = await startCloud(t);
  cloud.listLagMs = 500;
  assert.match((await checkProvider(cloud.address)).stdout, /19 passed, 0 failed/);
});

test("provider check fails a provider that matches owners by prefix", async (t) => {
  const cloud = await startCloud(t);
  cloud.isVisibleTo = (owner, caller) => caller.startsWith(owner);
  const { code, stdout } = await checkProvider(cloud.address);
  assert.equal(code, 1);
  assert.equal(stdout.match(/^FAILED .*other owner/gm).length, 5);
});

test("provider check fails a provider that makes a second instance for one machine", async (t) => {
  const cloud = await startCloud(t);
  cloud.after = async (method) => {
    if (method === "startInstance") cloud.instances.push({ ...cloud.instances[0], id: "twin" });
  };
  assert.match((await checkProvider(cloud.address, "--timeout", "2s")).stdout, /FAILED +it is listed once/);
});

test("provider check stops at once if the provider cannot be reached", async () => {
  const cloud = await fakeCloud();
  cloud.stop();
  assert.match(
    (await checkProvider(cloud.address)).stdout,
    /FAILED .*cannot reach the provider at .*\n0 passed, 1 failed/,
  );
});

test("a provider's load balancer follows the pool through a replacement, and goes with its cluster", async (t) => {
  const oakum = await new Oakum().up();
  t.after(() => oakum.server.stop());
  const ingresses = [
    { name: "http", via: "provider", port: 80, groups: ["web"] },
    { name: "own", address: "2001:db8::80", port: 443, targetPort: 8443, groups: ["web"] },
  ];
  const manifest = documents(
    resource("Provider", "lab", { type: "simulated" }),
    resource("ClusterClass", "k", {
      provisioner: "plain",
      workers: { deployments: { name: "w", machine: { provider: "lab" } } },
    }),
    resource("Cluster", "c", {
      class: "k",
      classRevision: "latest",
      workers: { deployments: { name: "web", class: "w", replicas: 2 } },
      ingresses,
    }),
  );
  const balancers = () =>
    simulatedFilesOf(oakum, /balancer.oakum-/).map((path) => JSON.parse(readFileSync(path, "utf8")).balancer.members);
  assert.match(
    await oakum.stdout(["plan", "-f", "-"], manifest),
    /create +ProviderResource c\/http +balancer at provider lab, port 80 to 80/,
  );
  const withLargerMachines = edited(manifest, '{"provider":"lab"}', '{"provider":"lab","constraints":{"cores":2}}');
  for (const text of [manifest, withLargerMachines]) {
    await oakum.converge(text, "1m");
    const machines = await oakum.list("machines");
    assert.deepEqual(balancers(), [machines.map(({ status }) => status.addresses[0])]);
    assert.match(
      await oakum.stdout(["status", "c"]),
      new RegExp(`Ingress own at 2001:db8::80 on ${machines[0].metadata.name}, 2 members\n`),
    );
  }
  await oakum.deleteCluster("c");
  await oakum.ok(["delete", "clusterclass", "k", "--yes", "--wait"]);
  await oakum.ok(["delete", "provider", "lab", "--yes", "--wait"]);
  assert.deepEqual(balancers(), []);
});

test("an invalid provider, machine, subnet or ingress is refused, with its cause", async () => {
  const metal = readFileSync(packageFile("examples/bare-metal.yaml"), "utf8");
  const local = (kind, spec) => documents(resource("Provider", "lab", { type: "local" }), resource(kind, "x", spec));
  const faults = [
    [edited(metal, /hostKey: .*/, "hostKey: ssh-ed25519 AAAA"), /hostKey: must be the host's public key/],
    [edited(metal, "address: 192.0.2.11", "address: -oProxyCommand=x"), /address: .*is not an address/],
    [edited(metal, "user: admin", 'user: "a\\n  ProxyCommand x"'), /user: .*is not an account's name/],
    [edited(metal, / +hostSelector: .*\n/, ""), /needs a machine.hostSelector/],
    [edited(metal, "groups: [web]", "groups: [wbe]"), /no group "wbe"; did you mean "web"/],
    [edited(metal, "groups: [web]", "groups: []"), /groups: needs at least one of web/],
    [edited(metal, "port: 8080", "port: 80"), /its balancers also serve http on port 80/],
    [edited(metal, "healthCheckPath: /", "healthCheckPath: /a b"), /healthCheckPath: must start with/],
    [edited(metal, "port: 8080", "port: 8080\n      via: provider"), /makes no load balancers/],
    [
      resource("Provider", "x", { type: "lxd", lxd: { address: "lxd:8443" } }),
      /images: needs at least one.*https:\/\/HOST:PORT|https:\/\/HOST:PORT.*images: needs/s,
    ],
    [resource("Provider", "x", { type: "local", libvirt: {} }), /is only for the type libvirt/],
    [
      local("Machine", { provider: "lab", volumes: { a: { size: "1GiB" } } }),
      /volumes means nothing to the type local/,
    ],
    [local("Machine", { container: { host: "x", type: "docker" } }), /is not one of kvm, lxd, nspawn/],
    [local("Subnet", { cidr: "10.0.0.5/24" }), /did you mean 10.0.0.0\/24/],
    [
      local("Subnet", { cidr: "10.0.0.0/24", containerRange: "10.0.0.9-10.0.1.9" }),
      /"10.0.1.9" is not a usable address/,
    ],
    [
      documents(resource("Subnet", "a", { cidr: "10.0.0.0/16" }), resource("Subnet", "b", { cidr: "10.0.3.0/24" })),
      /overlaps 10.0.0.0\/16/,
    ],
    [resource("Project", "x", { instances: { cloudInit: "runcmd: date" } }), /runcmd must be a list/],
  ];
  assert.equal((await runInWorker(["validate", "-f", "-"], { input: metal })).code, 0);
  for (const [input, message] of faults) {
    const { code, stderr } = await runInWorker(["validate", "-f", "-"], { input });
    assert.equal(code, 2, String(message));
    assert.match(stderr, message);
  }
});
