// The provisioner's worker, against a provider that keeps a state of its own and fails on request.
import assert from "node:assert/strict";
import { after, before, beforeEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { status } from "@grpc/grpc-js";
import { eventually } from "../support/basics.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";
import { fakeCloud } from "../support/providers.js";

const oakum = new Oakum();
let cloud;
let serial = 0;
let name;
before(() => oakum.up());
beforeEach(async () => {
  cloud?.stop();
  cloud = await fakeCloud();
  name = `p${++serial}`;
});
after(() => oakum.server.stop().then(() => cloud.stop()));

const provider = (more = {}, named = name) =>
  resource("Provider", named, {
    type: "external",
    external: { address: cloud.address, plaintext: true },
    retryDelay: "100ms",
    ...more,
  });
const machine = (suffix, more = {}) => resource("Machine", `${name}-${suffix}`, { provider: name, ...more });
const apply = (...manifests) => oakum.ok(["apply", "-f", "-"], documents(...manifests));
const own = async () => (await oakum.list("machines")).filter(({ spec }) => spec.provider === name);
const started = (amount) =>
  eventually(async () => {
    const machines = await own();
    assert.equal(machines.filter(({ status }) => status.instanceId).length, amount);
    return machines;
  });
const why = (kind, named, pattern) =>
  eventually(async () => assert.match((await oakum.ok(["why", kind, named])).stdout, pattern));
const remove = (suffix, ...flags) =>
  oakum.ok(["machine", "remove", `${name}-${suffix}`, "--yes", "--wait", "--timeout", "30s", ...flags]);
const callsOf = (method) => cloud.calls.filter((call) => call.name === method).map(({ request }) => request);
const failing =
  (method, code, details, when = () => true) =>
  async (called, request) => {
    if (called === method && when(request)) throw { code, details };
  };
const ids = () => cloud.instances.map(({ id }) => id);

test("a zone that is out of capacity is skipped, and zones are read again for each batch", async () => {
  cloud.zones = ["a", "b", "c"];
  cloud.before = failing("startInstance", status.RESOURCE_EXHAUSTED, "a is full", ({ spec }) => spec.zone === "a");
  await apply(provider(), ...[1, 2, 3, 4].map((at) => machine(at, { distributionGroup: "g" })));
  assert.equal(
    (await started(4))
      .map(({ status }) => status.zone)
      .sort()
      .join(""),
    "bbcc",
  );
  cloud.zones = ["c", "d"];
  await sleep(2_100);
  await apply(machine(5, { distributionGroup: "g" }));
  assert.equal((await started(5))[4].status.zone, "d");
  assert.match((await oakum.ok(["events", "provider", name])).stdout, /ZoneGone.*zone b is gone, and holds 2 machines/);
});

test("a terminal error stops the retries and shows in why, holds up no other machine, and can be retried", async () => {
  cloud.before = failing("startInstance", status.INVALID_ARGUMENT, "no such flavour", ({ spec }) =>
    spec.name.endsWith("bad"),
  );
  await apply(provider(), machine("bad"), machine("good"));
  await why("machine", `${name}-bad`, /InvalidConfiguration.*stopped trying: no such flavour\n.*oakum machine retry/);
  await started(1);
  await sleep(1_000);
  assert.equal(callsOf("startInstance").length, 2);
  cloud.before = async () => {};
  await oakum.ok(["machine", "retry", `${name}-bad`]);
  await started(2);
  assert.match((await oakum.run(["machine", "retry", `${name}-good`])).stderr, /has not failed/);
});

test("starts are given up after the rounds and one last try, with the same identity in each", async () => {
  cloud.zones = ["a", "b"];
  cloud.before = failing("startInstance", status.INTERNAL, "broken");
  await apply(provider({ retryRounds: 2 }), machine("x"));
  await why("machine", `${name}-x`, /CreateError.*stopped trying: broken/);
  const specs = callsOf("startInstance").map(({ spec }) => spec);
  assert.deepEqual(
    [specs.map(({ zone }) => zone).join(""), new Set(specs.map(({ boot }) => boot.joinToken)).size],
    ["ababa", 1],
  );
  assert.equal((await own())[0].status.zone, "");
});

test("a call that outlasts its deadline is repeated, and an agent that never comes is an error that a retry mends", async () => {
  cloud.after = (method) => method === "startInstance" && callsOf(method).length === 1 && new Promise(() => {});
  await apply(provider({ callTimeout: "1s", agentTimeout: "2s" }), machine("x"));
  await why("machine", `${name}-x`, /JoinClusterTimeoutError.*agent on i-1 has not enrolled within 2s/);
  const token = cloud.instances[0].boot.joinToken;
  await oakum.ok(["machine", "retry", `${name}-x`]);
  await eventually(async () => assert.deepEqual([ids(), (await own())[0].status.instanceId], [["i-2"], "i-2"]));
  assert.notEqual(cloud.instances[0].boot.joinToken, token);
});

test("starts are bounded, the bound can be raised, and a machine that dies while it starts is stopped", async () => {
  const waiting = [];
  cloud.before = (method) => method === "startInstance" && new Promise((resolve) => waiting.push(resolve));
  await apply(provider({ maxParallel: 2 }), ...[1, 2, 3, 4, 5].map((at) => machine(at)));
  await eventually(() => assert.equal(waiting.length, 2));
  await sleep(500);
  assert.equal(waiting.length, 2);
  await apply(provider({ maxParallel: 4 }));
  await eventually(() => assert.equal(waiting.length, 4));
  const doomed = callsOf("startInstance")[0].spec.name;
  await oakum.ok(["machine", "remove", doomed, "--yes"]);
  await why("machine", doomed, /waiting for the start of its instance to end/);
  cloud.before = async () => {};
  for (const resume of waiting) resume();
  await eventually(async () =>
    assert.deepEqual(
      [(await own()).length, cloud.instances.filter((each) => each.name !== doomed).length, cloud.instances.length],
      [4, 4, 4],
    ),
  );
});

test("with the provider down, a machine that was never tried goes at once, and another by force", async () => {
  await apply(provider(), machine("up"));
  await started(1);
  cloud.before = async () => Promise.reject({ code: status.PERMISSION_DENIED, details: "the credential is revoked" });
  await apply(provider({ retryRounds: 3 }), machine("new"));
  await why("machine", `${name}-new`, /ProviderNotReady.*credential is revoked/);
  await remove("new");
  await oakum.ok(["machine", "remove", `${name}-up`, "--yes"]);
  await why("machine", `${name}-up`, /DeleteError.*credential is revoked\n.*--force/);
  await remove("up", "--force", "--force-after", "1s");
  assert.match((await oakum.ok(["events", "machine", `${name}-up`])).stdout, /InstanceLeft.*instance i-1 may be left/);
});

test("unknown instances are only reported unless asked; kept ones, and their volumes, are never harvested", async () => {
  await apply(
    provider({ harvestAfter: "1s" }),
    machine("kept", { volumes: { data: { size: "1GiB" } } }),
    machine("live"),
  );
  await started(2);
  await remove("kept", "--keep-instance");
  const known = ids();
  const { owner } = cloud.instances[0];
  cloud.instances.push(
    { id: "stray", machineUid: "gone", owner, atMs: 0 },
    { id: "theirs", machineUid: "x", owner: `${owner}2`, atMs: 0 },
  );
  await apply(provider({ harvestAfter: "100ms" }));
  await why("provider", name, /1 unknown instance: stray/);
  await sleep(500);
  assert.deepEqual(ids(), [...known, "stray", "theirs"]);
  await apply(provider({ harvestAfter: "1s", harvest: "all" }));
  await eventually(() => assert.deepEqual(ids(), [...known, "theirs"]));
  await apply(provider({ harvest: "none" }));
  await remove("live");
  assert.deepEqual([ids(), cloud.resources.map(({ kind }) => kind)], [[...known, "theirs"], ["volume"]]);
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
  await started(2);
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
  await why("provider", name, /cannot delete the volume.*it is busy/);
  assert.equal(kinds(), "network,volume");
  cloud.before = async () => {};
  await oakum.ok(["delete", "provider", name, "--yes", "--wait"]);
  assert.equal(kinds(), "");
});

test("killing oakum before and after each provider call leaks and doubles nothing", async () => {
  cloud.listLagMs = 3_600_000;
  /** Kills it in the next such call, which `trigger` leads to. */
  async function crash(moment, method, trigger) {
    const triggered = trigger();
    const killed = new Promise((resolve) => {
      cloud[moment] = async (called) => {
        if (called !== method) return;
        cloud[moment] = async () => {};
        // A restarted oakum can call before it has said that it is ready.
        await triggered;
        resolve(await oakum.server.stop("SIGKILL"));
        throw { code: status.UNAVAILABLE, details: "nobody hears this" };
      };
    });
    await Promise.all([killed, triggered]);
  }
  const crashes = async (methods, trigger) => {
    const moments = methods.flatMap((method) => ["before", "after"].map((moment) => [moment, method]));
    for (const [at, [moment, method]] of moments.entries())
      await crash(moment, method, at === 0 ? trigger : () => oakum.up());
    await oakum.up();
  };
  await crashes(["describe", "ensureResource", "startInstance", "startInstance"], () =>
    apply(provider(), machine("x", { volumes: { data: { size: "1GiB" } } })),
  );
  assert.deepEqual([(await started(1))[0].status.instanceId, cloud.made, cloud.resources.length], ["i-1", 1, 1]);
  await crashes(["stopInstance", "deleteResource"], () =>
    oakum.ok(["machine", "remove", `${name}-x`, "--yes", "--delete-volumes"]),
  );
  await eventually(async () => assert.deepEqual([await own(), cloud.instances, cloud.resources], [[], [], []]));

  // The machine is deleted before its instance was ever recorded or listed.
  await crash("after", "startInstance", () => apply(machine("y")));
  cloud.before = failing("startInstance", status.UNAVAILABLE, "try later");
  await oakum.up();
  assert.equal(cloud.instances.length, 1);
  await remove("y");
  assert.deepEqual(cloud.instances, []);
});

test("two installations on one provider, prod and prod2, never touch each other's instances", async (t) => {
  const second = await new Oakum().up();
  t.after(() => second.server.stop());
  const fleet = (named) =>
    documents(
      provider({ harvest: "all", harvestAfter: "100ms" }, named),
      resource("Machine", "web", { provider: named, volumes: { data: { size: "1GiB" } } }),
    );
  await Promise.all([oakum.ok(["apply", "-f", "-"], fleet("prod")), second.ok(["apply", "-f", "-"], fleet("prod2"))]);
  const idOf = (each) =>
    eventually(async () => (await each.json(["get", "machine", "web"])).status.instanceId || assert.fail());
  await idOf(oakum);
  const kept = await idOf(second);
  await oakum.ok(["machine", "remove", "web", "--yes", "--wait", "--delete-volumes"]);
  await oakum.ok(["delete", "provider", "prod", "--yes", "--wait"]);
  assert.deepEqual([ids(), cloud.resources.length], [[kept], 1]);
  assert.equal(readyOf(await second.json(["get", "machine", "web"])).reason, "WaitingForAgent");
});

test("a successor keeps to its volume's zone through failed starts, and waits while the old instance may have the volume", async () => {
  cloud.zones = ["a", "b"];
  const db = machine("db", { volumes: { data: { size: "1GiB" } } });
  cloud.before = failing("startInstance", status.RESOURCE_EXHAUSTED, "a is full", ({ spec }) => spec.zone === "a");
  await apply(provider({ retryRounds: 2 }), db);
  const { id } = (await started(1))[0].status.volumes.data;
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
  await why("machine", `${name}-db`, /may still be attached to the unknown instance i-1/);
  assert.deepEqual(ids(), ["i-1"]);

  cloud.before = failing("startInstance", status.RESOURCE_EXHAUSTED, "b is full");
  cloud.calls.length = 0;
  cloud.instances = [];
  await why("machine", `${name}-db`, /stopped trying: b is full/);
  cloud.before = async () => {};
  await oakum.ok(["machine", "retry", `${name}-db`]);
  await started(1);
  const asked = callsOf("startInstance").map(({ spec }) => `${spec.zone} ${spec.volumes[0].id}`);
  assert.deepEqual([new Set(asked), callsOf("ensureResource")], [new Set([`b ${id}`]), []]);
});
