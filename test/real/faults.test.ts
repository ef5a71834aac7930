// The three services under load, while real faults hit them and their database.
//
// OAKUM_TEST_FAULTS sets the number of faults for each database, and OAKUM_TEST_SEED chooses them.
// OAKUM_TEST_DATABASE selects set-ups from test/faults/databases.ts by name, separated by commas.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { run } from "../../libs/base/programs.js";
import { sleep, stopper } from "../../libs/base/waiting.js";
import { Clients } from "../faults/clients.js";
import { DATABASES } from "../faults/databases.js";
import { FAULTS } from "../faults/faults.js";
import { brokenPromises } from "../faults/history.js";
import { Cloud, clusterOf } from "../support/cloud.js";
import { Dice } from "../support/dice.js";
import { eventually } from "../support/eventually.js";
import { documents } from "../support/manifests.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { unless } from "../support/skip.js";
import { SERVICES, ThreeServices } from "../support/three-services.js";

const FAULT_COUNT = Number(process.env.OAKUM_TEST_FAULTS ?? 60);
const SEED = Number(process.env.OAKUM_TEST_SEED ?? 1);
const CLUSTERS = ["one", "two", "three"];

const obstacle = process.getuid?.() === 0 ? undefined : "only root can mount the small disk that is filled";

function defineFaultTests(startDatabase) {
  const test = sequentialTests();
  const disk = scratch();
  const cloud = new Cloud();
  const clients = new Clients();
  const resizing = stopper();
  const oakum = new ThreeServices();
  let database;
  let resized;

  async function keepResizing(dice) {
    while (!resizing.signal.aborted) {
      // An apply may fail during a fault, and the next one replaces it.
      await oakum.apply(clusterOf(dice.pick(CLUSTERS), 2 + dice.below(8))).catch(() => {});
      await sleep(1_500, resizing.signal);
    }
  }

  async function startClients() {
    const apis = SERVICES.map((service) => oakum.connect(service));
    const listing = { project: "", labelSelector: "", pageSize: 0, pageToken: "" };
    const { resumeToken } = await oakum.api.listProjects(listing);
    clients.addWatcher("steady", apis, resumeToken);
    clients.addWatcher("restless", apis, resumeToken, 700);
    clients.addWatcher("stalling", [oakum.connect("provisioner")], resumeToken);
    for (const [index, api] of apis.entries()) {
      clients.addWriter(`own${index}`, api, [`own${index}-a`, `own${index}-b`]);
      clients.addWriter(`rival${index}`, api, ["shared-a", "shared-b"]);
    }
  }

  /** Waits until a write that is sent from now on has been acknowledged, and resolves to how long that took. */
  async function msUntilWritesResume(faultName) {
    const startedAtMs = performance.now();
    const earlierWrites = clients.writes.length;
    const hasAcknowledged = () => clients.writes.slice(earlierWrites).some(({ generation }) => generation);
    await eventually(() => assert.ok(hasAcknowledged(), `no write is acknowledged after ${faultName}`), 60_000);
    return Math.round(performance.now() - startedAtMs);
  }

  function assertServicesRun(faultName) {
    for (const [service, { isRunning, output }] of Object.entries(oakum.servers)) {
      assert.ok(isRunning(), `${service} has ended by itself after ${faultName}:\n${output.slice(-3_000)}`);
    }
  }

  before(async () => {
    await run(["mount", "-t", "tmpfs", "-o", "size=1500m", "oakum-test", disk]);
    database = await startDatabase(disk);
    await Promise.all([oakum.start(SERVICES, database.url), cloud.start()]);
    await oakum.converge(documents(cloud.manifest(), ...CLUSTERS.map((name) => clusterOf(name, 5))));
  });
  after(async () => {
    resizing.abort();
    await Promise.all([clients.stop(), resized]);
    await Promise.all([oakum.stop(), cloud.stop()]);
    await database?.stop();
    await run(["umount", "--lazy", disk]);
  });

  test("the services survive each fault, and acknowledge writes again after it", async (t) => {
    await startClients();
    const dice = new Dice(SEED);
    const cloudDice = new Dice(SEED + 1);
    const faultCounts = {};
    cloud.fails = () => cloudDice.oneIn(20);
    resized = keepResizing(new Dice(SEED + 2));

    const faults = { ...FAULTS, ...database.faults };
    const longestPauseMs = {};
    for (let count = 0; count < FAULT_COUNT; count++) {
      // The database's own faults come first, so that even a short run has each of them.
      const name = Object.keys(database.faults)[count] ?? dice.pick(Object.keys(faults));
      await faults[name]({ oakum, database, cloud, clients, dice, disk });
      faultCounts[name] = (faultCounts[name] ?? 0) + 1;
      longestPauseMs[name] = Math.max(longestPauseMs[name] ?? 0, await msUntilWritesResume(name));

      // The load runs undisturbed for a random time before the next fault.
      await sleep(dice.below(1_500));
      assertServicesRun(name);
    }
    for (const [name, times] of Object.entries(faultCounts)) {
      t.diagnostic(`${name}: ${times} times; a write was acknowledged after ${longestPauseMs[name]} ms at most`);
    }

    resizing.abort();
    cloud.fails = () => false;
    clients.stalled.clear();
    await Promise.all([clients.stopWriting(), resized]);
  });

  test("no acknowledged write is lost, and every watch is ordered and whole", async (t) => {
    await eventually(async () => assert.deepEqual(brokenPromises(await clients.history(oakum)).slice(0, 5), []));
    const acknowledged = clients.writes.filter(({ generation }) => generation).length;
    t.diagnostic(`${acknowledged} of ${clients.writes.length} writes were acknowledged`);
    assert.ok(acknowledged > FAULT_COUNT);
  });

  test("no fault is mistaken for a restore of the database", async () => {
    assert.equal((await eventually(() => oakum.api.describeInstallation({}))).status.restore, undefined);
  });

  test("every failed call has a code that says to retry", () => {
    assert.deepEqual([...new Set(clients.unexpectedErrors)], []);
  });

  test("the clusters converge, and the provider has one instance for each machine and no other", async (t) => {
    await oakum.converge(documents(...CLUSTERS.map((name) => clusterOf(name, 4))), "10m");
    await eventually(async () => {
      const machines = await oakum.list("machines");
      assert.equal(machines.length, 12);
      assert.deepEqual(
        [...cloud.instances.values()].map(({ name, reported }) => `${name} ${reported.id}`).sort(),
        machines.map(({ metadata, status }) => `${metadata.name} ${status.instanceId}`).sort(),
      );
    }, 120_000);
    for (const name of CLUSTERS) await oakum.deleteCluster(name);
    assert.equal(cloud.instances.size, 0);
    t.diagnostic(`${cloud.made} instances were started in all`);
  });
}

for (const name of process.env.OAKUM_TEST_DATABASE?.split(",") ?? Object.keys(DATABASES)) {
  const startDatabase = DATABASES[name];
  if (startDatabase === undefined) throw new Error(`${name} is not one of ${Object.keys(DATABASES).join(", ")}`);
  describe(`${FAULT_COUNT} faults under load (${name}), with the seed ${SEED}`, unless(obstacle), () =>
    defineFaultTests(startDatabase),
  );
}
