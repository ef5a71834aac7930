import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { unpackDebianPostgres } from "../../cli/server/postgres/programs.js";
import { findProgram, run } from "../../libs/base/programs.js";
import { Keyring } from "../../libs/secrets/keyring.js";
import { edited, eventually, scratch, simulatedExample, unless } from "../support/basics.js";
import { Oakum } from "../support/oakum.js";

const postgresPid = (oakum) =>
  Number.parseInt(readFileSync(join(oakum.dataDir, "postgres/data/postmaster.pid"), "utf8"), 10);
const instances = (oakum) =>
  readdirSync(join(oakum.dataDir, "simulated"), { recursive: true }).filter((path) => path.endsWith("instance.json"));

async function started(t, dataDir) {
  const oakum = await new Oakum(dataDir).up();
  t.after(() => oakum.server.stop());
  return oakum;
}

test("a second up on one folder is refused, and the first goes on", async (t) => {
  const oakum = await started(t, join(scratch(), "a folder, with 'odd' characters", "deep".repeat(30)));
  const second = await oakum.run(["up", "--data-dir", oakum.dataDir, "--listen", "127.0.0.1:0"]);
  assert.deepEqual([second.code, /another oakum is already running/.test(second.stderr)], [1, true]);
  const samePort = await oakum.run(["up", "--data-dir", scratch(), "--listen", oakum.server.address]);
  assert.deepEqual([samePort.code, /the port is in use/.test(samePort.stderr)], [1, true]);
  await oakum.converge(simulatedExample);
});

test("kill -9 between an instance's start and its record doubles and leaks nothing", async (t) => {
  const oakum = await started(t);
  const slow = edited(simulatedExample, "type: simulated", "type: simulated\n  simulated: {startDelay: 10m}");
  await oakum.ok(["apply", "-f", "-"], slow);
  await eventually(() => assert.equal(instances(oakum).length, 3));
  const made = instances(oakum);
  for (const alsoPostgres of [false, true, false]) {
    if (alsoPostgres) process.kill(postgresPid(oakum), "SIGKILL");
    await oakum.server.stop("SIGKILL");
    await oakum.up();
  }
  assert.deepEqual(
    (await oakum.list("machines")).map(({ status }) => status.instanceId),
    ["", "", ""],
  );

  await oakum.ok(["apply", "-f", "-"], edited(simulatedExample, "replicas: 3", "replicas: 2"));
  await oakum.server.stop("SIGKILL");
  await oakum.up();
  await oakum.converge(edited(simulatedExample, "replicas: 3", "replicas: 2"));
  assert.equal(instances(oakum).length, 2);
  assert.ok(instances(oakum).every((path) => made.includes(path)));
});

test("a restart of a settled installation writes nothing", async (t) => {
  const oakum = await started(t);
  await oakum.converge(simulatedExample);
  const revision = await oakum.revision();
  await oakum.server.stop("SIGKILL");
  await oakum.up();
  // Only a connected agent can name the steps on its host.
  const edit = edited(simulatedExample, "telnet: {state: absent}", "telnet: {}");
  await eventually(async () =>
    assert.equal((await oakum.plan(edit)).filter(({ action }) => action === "install").length, 3),
  );
  assert.equal(await oakum.revision(), revision);
});

test("the embedded Postgres is started again if it dies, and stops with oakum", async (t) => {
  const oakum = await started(t);
  await oakum.converge(simulatedExample);
  process.kill(postgresPid(oakum), "SIGKILL");
  await eventually(() => oakum.converge(edited(simulatedExample, "replicas: 3", "replicas: 4")), 60_000);
  assert.equal(await oakum.zones(), "aabc");
  assert.equal(await oakum.server.stop(), 0);
  assert.equal(existsSync(join(oakum.dataDir, "postgres/data/postmaster.pid")), false);
  const { code, stderr } = await oakum.run(["status"]);
  assert.deepEqual([code, /^error: cannot reach oakum at 127.0.0.1:\d+/.test(stderr)], [1, true], stderr);
});

test("a missing or wrong master key is refused, and never replaced", async () => {
  const oakum = new Oakum();
  const init = () => oakum.run(["init", "--data-dir", oakum.dataDir]);
  const key = join(oakum.dataDir, "master.key");
  const first = await init();
  renameSync(key, `${key}.kept`);
  assert.match((await init()).stderr, /there is no master key/);
  writeFileSync(key, Keyring.generate());
  assert.match((await init()).stderr, /sealed under another master key/);
  renameSync(`${key}.kept`, key);
  assert.deepEqual(await init(), { ...first, stderr: "", code: 0 });
});

test(
  "Debian's Postgres can be unpacked without installing it",
  unless(findProgram("apt-get") ? undefined : "there is no apt"),
  async () => {
    const [{ binDir, env }] = await unpackDebianPostgres(join(scratch(), "postgres"), undefined);
    assert.match(await run([join(binDir, "postgres"), "--version"], { env }), /^postgres \(PostgreSQL\) \d+/);
  },
);
