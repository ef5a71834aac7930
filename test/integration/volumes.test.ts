// Volumes outlive their machines. The hosts are simulated, and each disk is a file of the simulated provider's.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { after, before } from "node:test";
import { simulatedFilesOf } from "../support/data-folder.js";
import { eventually } from "../support/eventually.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";

const test = sequentialTests();
const oakum = new Oakum();
before(() => oakum.up());
after(() => oakum.server.stop());

const VOLUMES = { data: { size: "10GiB" }, wal: { size: "1GiB" } };
const CHECK = { unhealthyConditions: [{ type: "Connected", status: "False", timeout: "1s" }] };
const provider = (simulated = {}) =>
  resource("Provider", "sim", { type: "simulated", zones: ["a", "b", "c"], simulated });
function fleet({ replicas = 3, machine = {}, group = {} } = {}) {
  const db = { name: "db", machine: { provider: "sim", volumes: VOLUMES, ...machine }, healthCheck: CHECK, ...group };
  return documents(
    provider(),
    resource("ClusterClass", "data", { provisioner: "plain", workers: { deployments: [db] } }),
    resource("Cluster", "data", {
      class: "data",
      classRevision: "latest",
      workers: { deployments: [{ name: "db", class: "db", replicas }] },
    }),
  );
}
const LARGER = { machine: { constraints: { cores: 4 } } };
const convergeDestructively = (manifest) =>
  oakum.ok(["apply", "-f", "-", "--allow-destroy", "--wait", "--timeout", "2m"], manifest);

const diskPaths = () => simulatedFilesOf(oakum, /resources-\w+.volume.oakum-volume-/);
const disks = () =>
  diskPaths()
    .map((path) => basename(path))
    .sort();
const pathOf = (id) => diskPaths().find((path) => basename(path) === id);
/** Resolves to each machine's zone and disks, but not its name, so that a successor compares as equal. */
const zonesAndDisks = async () =>
  (await oakum.list("machines"))
    .map(({ status }) => `${status.zone} ${status.volumes.data.id} ${status.volumes.wal.id}`)
    .sort();
const unattachedVolumes = async () => (await oakum.list("volumes")).filter(({ status }) => !status.machine);
const volumeActions = (changes) => changes.filter(({ area }) => area === "volume").map(({ action }) => action);
let original;

test("a replacement passes each machine's volumes to its successor, in their zone, and never has two machines on one volume", async () => {
  await oakum.converge(fleet());
  original = await zonesAndDisks();
  const machines = await oakum.names("machines");
  const made = disks();
  for (const path of diskPaths()) writeFileSync(path, "rows");
  const plan = await oakum.plan(fleet(LARGER));
  assert.deepEqual(volumeActions(plan), Array(6).fill("attach"));
  const steps = plan.filter(({ kind }) => kind === "Machine");
  assert.deepEqual(
    steps.map(({ action }) => action),
    ["delete", "create", "delete", "create", "delete", "create"],
  );

  const { stdout } = await convergeDestructively(fleet(LARGER));
  assert.match(stdout, new RegExp(`replaces ${machines.join(", ")}; each successor takes over the volumes data, wal`));
  assert.deepEqual([await zonesAndDisks(), disks(), await unattachedVolumes()], [original, made, []]);
  assert.deepEqual(
    diskPaths().map((path) => readFileSync(path, "utf8")),
    Array(6).fill("rows"),
  );
  const planned = steps.filter(({ action }) => action === "create").map(({ name, detail }) => `${name} ${detail}`);
  const actual = (await oakum.list("machines")).map(
    ({ metadata, status }) => `${metadata.name} provider sim, zone ${status.zone}`,
  );
  assert.deepEqual(actual, planned.sort());
});

test("a scale-down keeps volumes and shows them, a repair takes its predecessor's, and a scale-up takes the rest", async () => {
  assert.deepEqual(volumeActions(await oakum.plan(fleet({ ...LARGER, replicas: 2 }))), ["keep", "keep"]);
  await oakum.ok(["scale", "data", "db", "2", "--wait"]);
  assert.match(
    await oakum.stdout(["get", "volumes"]),
    /data-db-data-\w+ +sim +[abc] +10GiB +- +Kept for \w+, from data-db-/,
  );
  const afterScaleDown = await zonesAndDisks();

  const [victim] = await oakum.names("machines");
  await oakum.applyManifest(provider({ deadMachines: [victim] }));
  await eventually(async () => {
    assert.ok(!(await oakum.names("machines")).includes(victim));
    assert.deepEqual(await zonesAndDisks(), afterScaleDown);
  }, 90_000);

  await oakum.ok(["scale", "data", "db", "3", "--wait"]);
  assert.deepEqual([await zonesAndDisks(), disks().length], [original, 6]);
});

test("a new size replaces nothing, and says that it is for new volumes", async () => {
  const machines = await oakum.names("machines");
  const volumes = { ...VOLUMES, data: { size: "20GiB" } };
  const { stderr } = await oakum.converge(fleet({ machine: { ...LARGER.machine, volumes } }));
  assert.match(stderr, /only new volumes get the new size of data/);
  assert.deepEqual(await oakum.names("machines"), machines);
  await oakum.converge(fleet(LARGER));
});

test("volumes that cannot follow their group out of a zone are kept, and go only when they are deleted", async () => {
  const { stdout } = await convergeDestructively(fleet({ ...LARGER, group: { zones: ["a", "b"] } }));
  assert.match(
    stdout,
    /changing zones of the group db replaces data-db-\w+; oakum keeps the volumes data, wal, which cannot pass/,
  );
  const left = await unattachedVolumes();
  assert.deepEqual([left.map(({ spec }) => spec.zone), disks().length], [["c", "c"], 8]);

  const inUse = (await oakum.list("volumes")).find(({ status }) => status.machine);
  assert.match(
    (await oakum.run(["delete", "volume", inUse.metadata.name, "--yes"])).stderr,
    /Machine data-db-\w+ has it/,
  );
  for (const { metadata } of left) await oakum.ok(["delete", "volume", metadata.name, "--yes", "--wait"]);
  assert.deepEqual(disks(), (await oakum.list("volumes")).map(({ spec }) => spec.id).sort());
  assert.equal(disks().length, 6);
});

test("volumes outlive their cluster, keep their Provider, and return to a cluster of that name", async () => {
  const earlier = await zonesAndDisks();
  await oakum.deleteCluster("data");
  await oakum.ok(["delete", "clusterclass", "data", "--yes"]);
  assert.match((await oakum.run(["delete", "provider", "sim", "--yes"])).stderr, /used by Volume data-db-/);
  assert.equal((await unattachedVolumes()).length, 6);
  await oakum.converge(fleet());
  assert.deepEqual(await zonesAndDisks(), earlier);
});

test("a lost volume is not made again empty, until its successor is removed with its volumes", async () => {
  const [{ metadata, status }] = await oakum.list("machines");
  const lost = pathOf(status.volumes.data.id);
  renameSync(lost, join(dirname(lost), ".lost"));
  // With a health check, the failed successor would be replaced while it is being looked at.
  const unchecked = fleet({ group: { healthCheck: undefined } });
  await oakum.converge(unchecked);
  await oakum.ok(["machine", "remove", metadata.name, "--yes", "--wait"]);
  const successor = await eventually(async () => {
    const failed = (await oakum.list("machines")).find((machine) => machine.status.failure);
    assert.match(failed.status.failure.message, /no longer has Volume data-db-data-.*--delete-volumes/);
    return failed.metadata.name;
  });
  assert.equal(disks().length, 5);
  await oakum.ok(["machine", "remove", successor, "--delete-volumes", "--yes", "--wait"]);
  await oakum.converge(unchecked);
  await eventually(async () => assert.deepEqual([disks().length, await unattachedVolumes()], [6, []]));
  assert.ok(!disks().includes(status.volumes.wal.id));
});

test("a disk that the store does not know is listed and kept, and destroy deletes volumes only if told to", async () => {
  const [known] = diskPaths();
  copyFileSync(known, join(dirname(known), "oakum-volume-unknown"));
  const { stderr } = await oakum.ok(["destroy", "-f", "-", "--yes"], fleet());
  assert.match(stderr, /volumes are kept, unless you pass --delete-volumes: .*\nWith them stay: Provider sim/);
  await eventually(async () => assert.equal((await unattachedVolumes()).length, 7));
  assert.deepEqual([await oakum.names("clusters"), disks().length], [[], 7]);
  await oakum.ok(["destroy", "-f", "-", "--yes", "--delete-volumes"], fleet());
  assert.deepEqual([await oakum.names("providers"), await oakum.names("volumes"), disks()], [[], [], []]);
});
