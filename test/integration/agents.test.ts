// Join tokens, labels and copies of an agent, with the real agent on simulated hosts.
import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { eventually } from "../support/eventually.js";
import { profile } from "../support/manifests.js";
import { Oakum, readyStateOf } from "../support/oakum.js";
import { scratch } from "../support/scratch.js";
import { startSimulatedAgent } from "../support/simulated-agent.js";

const oakum = new Oakum();
before(() => oakum.up());
after(() => oakum.server.stop());

const createToken = (...flags) => oakum.json(["token", "create", ...flags]);

function startAgent(t, hostname, token, stateDir = undefined) {
  const agent = startSimulatedAgent({ hostname, token, stateDir });
  t.after(agent.stop);
  return agent;
}

/** Waits until a host's Ready condition matches, and resolves to the host. */
function waitForHost(name, pattern) {
  return eventually(async () => {
    const host = await oakum.get("host", name);
    assert.match(readyStateOf(host), pattern);
    return host;
  });
}

test("a token that is revoked or expired enrols nobody", async (t) => {
  const revoked = await createToken();
  const shortLived = await createToken("--ttl", "1s");
  await oakum.ok(["token", "revoke", revoked.id]);
  await eventually(() => assert.ok(Date.now() > Date.parse(shortLived.expiresAt)));

  await startAgent(t, "a", revoked).waitForLoggedError(/does not know the join token/);
  await startAgent(t, "a", shortLived).waitForLoggedError(/has expired/);
  assert.deepEqual(await oakum.names("hosts"), []);
});

test("a request for a token with invalid flags stores nothing", async () => {
  const revision = await oakum.settledRevision();
  const invalidFlags = [
    ["--label", "oakum/cluster=shop"],
    ["--label", "x"],
    ["--name", "A"],
    ["--name", "a", "--uses", "2"],
    ["--ttl", "31d"],
    ["--hub", "x';id;':1"],
  ];
  for (const flags of invalidFlags) {
    assert.equal((await oakum.run(["token", "create", ...flags])).code, 2, flags.join(" "));
  }
  const { stderr } = await oakum.run(["token", "create", "--profile", "none"]);
  assert.match(stderr, /there is no HostProfile named "none"/);
  assert.equal(await oakum.revision(), revision);
});

test("an operator's label selects the example profile, and the host then does what the plan said", async (t) => {
  startAgent(t, "Lone", await createToken());
  await waitForHost("lone", /^Converged/);
  assert.equal((await oakum.run(["host", "label", "lone", "oakum/cluster=shop"])).code, 2);
  assert.match(await oakum.stdout(["host", "label", "lone", "site=zurich"]), /^site=zurich$/m);

  const example = readFileSync(packageFile("examples/host-profile.yaml"), "utf8");
  const planned = (await oakum.plan(example)).filter(({ kind }) => kind === "Host");
  await oakum.converge(example);

  const done = (await oakum.events("host", "lone")).filter(({ reason }) => reason === "Changed");
  assert.deepEqual(
    done.map(({ message }) => message.replace(/ \(.*/, "")).sort(),
    planned.map(({ action, area, target }) => `${action} ${area} ${target}`).sort(),
  );
  assert.deepEqual(await oakum.plan(example), []);
});

test("a profile that gives several hosts one name is a conflict, during which a hold still works", async (t) => {
  // The label is this test's own. A silent host of another test would use up the budget of a profile that they shared.
  const token = await createToken("--uses", "2", "--label", "pair=yes");
  for (const name of ["left", "right"]) startAgent(t, name, token);
  for (const name of ["left", "right"]) await waitForHost(name, /^Converged/);

  await oakum.applyManifest(profile({ selector: { matchLabels: { pair: "yes" } }, hostname: "one" }, "named"));
  await waitForHost("left", /^ProfileConflict: the profile named would give several hosts one name/);
  await oakum.ok(["host", "hold", "left", "--reason", "looking"]);
  await oakum.ok(["host", "unhold", "left"]);

  await oakum.ok(["host", "label", "right", "pair-"]);
  await eventually(async () => {
    const { status } = await waitForHost("left", /^Converged/);
    assert.equal(status.facts.hostname, "one");
  });
});

test("a copy of an agent on the same kind of hardware is refused while the original answers", async (t) => {
  const token = await createToken();
  const original = startAgent(t, "original", token);
  await waitForHost("original", /^Converged/);

  const copiedState = scratch();
  cpSync(original.stateDir, copiedState, { recursive: true });
  const copy = startAgent(t, "copy", token, copiedState);
  await copy.waitForLoggedError(/this agent is a copy of the one on original/);

  await eventually(async () => {
    const { status } = await waitForHost("original", /^Converged/);
    assert.equal(status.facts.hostname, "original");
    assert.equal(status.warnings.length, 1);
  });
});

test("commands that need a host's agent say so when it is silent", async (t) => {
  const agent = startAgent(t, "gone", await createToken());
  await waitForHost("gone", /^Converged/);
  await agent.stop();
  await waitForHost("gone", /^AgentSilent/);

  await oakum.fails(["host", "hold", "gone", "--reason", "x"], {
    code: 3,
    error: /has not heard of it and goes on repairing/,
  });
  assert.match((await oakum.run(["logs", "gone"])).stderr, /does not answer/);
});
