// A Rollout moves 40 clusters in waves, through a failure and a restart of the server. The hosts are simulated.
import assert from "node:assert/strict";
import { after, before } from "node:test";
import { kinds } from "../../libs/api/kinds.js";
import { progressOf } from "../../libs/model/rollout/phases.js";
import { eventually } from "../support/eventually.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";

const oakum = new Oakum();
const step = sequentialTests();
before(() => oakum.up());
after(() => oakum.server.stop());

const apply = (manifest, ...args) => oakum.run(["apply", "-f", "-", ...args], manifest);
const specOf = async (name) => (await oakum.getStored(kinds.cluster, name)).spec;
const machineNames = async () => (await oakum.listStored(kinds.machine)).map(({ metadata }) => metadata.name);
const eventsOf = async (name) => await oakum.events("rollout", name);

const NAMES = Array.from({ length: 40 }, (_, index) => `c${index + 10}`);
const WAVES = [NAMES.slice(0, 2), NAMES.slice(2, 10), NAMES.slice(10)];
const UNBUILDABLE_CLUSTER = "c15";
const provider = (maxCores) => resource("Provider", "small", { type: "simulated", simulated: { maxCores } });
const tinyClass = (group = {}, more = {}) =>
  resource("ClusterClass", "tiny", {
    provisioner: "plain",
    workers: {
      deployments: [
        { name: "one", drainTimeout: "0s", machine: { provider: "small", constraints: { cores: 1 } }, ...group },
      ],
    },
    ...more,
  });
const cluster = (name, classRevision = 1) =>
  resource("Cluster", name, { class: "tiny", classRevision, workers: { deployments: [{ name: "w", class: "one" }] } });
const withCores = (name, enabledIf, value) => ({
  name,
  enabledIf,
  target: { deployments: ["one"] },
  operations: [{ op: "replace", path: "/machine/constraints/cores", value }],
});
// Revision 2 labels every machine and replaces those of two waves. The provider cannot make one of them.
const flawedClass = tinyClass(
  { metadata: { labels: { round: "two" } } },
  {
    patches: [
      withCores("big", 'builtin.cluster.name < "c20"', 2),
      withCores("huge", `builtin.cluster.name == "${UNBUILDABLE_CLUSTER}"`, 64),
    ],
  },
);
const classRollout = documents(
  flawedClass,
  resource("Rollout", "big", { selector: {}, class: "tiny", classRevision: 2, width: [2, "20%", "100%"] }),
);
const snapshotOfThirdWave = async () => [
  (await oakum.listStored(kinds.cluster))
    .filter(({ metadata }) => WAVES[2].includes(metadata.name))
    .map(({ metadata, spec }) => [metadata.generation, spec]),
  (await oakum.listStored(kinds.machine))
    .filter(({ metadata }) => WAVES[2].includes(metadata.name.slice(0, 3)))
    .map(({ metadata }) => metadata.labels),
];
let plannedMachines;

step("plan shows 40 clusters by wave, down to their machines", async () => {
  await oakum.converge(documents(provider(4), tinyClass(), ...NAMES.map((name) => cluster(name))));
  const { stdout, stderr } = await oakum.ok(["plan", "-f", "-"], classRollout);
  const waves = stdout.split(/^Wave \d:$/m).slice(1);
  assert.deepEqual(
    waves.map((text) => text.match(/(?<=update +Cluster )\S+(?= +classRevision 1 → 2)/g)),
    WAVES,
  );
  assert.deepEqual(
    waves.map((text) => text.match(/- delete +Machine/g)?.length ?? 0),
    [2, 8, 0],
  );
  assert.equal(stderr, "");
  plannedMachines = stdout.match(/(?<=create +Machine )\S+/g);
});

step("the Rollout stops at a failure in the second wave, and a restart leaves the third untouched", async () => {
  const untouched = await snapshotOfThirdWave();
  const { code, stderr } = await apply(classRollout, "--wait");
  assert.equal(code, 1, stderr);
  assert.match(stderr, /error: Rollout big: c15 stopped wave 2: its machine c15-\S+ cannot start/);
  await oakum.server.stop("SIGKILL");
  await oakum.up();
  // Once the rest of the wave is Ready, only the failure can be what holds the third back.
  await eventually(
    async () => assert.equal(progressOf((await oakum.getStored(kinds.rollout, "big")).status).arrived, 9),
    120_000,
  );
  assert.match(await oakum.stdout(["get", "rollouts"]), /big +tiny revision 2 +2\/3 +9\/40 .* Failed/);
  assert.deepEqual(await snapshotOfThirdWave(), untouched);
  const why = await oakum.stdout(["why", "rollout", "big"]);
  assert.match(why, /^Rollout big: Failed .*\n +to release it: .*oakum rollout resume big.*\n└─ .*c15/);
  assert.match(why, /oakum machine retry c15-/);
});

step("a viewer sees the fleet's state, and cannot steer", async () => {
  const vera = await oakum.createUser("vera", "--role", "viewer", "--ttl", "2d");
  const { stdout } = await vera.ok(["status"]);
  assert.match(stdout, /^Behind +class tiny, revision 1 of 2: c20, .* and 25 more$/m);
  assert.match(stdout, /^Rollouts +big to tiny revision 2: Failed: c15 .*\nExpiring +the identity vera ends at/m);
  assert.match((await vera.run(["rollout", "resume", "big"])).stderr, /needs the role operator/);
});

step("the Rollout finishes once it is resumed, with the machines that the plan named", async () => {
  await oakum.converge(provider(64));
  await eventually(async () =>
    assert.ok((await oakum.listStored(kinds.machine)).every(({ status }) => !status.failure?.terminal)),
  );
  await oakum.ok(["rollout", "resume", "big", "--wait"]);
  assert.equal(readyOf(await oakum.getStored(kinds.rollout, "big")).message, "40 clusters moved");
  assert.equal(
    (await oakum.listStored(kinds.machine)).filter(({ metadata }) => metadata.labels.round === "two").length,
    40,
  );
  assert.deepEqual(
    (await machineNames()).filter((name) => /^c1/.test(name)),
    plannedMachines,
  );
  assert.deepEqual(
    (await eventsOf("big")).map(({ reason, actor }) => (actor === "admin" ? `admin:${reason}` : reason)).join(" "),
    "admin:Created WaveStarted WaveDone WaveStarted Failed admin:Resumed WaveDone WaveStarted WaveDone Done",
  );
});

step("commands that edit a cluster leave the rollout's value with it, and a file takes it back", async () => {
  await oakum.ok(["pause", "c10"]);
  await oakum.ok(["resume", "c10"]);
  const stale = await apply(documents(cluster("c10", 1), cluster("c11", ""), cluster("c12", 2)));
  assert.equal(stale.stdout, "Cluster c10 unchanged\nCluster c11 unchanged\nCluster c12 updated\n");
  assert.deepEqual(stale.stderr.match(/\S+ keeps/g), ["c10 keeps"]);
  await oakum.applyManifest(cluster("c12", 1));
  assert.deepEqual([(await specOf("c10")).classRevision, (await specOf("c12")).classRevision], ["2", "1"]);
});
