// The provisioner's worker, against a provider that keeps a state of its own and fails on request.
import assert from "node:assert/strict";
import { after, before, beforeEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { status } from "@grpc/grpc-js";
import { eventually } from "../support/eventually.js";
import { fakeCloud } from "../support/fake-cloud.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";

/** For this long, the provisioner uses what a provider last said about its zones. */
const ZONES_CACHED_MS = 2_000;

const oakum = new Oakum();
let cloud;
let serial = 0;
/** The name of the running test's Provider, with which the names of its machines begin. */
let name;
before(() => oakum.up());
beforeEach(async () => {
  cloud?.stop();
  cloud = await fakeCloud();
  name = `p${++serial}`;
});
after(async () => {
  await oakum.server?.stop();
  cloud.stop();
});

const provider = (more = {}, named = name) =>
  resource("Provider", named, {
    type: "external",
    external: { address: cloud.address, plaintext: true },
    retryDelay: "100ms",
    ...more,
  });
const machine = (suffix, more = {}) => resource("Machine", `${name}-${suffix}`, { provider: name, ...more });
const apply = (...manifests) => oakum.applyManifest(documents(...manifests));
const ownMachines = async () => (await oakum.list("machines")).filter(({ spec }) => spec.provider === name);
/** Waits until this many of the test's machines have an instance, and resolves to all of its machines. */
const waitForInstances = (amount) =>
  eventually(async () => {
    const machines = await ownMachines();
    assert.equal(machines.filter(({ status }) => status.instanceId).length, amount);
    return machines;
  });
const waitForWhy = (kind, named, pattern) => oakum.waitForOutput(["why", kind, named], pattern);
const remove = (suffix, ...flags) =>
  oakum.ok(["machine", "remove", `${name}-${suffix}`, "--yes", "--wait", "--timeout", "30s", ...flags]);
const callsOf = (method) => cloud.calls.filter((call) => call.name === method).map(({ request }) => request);
/** Returns a hook for the cloud that fails the calls of one method, or those of them for which `when` is true. */
const failing =
  (method, code, details, when = () => true) =>
  async (called, request) => {
    if (called === method && when(request)) throw { code, details };
  };
const instanceIds = () => cloud.instances.map(({ id }) => id);

test("a zone that is out of capacity is skipped, and zones are read again for each batch", async () => {
  cloud.zones = ["a", "b", "c"];
  cloud.before = failing("startInstance", status.RESOURCE_EXHAUSTED, "a is full", ({ spec }) => spec.zone === "a");
  await apply(provider(), ...[1, 2, 3, 4].map((index) => machine(index, { distributionGroup: "g" })));
  assert.equal(
    (await waitForInstances(4))
      .map(({ status }) => status.zone)
      .sort()
      .join(""),
    "bbcc",
  );
  cloud.zones = ["c", "d"];
  await sleep(ZONES_CACHED_MS + 100);
  await apply(machine(5, { distributionGroup: "g" }));
  assert.equal((await waitForInstances(5))[4].status.zone, "d");
  assert.match(await oakum.stdout(["events", "provider", name]), /ZoneGone.*zone b is gone, and holds 2 machines/);
});

test("a terminal error stops the retries and shows in why, holds up no other machine, and can be retried", async () => {
  cloud.before = failing("startInstance", status.INVALID_ARGUMENT, "no such flavour", ({ spec }) =>
    spec.name.endsWith("bad"),
  );
  await apply(provider(), machine("bad"), machine("good"));
  await waitForWhy(
    "machine",
    `${name}-bad`,
    /InvalidConfiguration.*stopped trying: no such flavour\n.*oakum machine retry/,
  );
  await waitForInstances(1);

  // Another machine fails once and is retried after the retry delay, so the bad one has had the time for a retry too.
  const startsOf = (suffix) => callsOf("startInstance").filter(({ spec }) => spec.name.endsWith(suffix)).length;
  cloud.before = failing("startInstance", status.UNAVAILABLE, "try later", () => startsOf("flaky") === 1);
  await apply(machine("flaky"));
  await waitForInstances(2);
  assert.deepEqual(["bad", "good", "flaky"].map(startsOf), [1, 1, 2]);

  await oakum.ok(["machine", "retry", `${name}-bad`]);
  await waitForInstances(3);
  assert.match((await oakum.run(["machine", "retry", `${name}-good`])).stderr, /has not failed/);
});

test("starts are given up after the rounds and one last try, with the same identity in each", async () => {
  cloud.zones = ["a", "b"];
  cloud.before = failing("startInstance", status.INTERNAL, "broken");
  await apply(provider({ retryRounds: 2 }), machine("x"));
  await waitForWhy("machine", `${name}-x`, /CreateError.*stopped trying: broken/);
  const specs = callsOf("startInstance").map(({ spec }) => spec);
  assert.deepEqual(
    [specs.map(({ zone }) => zone).join(""), new Set(specs.map(({ boot }) => boot.joinToken)).size],
    ["ababa", 1],
  );
  assert.equal((await ownMachines())[0].status.zone, "");
});

test("a call that outlasts its deadline is repeated, and an agent that never enrols is an error that a retry clears", async () => {
  const never = new Promise(() => {});
  cloud.after = async (method) => {
    if (method === "startInstance" && callsOf(method).length === 1) await never;
  };
  await apply(provider({ callTimeout: "1s", agentTimeout: "2s" }), machine("x"));
  await waitForWhy("machine", `${name}-x`, /JoinClusterTimeoutError.*agent on i-1 has not enrolled within 2s/);
  const token = cloud.instances[0].boot.joinToken;
  await oakum.ok(["machine", "retry", `${name}-x`]);
  await eventually(async () =>
    assert.deepEqual([instanceIds(), (await ownMachines())[0].status.instanceId], [["i-2"], "i-2"]),
  );
  assert.notEqual(cloud.instances[0].boot.joinToken, token);
});

test("starts are bounded, the bound can be raised, and a machine that dies while it starts is stopped", async () => {
  // Each start waits until the test calls its entry in this list.
  const releases = [];
  cloud.before = async (method) => {
    if (method === "startInstance") await new Promise((resolve) => releases.push(resolve));
  };
  await apply(provider({ maxParallel: 2 }), ...[1, 2, 3, 4, 5, 6].map((index) => machine(index)));
  await eventually(() => assert.equal(releases.length, 2));

  // Once one start has finished and has been recorded, exactly one more has taken its place.
  releases[0]();
  await waitForInstances(1);
  await eventually(() => assert.equal(releases.length, 3));

  await apply(provider({ maxParallel: 4 }));
  await eventually(() => assert.equal(releases.length, 5));

  const removed = callsOf("startInstance")[1].spec.name;
  await oakum.ok(["machine", "remove", removed, "--yes"]);
  await waitForWhy("machine", removed, /waiting for the start of its instance to end/);
  assert.equal(releases.length, 5);
  cloud.before = async () => {};
  for (const release of releases) release();
  await eventually(async () => {
    const machines = (await ownMachines()).map(({ metadata }) => metadata.name);
    assert.equal(machines.length, 5);
    assert.deepEqual(cloud.instances.map((instance) => instance.name).sort(), machines);
  });
});

test("with the provider down, a machine that was never tried goes at once, and another by force", async () => {
  await apply(provider(), machine("up"));
  await waitForInstances(1);
  cloud.before = async () => Promise.reject({ code: status.PERMISSION_DENIED, details: "the credential is revoked" });
  await apply(provider({ retryRounds: 3 }), machine("new"));
  await waitForWhy("machine", `${name}-new`, /ProviderNotReady.*credential is revoked/);
  await remove("new");
  await oakum.ok(["machine", "remove", `${name}-up`, "--yes"]);
  await waitForWhy("machine", `${name}-up`, /DeleteError.*credential is revoked\n.*--force/);
  await remove("up", "--force", "--force-after", "1s");
  assert.match(await oakum.stdout(["events", "machine", `${name}-up`]), /InstanceLeft.*instance i-1 may be left/);
});

test("unknown instances are only reported unless asked; kept ones, and their volumes, are never harvested", async () => {
  await apply(
    provider({ harvestAfter: "1s" }),
    machine("kept", { volumes: { data: { size: "1GiB" } } }),
    machine("live"),
  );
  await waitForInstances(2);
  await remove("kept", "--keep-instance");
  const known = instanceIds();
  const { owner } = cloud.instances[0];
  cloud.instances.push(
    { id: "stray", machineUid: "gone", owner, atMs: 0 },
    { id: "foreign", machineUid: "x", owner: `${owner}2`, atMs: 0 },
  );
  await apply(provider({ harvestAfter: "100ms" }));
  await waitForWhy("provider", name, /1 unknown instance: stray/);
  // A sweep after `harvestAfter` still spares it. A second stray shows when that sweep has been made.
  await sleep(101);
  cloud.instances.push({ id: "later", machineUid: "gone-too", owner, atMs: 0 });
  await apply(provider({ harvestAfter: "101ms" }));
  await waitForWhy("provider", name, /2 unknown instances/);
  assert.deepEqual(instanceIds(), [...known, "stray", "foreign", "later"]);

  await apply(provider({ harvestAfter: "1s", harvest: "all" }));
  await eventually(() => assert.deepEqual(instanceIds(), [...known, "foreign"]));
  await apply(provider({ harvest: "none" }));
  await remove("live");
  assert.deepEqual([instanceIds(), cloud.resources.map(({ kind }) => kind)], [[...known, "foreign"], ["volume"]]);
});

test("resources are planned, made once before their instances, repaired, and deleted tier by tier", async () => {
  const shape = {
    constraints: { spaces: ["lan"] },
    volumes: { data: { size: "1GiB" } },
    instanceProfiles: { nest: { config: { a: "b" } } },
  };
  const manifest = [
    provider(),
    resource("Subnet", "lan", { cidr: "10.9.0.0/24", space: "lan", provider: name }),
    machine(1, shape),
    machine(2, shape),
  ];
  const planned = (await oakum.plan(documents(...manifest))).filter(({ kind }) => kind === "ProviderResource");
  assert.deepEqual(
    planned.map((change) => `${change.action} ${change.area} ${change.name}`),
    ["create network lan", "create profile nest", `create volume ${name}-1/data`, `create volume ${name}-2/data`],
  );
  cloud.before = failing("ensureResource", status.UNAVAILABLE, "not yet", () => callsOf("ensureResource").length < 6);
  await apply(...manifest);
  await waitForInstances(2);
  const kinds = () =>
    cloud.resources
      .map(({ kind }) => kind)
      .sort()
      .join();
  assert.equal(kinds(), "network,profile,volume,volume");
  const { subnets, profiles, volumes } = cloud.instances[0];
  for (const id of [subnets[0].id, profiles[0], volumes[0].id])
    assert.ok(cloud.resources.some((each) => each.id === id));
  assert.deepEqual(await oakum.plan(documents(...manifest)), []);

  cloud.resources = cloud.resources.filter(({ kind }) => kind !== "network");
  await remove(1, "--delete-volumes");
  await eventually(() => assert.equal(kinds(), "network,profile,volume"));
  cloud.before = failing("deleteResource", status.UNAVAILABLE, "it is busy", ({ kind }) => kind === "volume");
  await remove(2, "--delete-volumes");
  await oakum.ok(["delete", "subnet", "lan", "--yes"]);
  await waitForWhy("provider", name, /cannot delete the volume.*it is busy/);
  assert.equal(kinds(), "network,volume");
  cloud.before = async () => {};
  await oakum.ok(["delete", "provider", name, "--yes", "--wait"]);
  assert.equal(kinds(), "");
});

test("two installations on one provider, prod and prod2, never touch each other's instances", async (t) => {
  const second = await new Oakum().up();
  t.after(() => second.server.stop());
  const fleet = (named) =>
    documents(
      provider({ harvest: "all", harvestAfter: "100ms" }, named),
      resource("Machine", "web", { provider: named, volumes: { data: { size: "1GiB" } } }),
    );
  await Promise.all([oakum.applyManifest(fleet("prod")), second.applyManifest(fleet("prod2"))]);
  const idOf = (each) => eventually(async () => (await each.get("machine", "web")).status.instanceId || assert.fail());
  await idOf(oakum);
  const kept = await idOf(second);
  await oakum.ok(["machine", "remove", "web", "--yes", "--wait", "--delete-volumes"]);
  await oakum.ok(["delete", "provider", "prod", "--yes", "--wait"]);
  assert.deepEqual([instanceIds(), cloud.resources.length], [[kept], 1]);
  assert.equal(readyOf(await second.get("machine", "web")).reason, "WaitingForAgent");
});

test("a successor keeps to its volume's zone through failed starts, and waits while the old instance may have the volume", async () => {
  cloud.zones = ["a", "b"];
  const db = machine("db", { volumes: { data: { size: "1GiB" } } });
  cloud.before = failing("startInstance", status.RESOURCE_EXHAUSTED, "a is full", ({ spec }) => spec.zone === "a");
  await apply(provider({ retryRounds: 2 }), db);
  const { id } = (await waitForInstances(1))[0].status.volumes.data;
  // The empty volume of the start that failed in zone a is not kept.
  await eventually(() =>
    assert.deepEqual(
      cloud.resources.map((each) => each.id),
      [id],
    ),
  );

  cloud.before = failing("stopInstance", status.UNAVAILABLE, "no answer");
  await remove("db", "--force", "--force-after", "1s");
  await apply(db);
  await waitForWhy("machine", `${name}-db`, /may still be attached to the unknown instance i-1/);
  assert.deepEqual(instanceIds(), ["i-1"]);

  cloud.before = failing("startInstance", status.RESOURCE_EXHAUSTED, "b is full");
  cloud.calls.length = 0;
  cloud.instances = [];
  await waitForWhy("machine", `${name}-db`, /stopped trying: b is full/);
  cloud.before = async () => {};
  await oakum.ok(["machine", "retry", `${name}-db`]);
  await waitForInstances(1);
  const asked = callsOf("startInstance").map(({ spec }) => `${spec.zone} ${spec.volumes[0].id}`);
  assert.deepEqual([new Set(asked), callsOf("ensureResource")], [new Set([`b ${id}`]), []]);
});
