// OAKUM_TEST_FAULTS sets how many faults are made with each database, and OAKUM_TEST_SEED which.
// OAKUM_TEST_DATABASE names one of those in test/faults/databases.ts.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { run } from "../../libs/base/programs.js";
import { sleep, stopper } from "../../libs/base/waiting.js";
import { Clients } from "../faults/clients.js";
import { DATABASES } from "../faults/databases.js";
import { FAULTS } from "../faults/faults.js";
import { brokenPromises } from "../faults/history.js";
import { eventually, scratch, unless } from "../support/basics.js";
import { Cloud, clusterOf } from "../support/cloud.js";
import { Dice } from "../support/dice.js";
import { documents } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { SERVICES, ThreeServices } from "../support/three-services.js";

const COUNT = Number(process.env.OAKUM_TEST_FAULTS ?? 60);
const SEED = Number(process.env.OAKUM_TEST_SEED ?? 1);
const CLUSTERS = ["one", "two", "three"];

const obstacle = process.getuid?.() === 0 ? undefined : "only root can mount the small disk that is filled";

function faultRun(startDatabase) {
  const test = sequentialTests();
  const disk = scratch();
  const cloud = new Cloud();
  const clients = new Clients();
  const resizing = stopper();
  const oakum = new ThreeServices();
  let database;
  let resized;

  async function keepResizing(dice) {
    for (; !resizing.signal.aborted; await sleep(1_500, resizing.signal))
      await oakum.apply(clusterOf(dice.pick(CLUSTERS), 2 + dice.below(8))).catch(() => {});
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

  test("the services get through them", async (t) => {
    const apis = SERVICES.map((service) => oakum.connect(service));
    const { resumeToken } = await oakum.api.listProjects({
      project: "",
      labelSelector: "",
      pageSize: 0,
      pageToken: "",
    });
    clients.addWatcher("steady", apis, resumeToken);
    clients.addWatcher("restless", apis, resumeToken, 700);
    clients.addWatcher("stalling", [oakum.connect("provisioner")], resumeToken);
    for (const [at, api] of apis.entries()) {
      clients.addWriter(`own${at}`, api, [`own${at}-a`, `own${at}-b`]);
      clients.addWriter(`rival${at}`, api, ["shared-a", "shared-b"]);
    }
    const dice = new Dice(SEED);
    const cloudDice = new Dice(SEED + 1);
    const made = {};
    cloud.fails = () => cloudDice.oneIn(20);
    resized = keepResizing(new Dice(SEED + 2));

    const faults = { ...FAULTS, ...database.faults };
    const longestPauseMs = {};
    for (let count = 0; count < COUNT; count++) {
      // The database's own come first, so that even a short run has each of them.
      const name = Object.keys(database.faults)[count] ?? dice.pick(Object.keys(faults));
      await faults[name]({ oakum, database, cloud, clients, dice, disk });
      const endedAtMs = performance.now();
      made[name] = (made[name] ?? 0) + 1;
      const from = clients.writes.length;
      await eventually(
        () =>
          assert.ok(
            clients.writes.slice(from).some(({ generation }) => generation),
            name,
          ),
        60_000,
      );
      longestPauseMs[name] = Math.max(longestPauseMs[name] ?? 0, Math.round(performance.now() - endedAtMs));
      await sleep(dice.below(1_500));
      for (const [service, { isRunning, output }] of Object.entries(oakum.servers))
        assert.ok(isRunning(), `${service} has ended by itself after ${name}:\n${output.slice(-3_000)}`);
    }
    for (const [name, times] of Object.entries(made))
      t.diagnostic(`${name}: ${times} times; a write was acknowledged after ${longestPauseMs[name]} ms at most`);
    resizing.abort();
    cloud.fails = () => false;
    clients.stalled.clear();
    await Promise.all([clients.stopWriting(), resized]);
  });

  test("no acknowledged write is lost, and every watch is ordered and whole", async (t) => {
    await eventually(async () => assert.deepEqual(brokenPromises(await clients.history(oakum)).slice(0, 5), []));
    const acknowledged = clients.writes.filter(({ generation }) => generation).length;
    t.diagnostic(`${acknowledged} of ${clients.writes.length} writes were acknowledged`);
    assert.ok(acknowledged > COUNT);
  });

  test("none of them is taken for a database that went back in time", async () => {
    assert.equal((await eventually(() => oakum.api.describeInstallation({}))).status.restore, undefined);
  });

  test("every failed call said to try again", () => {
    assert.deepEqual([...new Set(clients.surprises)], []);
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
  describe(`${COUNT} faults under load (${name}), with the seed ${SEED}`, unless(obstacle), () =>
    faultRun(startDatabase),
  );
}
