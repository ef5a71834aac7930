// Trials and waves through the whole system, on simulated hosts. The tests run in order and build on each other.
import assert from "node:assert/strict";
import { after, before } from "node:test";
import { eventually } from "../support/eventually.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";

const oakum = new Oakum();
const test = sequentialTests(async () => (await oakum.run(["status", "shop"])).stdout);

/** The simulated host obeys a file whose text starts with "simulate:", and then fails as it says. */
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
const applyAndWait = (manifest) => oakum.run(["apply", "-f", "-", "--wait", "--timeout", "60s"], manifest);
const budget = () => oakum.get("disruptionbudget", "shop");
const hostReasons = async () => (await oakum.list("hosts")).map((host) => readyOf(host).reason).sort();
const STOPPED_AT_ONE_HOST = ["Failing", ...Array(6).fill("WaitingForPermit")];

before(async () => {
  await oakum.up();
  const deployments = [{ name: "web", machine: { provider: "lab" }, profiles: ["web"] }];
  const clusterClass = resource("ClusterClass", "web", { provisioner: "plain", workers: { deployments } });
  await oakum.converge(
    documents(resource("Provider", "lab", { type: "simulated" }), app("one"), clusterClass, cluster(7)),
  );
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
  assert.match(await oakum.stdout(["plan", "-f", "-"], changed), /> set +sysctl vm.swappiness/);
  const since = new Date().toISOString();
  await oakum.converge(changed);
  const events = await oakum.events("host");
  const times = events
    .filter(({ reason, time }) => reason === "Permitted" && time >= since)
    .map(({ time }) => Date.parse(time));
  assert.equal(times.length, 7);
  // The second wave's two permits are given together, and each wave waits for the minReady of the one before.
  assert.ok(times[1] - times[0] >= 3_000, "the second wave began too early");
  assert.ok(times[2] - times[1] < 3_000, "the second wave's permits were given apart");
  assert.ok(times[3] - times[2] >= 3_000, "the third wave began too early");
  await oakum.converge(cluster(7));
});

for (const [name, text, cause] of [
  ["a probe that fails", "simulate: probes fail", /probe up: /],
  ["a service that crashes", "simulate: crash app", /service app: /],
]) {
  test(`${name} stops the change at one host, which goes back`, async () => {
    const { code, stderr } = await applyAndWait(app(text));
    assert.equal(code, 1, stderr);
    assert.match(stderr, cause);
    assert.match(stderr, /has gone back/);
    await eventually(async () => {
      assert.deepEqual(await hostReasons(), STOPPED_AT_ONE_HOST);
      for (const { status } of await oakum.list("hosts"))
        assert.equal(status.conditions.find(({ type }) => type === "Available").reason, "Serving");
    });
  });
}

test("a state that has failed is tried again once it is given more time", async () => {
  const countRollbacks = async () => (await oakum.events("host")).filter(({ reason }) => reason === "WentBack").length;
  const earlier = await countRollbacks();
  assert.equal((await applyAndWait(app("simulate: crash app", { startupTimeout: "2s" }))).code, 1);
  assert.equal(await countRollbacks(), earlier + 1);
});

test("a new machine has nothing to go back to, and never becomes ready; a corrected profile reaches all", async () => {
  await oakum.applyManifest(documents(app("simulate: probes fail"), cluster(8)));
  await eventually(async () => assert.deepEqual(await hostReasons(), ["Failing", ...STOPPED_AT_ONE_HOST]));
  const fresh = (await oakum.list("machines")).filter(({ status }) => !status.firstReadyAt);
  assert.equal(fresh.length, 1);
  await oakum.converge(documents(app("two"), cluster(7)));
});

test("a missing package stops the change that it came with, but no later one", async () => {
  const packages = { "missing-tool": {} };
  const { code, stderr } = await applyAndWait(app("three", { packages }));
  assert.equal(code, 1, stderr);
  assert.match(stderr, /package missing-tool: .*\nThat host keeps trying/);
  assert.equal((await budget()).status.waitingHosts, 6);
  await oakum.converge(app("three"));

  await oakum.applyManifest(app("three", { packages }));
  await eventually(async () => assert.deepEqual(await hostReasons(), Array(7).fill("Failing")));
  const since = new Date().toISOString();
  await oakum.applyManifest(app("three", { packages, sysctls: { "vm.swappiness": "2" } }));
  await eventually(async () => {
    const events = await oakum.events("host");
    assert.equal(events.filter(({ message, time }) => message.startsWith("set sysctl") && time >= since).length, 7);
  });
});
