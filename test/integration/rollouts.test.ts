// Rollouts through the real services and agents, on simulated hosts. The tests build on each other.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before } from "node:test";
import { kinds } from "../../libs/api/kinds.js";
import { packageFile } from "../../libs/base/package-files.js";
import { edited } from "../support/edit-text.js";
import { resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";

const oakum = new Oakum();
const step = sequentialTests();
before(() => oakum.up());
after(() => oakum.server.stop());

const apply = (manifest, ...args) => oakum.run(["apply", "-f", "-", ...args], manifest);
const specOf = async (name) => (await oakum.getStored(kinds.cluster, name)).spec;

const example = readFileSync(packageFile("examples/rollout.yaml"), "utf8");
const edge = edited(example, "soak: 10s", "soak: 0s");
const edgeRollout = (name, spec) =>
  resource("Rollout", name, { selector: { matchLabels: { fleet: "edge" } }, ...spec });

step("a bad Rollout is refused with every cause", async () => {
  const bad = await apply(resource("Rollout", "r", { classRevision: "latest", width: [0, "150%"], deadline: "0s" }));
  assert.equal(bad.code, 2);
  const causes = ["selector: is required", "class: is required", "classRevision: ", "width[0]", "width[1]", "deadline"];
  for (const field of causes) assert.ok(bad.stderr.includes(`spec.${field}`), `${field}\n${bad.stderr}`);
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
  await oakum.fails(["rollout", "undo", "autumn"], { error: /cannot go back: .*cannot be downgraded/ });
});

step("an edit that admission refuses shows in the plan, and is a failure with its cause", async () => {
  const leap = edgeRollout("leap", { version: "1.38.0" });
  assert.match((await oakum.ok(["plan", "-f", "-"], leap)).stderr, /would stop before wave 1, .*basel.* skips a minor/);
  const { code, stderr } = await apply(leap, "--wait");
  assert.equal(code, 1, stderr);
  assert.match(stderr, /error: Rollout leap: basel stopped wave 1: .* skips a minor/);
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
  await oakum.applyManifest(edgeRollout("patch", { version: "1.36.9" }));
  assert.match(await oakum.stdout(["rollout", "undo", "patch", "--wait"]), /Undone: 1 cluster put back/);
  assert.equal((await specOf("basel")).version, "1.36.1");
});
