// Rollouts through the real services and agents, on simulated hosts. The tests build on each other.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before } from "node:test";
import { listAll } from "../../cli/client/resources.js";
import { kinds } from "../../libs/api/kinds.js";
import { packageFile } from "../../libs/base/package-files.js";
import { progressOf } from "../../libs/model/rollout/phases.js";
import { edited, eventually, scratch } from "../support/basics.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";

const oakum = new Oakum();
const step = sequentialTests();
before(() => oakum.up());
after(() => oakum.server.stop());

const apply = (manifest, ...args) => oakum.run(["apply", "-f", "-", ...args], manifest);
// What is only checked is read through the API, which saves starting a process.
const stored = (kind) => oakum.withApi((api) => listAll(api, kind, "default"));
const named = async (kind, name) => (await stored(kind)).find(({ metadata }) => metadata.name === name);
const specOf = async (name) => (await named(kinds.cluster, name)).spec;
const machineNames = async () => (await stored(kinds.machine)).map(({ metadata }) => metadata.name);
const eventsOf = async (name) => (await oakum.json(["events", "rollout", name])).items;

const example = readFileSync(packageFile("examples/rollout.yaml"), "utf8");
const edge = edited(example, "soak: 10s", "soak: 0s");
const edgeRollout = (name, spec) =>
  resource("Rollout", name, { selector: { matchLabels: { fleet: "edge" } }, ...spec });

step("a bad Rollout is refused with every cause", async () => {
  const bad = await apply(resource("Rollout", "r", { classRevision: "latest", width: [0, "150%"], deadline: "0s" }));
  assert.equal(bad.code, 2);
  for (const field of [
    "selector: is required",
    "class: is required",
    "classRevision: ",
    "width[0]",
    "width[1]",
    "deadline",
  ])
    assert.ok(bad.stderr.includes(`spec.${field}`), `${field}\n${bad.stderr}`);
  const early = await apply(edited(edge, "  version: 1.36.1", "  class: edge\n  classRevision: 2"));
  assert.match(early.stderr, /ClusterClass edge has no revision 2; its newest is 1/);
});

step("the example upgrades its clusters, and its file then changes nothing", async () => {
  await oakum.converge(edge);
  assert.deepEqual((await oakum.json(["status"])).summary.versions, [
    { version: "1.36.1", clusters: ["basel", "bern", "chur"], groups: [] },
  ]);
  const again = await apply(edge);
  assert.equal(again.stdout.match(/ unchanged$/gm).length, 6);
  assert.match(again.stderr, /Cluster bern keeps version 1.36.1 from Rollout autumn, as 1.35.5 is what was declared/);
  const undo = await oakum.run(["rollout", "undo", "autumn"]);
  assert.deepEqual([undo.code, /cannot go back: .*cannot be downgraded/.test(undo.stderr)], [1, true], undo.stderr);
});

step("an edit that admission refuses shows in the plan, and is a failure with its cause", async () => {
  const leap = edgeRollout("leap", { version: "1.38.0" });
  assert.match((await oakum.ok(["plan", "-f", "-"], leap)).stderr, /would stop before wave 1, .*basel.* skips a minor/);
  const { code, stderr } = await apply(leap, "--wait");
  assert.deepEqual(
    [code, /error: Rollout leap: basel stopped wave 1: .* skips a minor/.test(stderr)],
    [1, true],
    stderr,
  );
  assert.equal((await specOf("basel")).version, "1.36.1");
  await oakum.ok(["rollout", "abort", "leap"]);
});

step("a version that no machine has taken can be undone", async () => {
  await oakum.converge(
    resource("Provider", "lab", {
      type: "simulated",
      zones: ["a", "b", "c"],
      simulated: { missingVersions: ["1.36.9"] },
    }),
  );
  const { stderr } = await apply(edgeRollout("patch", { version: "1.36.9", deadline: "1s" }), "--wait");
  assert.match(stderr, /basel stopped wave 1: it was not Ready within 1s/);
  const basel = edge.split("\n---\n").find((document) => document.includes("name: basel"));
  assert.match((await apply(basel)).stderr, /Cluster basel keeps version 1.36.9 from Rollout patch, as 1.35.5/);
  await oakum.ok(["apply", "-f", "-"], edgeRollout("patch", { version: "1.36.9" }));
  assert.match((await oakum.ok(["rollout", "undo", "patch", "--wait"])).stdout, /Undone: 1 cluster put back/);
  assert.equal((await specOf("basel")).version, "1.36.1");
});

const NAMES = Array.from({ length: 40 }, (_, at) => `c${at + 10}`);
const WAVES = [NAMES.slice(0, 2), NAMES.slice(2, 10), NAMES.slice(10)];
const PLANTED = "c15";
const provider = (maxCores) => resource("Provider", "small", { type: "simulated", simulated: { maxCores } });
const tiny = (group = {}, more = {}) =>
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
const flawed = tiny(
  { metadata: { labels: { round: "two" } } },
  {
    patches: [
      withCores("big", 'builtin.cluster.name < "c20"', 2),
      withCores("huge", `builtin.cluster.name == "${PLANTED}"`, 64),
    ],
  },
);
const change = documents(
  flawed,
  resource("Rollout", "big", { selector: {}, class: "tiny", classRevision: 2, width: [2, "20%", "100%"] }),
);
const ofThirdWave = async () => [
  (await stored(kinds.cluster))
    .filter(({ metadata }) => WAVES[2].includes(metadata.name))
    .map(({ metadata, spec }) => [metadata.generation, spec]),
  (await stored(kinds.machine))
    .filter(({ metadata }) => WAVES[2].includes(metadata.name.slice(0, 3)))
    .map(({ metadata }) => metadata.labels),
];
let planned;

step("plan shows 40 clusters by wave, down to their machines", async () => {
  await oakum.converge(documents(provider(4), tiny(), ...NAMES.map((name) => cluster(name))));
  const { stdout, stderr } = await oakum.ok(["plan", "-f", "-"], change);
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
  planned = stdout.match(/(?<=create +Machine )\S+/g);
});

step("it stops at a failure in the second wave, and a restart leaves the third untouched", async () => {
  const untouched = await ofThirdWave();
  const { code, stderr } = await apply(change, "--wait");
  assert.deepEqual(
    [code, /error: Rollout big: c15 stopped wave 2: its machine c15-\S+ cannot start/.test(stderr)],
    [1, true],
    stderr,
  );
  await oakum.server.stop("SIGKILL");
  await oakum.up();
  // Once the rest of the wave is Ready, only the failure can be what holds the third back.
  await eventually(
    async () => assert.equal(progressOf((await named(kinds.rollout, "big")).status).arrived, 9),
    120_000,
  );
  assert.match((await oakum.ok(["get", "rollouts"])).stdout, /big +tiny revision 2 +2\/3 +9\/40 .* Failed/);
  assert.deepEqual(await ofThirdWave(), untouched);
  const why = (await oakum.ok(["why", "rollout", "big"])).stdout;
  assert.match(why, /^Rollout big: Failed .*\n +to release it: .*oakum rollout resume big.*\n└─ .*c15/);
  assert.match(why, /oakum machine retry c15-/);
});

step("a viewer sees the fleet's state, and cannot steer", async () => {
  const dir = join(scratch(), "vera");
  await oakum.ok(["identity", "create", "vera", "--role", "viewer", "--ttl", "2d", "--dir", dir]);
  const vera = new Oakum(dir);
  const { stdout } = await vera.ok(["status"]);
  assert.match(stdout, /^Behind +class tiny, revision 1 of 2: c20, .* and 25 more$/m);
  assert.match(stdout, /^Rollouts +big to tiny revision 2: Failed: c15 .*\nExpiring +the identity vera ends at/m);
  assert.match((await vera.run(["rollout", "resume", "big"])).stderr, /needs the role operator/);
});

step("it finishes once it is resumed, with the machines that the plan named", async () => {
  await oakum.converge(provider(64));
  await eventually(async () =>
    assert.ok((await stored(kinds.machine)).every(({ status }) => !status.failure?.terminal)),
  );
  await oakum.ok(["rollout", "resume", "big", "--wait"]);
  assert.equal(readyOf(await named(kinds.rollout, "big")).message, "40 clusters moved");
  assert.equal((await stored(kinds.machine)).filter(({ metadata }) => metadata.labels.round === "two").length, 40);
  assert.deepEqual(
    (await machineNames()).filter((name) => /^c1/.test(name)),
    planned,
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
  await oakum.ok(["apply", "-f", "-"], cluster("c12", 1));
  assert.deepEqual([(await specOf("c10")).classRevision, (await specOf("c12")).classRevision], ["2", "1"]);
});
