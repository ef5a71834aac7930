// The connections to the database stay open but pass nothing, as after a failover that nobody announced.
import assert from "node:assert/strict";
import { after, before } from "node:test";
import { setTimeout } from "node:timers/promises";
import { eventually } from "../support/eventually.js";
import { resource, resourcesOf } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { startFreezingProxy, TcpPostgres } from "../support/tcp-postgres.js";

const test = sequentialTests();
const oakum = new Oakum();
let server;
let proxy;

async function applyProfile(name) {
  const resources = await resourcesOf(resource("HostProfile", name, { packages: { curl: {} } }));
  await oakum.withApi((api) => api.apply({ resources, matchGenerations: false }));
}

/** The limit is far longer than a stop takes. It only ends the test if the signal is ignored. */
const stopOrGiveUp = () => Promise.race([oakum.server.stop(), setTimeout(60_000, "still running", { ref: false })]);

before(async () => {
  server = await TcpPostgres.create();
  proxy = await startFreezingProxy(server.port);
  await oakum.up(["--database-url", proxy.url]);
});
after(async () => {
  await oakum.server?.stop("SIGKILL");
  proxy.stop();
  await server.stop();
});

test("frozen connections are given up and made again, health says so meanwhile, and no write is lost", async (t) => {
  // These are sent at once, so that the pool opens several connections, which are idle when they freeze.
  const acknowledged = ["a", "b", "c", "d", "e", "f"];
  await Promise.all(acknowledged.map(applyProfile));
  proxy.freezeOpenConnections();
  const frozenAtMs = performance.now();
  const writeDuringFreeze = applyProfile("caught").then(
    () => acknowledged.push("caught"),
    (error) => assert.equal(error.reason, "DATABASE_UNAVAILABLE"),
  );
  await eventually(async () => assert.match((await oakum.run(["health"])).stderr, /cannot reach its database/));
  assert.match(oakum.server.output, /cannot write to the database/);
  await writeDuringFreeze;
  await eventually(() => applyProfile("later"));
  t.diagnostic(`calls worked again after ${Math.round(performance.now() - frozenAtMs)} ms`);

  await eventually(() => oakum.ok(["health"]));
  const stored = await oakum.names("hostprofiles");
  assert.deepEqual(
    [...acknowledged, "later"].filter((name) => !stored.includes(name)),
    [],
  );
  // Only a controller makes a Provider ready, so this shows that the controllers run again too.
  await oakum.converge(resource("Provider", "lab", { type: "simulated" }), "1m");
});

test("SIGTERM stops oakum while old and new connections are frozen", async (t) => {
  proxy.freezeAll();
  const startedAtMs = performance.now();
  assert.equal(await stopOrGiveUp(), 0);
  t.diagnostic(`it stopped after ${Math.round(performance.now() - startedAtMs)} ms`);
});
