// Trials and waves through the whole system, on simulated hosts. The tests run in order and build on each other.
import assert from "node:assert/strict";
import { after, before } from "node:test";
import { eventually } from "../support/basics.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";

const oakum = new Oakum();
const test = sequentialTests(async () => (await oakum.run(["status", "shop"])).stdout);

const app = (text, more = {}) =>
  profile({
    files: { "/etc/app.conf": { content: text, restart: "app" } },
    services: { app: {} },
    probes: { up: { tcp: { port: 80 } } },
    startupTimeout: "1s",
    ...more,
  });
const cluster = (replicas, more = {}) =>
  resource("Cluster", "shop", {
    class: "web",
    workers: { deployments: [{ name: "web", class: "web", replicas, ...more }] },
  });
const apply = (manifest) => oakum.run(["apply", "-f", "-", "--wait", "--timeout", "60s"], manifest);
const budget = () => oakum.json(["get", "disruptionbudget", "shop"]);
const reasons = async () => (await oakum.list("hosts")).map((host) => readyOf(host).reason).sort();
const stoppedAtOne = ["Failing", ...Array(6).fill("WaitingForPermit")];

before(async () => {
  await oakum.up();
  const deployments = [{ name: "web", machine: { provider: "lab" }, profiles: ["web"] }];
  const pattern = resource("ClusterClass", "web", { provisioner: "plain", workers: { deployments } });
  await oakum.converge(documents(resource("Provider", "lab", { type: "simulated" }), app("one"), pattern, cluster(7)));
});
after(() => oakum.server.stop());

test("a plan marks no step of a new machine as going in waves", async () => {
  const ofHosts = (await oakum.plan(cluster(8))).filter(({ kind }) => kind === "Host");
  assert.ok(ofHosts.some(({ area }) => area === "service"));
  assert.deepEqual(
    ofHosts.filter(({ inWaves }) => inWaves),
    [],
  );
});

test("a sysctl goes to one host first and then to more at once, each for the group's minReady", async () => {
  await oakum.converge(cluster(7, { minReady: "3s" }));
  const changed = app("one", { sysctls: { "vm.swappiness": "1" } });
  assert.match((await oakum.ok(["plan", "-f", "-"], changed)).stdout, /> set +sysctl vm.swappiness/);
  const since = new Date().toISOString();
  await oakum.converge(changed);
  const { items } = await oakum.json(["events", "host"]);
  const times = items
    .filter(({ reason, time }) => reason === "Permitted" && time >= since)
    .map(({ time }) => Date.parse(time));
  assert.equal(times.length, 7);
  // The second wave's two permits are given together, and no wave begins before one of the last has had its time.
  assert.deepEqual(
    [times[1] - times[0] >= 3_000, times[2] - times[1] < 3_000, times[3] - times[2] >= 3_000],
    [true, true, true],
  );
  await oakum.converge(cluster(7));
});

for (const [name, text, cause] of [
  ["a probe that fails", "simulate: probes fail", /probe up: /],
  ["a service that crashes", "simulate: crash app", /service app: /],
]) {
  test(`${name} stops the change at one host, which goes back`, async () => {
    const { code, stderr } = await apply(app(text));
    assert.equal(code, 1, stderr);
    assert.match(stderr, cause);
    assert.match(stderr, /has gone back/);
    await eventually(async () => {
      assert.deepEqual(await reasons(), stoppedAtOne);
      for (const { status } of await oakum.list("hosts"))
        assert.equal(status.conditions.find(({ type }) => type === "Available").reason, "Serving");
    });
  });
}

test("a state that has failed is tried again once it is given more time", async () => {
  const goingsBack = async () =>
    (await oakum.json(["events", "host"])).items.filter(({ reason }) => reason === "WentBack").length;
  const earlier = await goingsBack();
  assert.equal((await apply(app("simulate: crash app", { startupTimeout: "2s" }))).code, 1);
  assert.equal(await goingsBack(), earlier + 1);
});

test("a new machine has nothing to go back to, and never becomes ready; a corrected profile reaches all", async () => {
  await oakum.ok(["apply", "-f", "-"], documents(app("simulate: probes fail"), cluster(8)));
  await eventually(async () => assert.deepEqual(await reasons(), ["Failing", ...stoppedAtOne]));
  const fresh = (await oakum.list("machines")).filter(({ status }) => !status.firstReadyAt);
  assert.equal(fresh.length, 1);
  await oakum.converge(documents(app("two"), cluster(7)));
});

test("a missing package stops the change that it came with, but no later one", async () => {
  const packages = { "missing-tool": {} };
  const { code, stderr } = await apply(app("three", { packages }));
  assert.equal(code, 1, stderr);
  assert.match(stderr, /package missing-tool: .*\nThat host keeps trying/);
  assert.equal((await budget()).status.waitingHosts, 6);
  await oakum.converge(app("three"));

  await oakum.ok(["apply", "-f", "-"], app("three", { packages }));
  await eventually(async () => assert.deepEqual(await reasons(), Array(7).fill("Failing")));
  const since = new Date().toISOString();
  await oakum.ok(["apply", "-f", "-"], app("three", { packages, sysctls: { "vm.swappiness": "2" } }));
  await eventually(async () => {
    const { items } = await oakum.json(["events", "host"]);
    assert.equal(items.filter(({ message, time }) => message.startsWith("set sysctl") && time >= since).length, 7);
  });
});
