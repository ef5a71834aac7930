import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { kinds } from "../../libs/api/kinds.js";
import { packageFile } from "../../libs/base/package-files.js";
import { createLogger } from "../../libs/telemetry/log.js";
import { SimulatedDriver } from "../../services/provisioner/providers/simulated/simulated.js";
import { edited, scratch, unless } from "../support/basics.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum, runCli } from "../support/oakum.js";
import { assertConforms, fakeCloud, python, startPythonProvider } from "../support/providers.js";

const check = (address, ...more) => runCli(["provider", "check", address, "--plaintext", ...more]);
const interpreter = await python();

test("the simulated provider passes the conformance suite", () => {
  const driver = new SimulatedDriver(scratch(), undefined, async () => {}, createLogger());
  return assertConforms((owner) => driver.open({ owner, provider: kinds.provider.complete({}) }), {}, 19);
});

test("the Python provider passes oakum provider check", unless(interpreter.obstacle), async (t) => {
  const program = join(scratch(), "cloud");
  const log = join(scratch(), "log");
  writeFileSync(program, `#!/bin/sh\necho "$1 $4" >>'${log}'\n`, { mode: 0o755 });
  const { code, stdout } = await check(
    await startPythonProvider(t, interpreter.path, program, "--zone", "a", "--zone", "b"),
  );
  assert.deepEqual(
    [code, stdout.split("\n").at(-2), readFileSync(log, "utf8")],
    [0, "7 passed, 0 failed", "start a\nstop \n"],
    stdout,
  );
});

test("the suite catches ownership by prefix, a second instance for one machine, and a server that is not there", async (t) => {
  const cloud = await fakeCloud();
  t.after(() => cloud.stop());
  cloud.listLagMs = 500;
  assert.match((await check(cloud.address)).stdout, /19 passed, 0 failed/);
  cloud.sees = (owner, asker) => asker.startsWith(owner);
  const { code, stdout } = await check(cloud.address);
  assert.deepEqual([code, stdout.match(/^FAILED .*other owner/gm).length], [1, 5]);
  cloud.sees = (owner, asker) => owner === asker;
  cloud.after = async (method) =>
    method === "startInstance" && cloud.instances.push({ ...cloud.instances[0], id: "twin" });
  assert.match((await check(cloud.address, "--timeout", "2s")).stdout, /FAILED +it is listed once/);
  cloud.stop();
  assert.match((await check(cloud.address)).stdout, /FAILED .*cannot reach the provider at .*\n0 passed, 1 failed/);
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
    readdirSync(join(oakum.dataDir, "simulated"), { recursive: true })
      .filter((path) => /balancer.oakum-/.test(path))
      .map((path) => JSON.parse(readFileSync(join(oakum.dataDir, "simulated", path), "utf8")).balancer.members);
  assert.match(
    (await oakum.ok(["plan", "-f", "-"], manifest)).stdout,
    /create +ProviderResource c\/http +balancer at provider lab, port 80 to 80/,
  );
  for (const text of [
    manifest,
    edited(manifest, '{"provider":"lab"}', '{"provider":"lab","constraints":{"cores":2}}'),
  ]) {
    await oakum.converge(text, "1m");
    const machines = await oakum.list("machines");
    assert.deepEqual(balancers(), [machines.map(({ status }) => status.addresses[0])]);
    assert.match(
      (await oakum.ok(["status", "c"])).stdout,
      new RegExp(`Ingress own at 2001:db8::80 on ${machines[0].metadata.name}, 2 members\n`),
    );
  }
  await oakum.deleteCluster("c");
  for (const target of [
    ["clusterclass", "k"],
    ["provider", "lab"],
  ])
    await oakum.ok(["delete", ...target, "--yes", "--wait"]);
  assert.deepEqual(balancers(), []);
});

test("what a provider, a machine, a subnet or an ingress cannot be is refused, with its cause", async () => {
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
  assert.equal((await runCli(["validate", "-f", "-"], { input: metal })).code, 0);
  for (const [input, message] of faults) {
    const { code, stderr } = await runCli(["validate", "-f", "-"], { input });
    assert.equal(code, 2, String(message));
    assert.match(stderr, message);
  }
});
