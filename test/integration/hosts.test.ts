// Tokens, labels and copies of an agent, with the real agent on simulated systems.
import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { packageFile } from "../../libs/base/package-files.js";
import { runSimulatedAgent } from "../../services/node-agent/agent/simulated.js";
import { eventually, scratch } from "../support/basics.js";
import { profile } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";

const oakum = new Oakum();
before(() => oakum.up());
after(() => oakum.server.stop());

function startAgent(t, hostname, { token, command }, stateDir = scratch()) {
  const [, address, publicAddress] = /'(\S+)' '(\S+)'$/.exec(command);
  const stopping = new AbortController();
  const errors = [];
  const log = { info() {}, warn: ({ error }) => errors.push(error) };
  const findHub = async () => ({ address, publicAddress });
  const running = runSimulatedAgent({ hostname, stateDir, log, findHub, joinToken: token }, stopping.signal);
  const stop = () => stopping.abort() ?? running;
  t.after(stop);
  return { stateDir, stop, says: (pattern) => eventually(() => assert.match(errors.join("\n"), pattern)) };
}
const token = (...args) => oakum.json(["token", "create", ...args]);
const sees = (name, pattern) =>
  eventually(async () => {
    const host = await oakum.json(["get", "host", name]);
    assert.match(`${readyOf(host).reason}: ${readyOf(host).message}`, pattern);
    return host;
  });

test("a token that is revoked or expired enrols nobody, and a bad request makes none", async (t) => {
  const revoked = await token();
  const brief = await token("--ttl", "1s");
  await oakum.ok(["token", "revoke", revoked.id]);
  await sleep(1_000);
  await startAgent(t, "a", revoked).says(/does not know the join token/);
  await startAgent(t, "a", brief).says(/has expired/);
  const revision = await oakum.revision();
  const bad = [
    ["--label", "oakum/cluster=shop"],
    ["--label", "x"],
    ["--name", "A"],
    ["--name", "a", "--uses", "2"],
    ["--ttl", "31d"],
    ["--hub", "x';id;':1"],
  ];
  for (const args of bad) assert.equal((await oakum.run(["token", "create", ...args])).code, 2, args.join(" "));
  assert.match(
    (await oakum.run(["token", "create", "--profile", "none"])).stderr,
    /there is no HostProfile named "none"/,
  );
  assert.deepEqual([await oakum.revision(), await oakum.names("hosts")], [revision, []]);
});

test("an operator's label brings the example profile, and its plan is what is then done", async (t) => {
  startAgent(t, "Lone", await token());
  await sees("lone", /^Converged/);
  assert.equal((await oakum.run(["host", "label", "lone", "oakum/cluster=shop"])).code, 2);
  assert.match((await oakum.ok(["host", "label", "lone", "site=zurich"])).stdout, /^site=zurich$/m);
  const example = readFileSync(packageFile("examples/host-profile.yaml"), "utf8");
  const planned = (await oakum.plan(example)).filter(({ kind }) => kind === "Host");
  await oakum.converge(example);
  const done = (await oakum.json(["events", "host", "lone"])).items.filter(({ reason }) => reason === "Changed");
  assert.deepEqual(
    done.map(({ message }) => message.replace(/ \(.*/, "")).sort(),
    planned.map((c) => `${c.action} ${c.area} ${c.target}`).sort(),
  );
  assert.deepEqual(await oakum.plan(example), []);
});

test("a hold gets through while profiles conflict, and one name for several hosts is a conflict", async (t) => {
  const both = await token("--uses", "2", "--label", "pair=yes");
  for (const name of ["left", "right"]) startAgent(t, name, both);
  for (const name of ["left", "right"]) await sees(name, /^Converged/);
  await oakum.ok(
    ["apply", "-f", "-"],
    profile({ selector: { matchLabels: { pair: "yes" } }, hostname: "one" }, "named"),
  );
  await sees("left", /^ProfileConflict: the profile named would give several hosts one name/);
  await oakum.ok(["host", "hold", "left", "--reason", "looking"]);
  await oakum.ok(["host", "unhold", "left"]);
  await oakum.ok(["host", "label", "right", "pair-"]);
  // The host of the test before has gone silent, and would use up the budget of a profile that it shared.
  await eventually(async () => assert.equal((await sees("left", /^Converged/)).status.facts.hostname, "one"));
});

test("a copy on like hardware is refused while the original answers", async (t) => {
  const own = await token();
  const original = startAgent(t, "original", own);
  await sees("original", /^Converged/);
  const copied = scratch();
  cpSync(original.stateDir, copied, { recursive: true });
  const copy = startAgent(t, "copy", own, copied);
  await copy.says(/this agent is a copy of the one on original/);
  const { status } = await sees("original", /^Converged/);
  assert.deepEqual([status.facts.hostname, status.warnings.length], ["original", 1]);
  await copy.stop();

  await original.stop();
  await sees("original", /^AgentSilent/);
  const { code, stderr } = await oakum.run(["host", "hold", "original", "--reason", "x"]);
  assert.deepEqual([code, /has not heard of it and goes on repairing/.test(stderr)], [3, true]);
  assert.match((await oakum.run(["logs", "original"])).stderr, /does not answer/);
});
