// The command line and a real server agree on what is past a limit, and a plan is whole or refused.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { profile } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import {
  ANY_OBJECT,
  fleetOf,
  nested,
  SENDABLE_OVERSIZED_MANIFESTS,
  unchecked,
  withVariable,
} from "../support/oversized-manifests.js";

const oakum = new Oakum();
before(() => oakum.up());
after(() => oakum.server.stop());

test("the server itself refuses each oversized manifest, with its cause", async () => {
  for (const [name, { manifest, refusal }] of SENDABLE_OVERSIZED_MANIFESTS) {
    await assert.rejects(
      oakum.withApi((api) => api.apply({ resources: unchecked(manifest()), matchGenerations: false })),
      refusal,
      name,
    );
  }
  assert.deepEqual(await oakum.names("clusters"), []);
});

test("validate and plan refuse too many machines alike, at their place in the file", async () => {
  for (const command of [["validate"], ["validate", "--partial"], ["plan"]]) {
    const { code, stderr } = await oakum.run([...command, "-f", "-"], fleetOf(1, 1_001));
    assert.equal(code, 2);
    assert.match(stderr, /<stdin>:5:\d+: spec.workers: one cluster is limited to 1,000 machines/);
  }
});

test("a plan of too many machines fails, and prints no part of itself", async () => {
  const { code, stdout, stderr } = await oakum.run(["plan", "-f", "-"], fleetOf(6, 1_000));
  assert.notEqual(code, 0);
  assert.equal(stdout, "");
  assert.match(stderr, /one plan is limited to 5,000 machines, and the clusters that this would change have 6,000/);
});

test("the deepest variable that validates can be planned, applied and read back", async () => {
  const ofDepth = (levels) => withVariable(ANY_OBJECT, nested(levels));
  for (const command of ["validate", "plan"]) {
    const { code, stderr } = await oakum.run([command, "-f", "-"], ofDepth(29));
    assert.equal(code, 2);
    assert.match(stderr, /spec.variables.v: is nested too deeply/);
  }
  for (const command of ["validate", "plan"]) await oakum.ok([command, "-f", "-"], ofDepth(28));
  await oakum.converge(ofDepth(28));
  assert.deepEqual((await oakum.list("clusters"))[0].spec.variables.v, nested(28));
});

test("content that is only blanks survives -o yaml and a second apply", async () => {
  const files = { "/etc/a": { content: " \n" }, "/etc/b": { content: "\n\t\n " }, "/etc/c": { content: " " } };
  await oakum.applyManifest(profile({ files }));
  const { stdout } = await oakum.ok(["get", "hostprofile", "web", "-o", "yaml"]);
  assert.match((await oakum.applyManifest(stdout)).stdout, /unchanged/);
});
