// `oakum up` and its embedded Postgres are killed and started again.
import assert from "node:assert/strict";
import { existsSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Keyring } from "../../libs/secrets/keyring.js";
import { postgresPidOf, simulatedInstancesOf } from "../support/data-folder.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { simulatedExample } from "../support/example-manifest.js";
import { Oakum } from "../support/oakum.js";
import { scratch } from "../support/scratch.js";

async function startOakum(t) {
  const oakum = await new Oakum().up();
  t.after(() => oakum.server.stop());
  return oakum;
}

test("a second up on the same folder or port is refused, and the first goes on", async (t) => {
  const oakum = new Oakum(join(scratch(), "a folder, with 'odd' characters", "deep".repeat(30)));
  await oakum.upUnprepared();
  t.after(() => oakum.server.stop());

  await oakum.fails(["up", "--data-dir", oakum.dataDir, "--listen", "127.0.0.1:0"], {
    error: /another oakum is already running/,
  });
  await oakum.fails(["up", "--data-dir", scratch(), "--listen", oakum.server.address], { error: /the port is in use/ });
  await oakum.converge(simulatedExample);
});

test("kill -9 between an instance's start and its record doubles and leaks nothing", async (t) => {
  const oakum = await startOakum(t);
  const slow = edited(simulatedExample, "type: simulated", "type: simulated\n  simulated: {startDelay: 10m}");
  await oakum.applyManifest(slow);
  await eventually(() => assert.equal(simulatedInstancesOf(oakum).length, 3));
  const made = simulatedInstancesOf(oakum);
  for (const alsoPostgres of [false, true, false]) {
    if (alsoPostgres) process.kill(postgresPidOf(oakum), "SIGKILL");
    await oakum.server.stop("SIGKILL");
    await oakum.up();
  }
  assert.deepEqual(
    (await oakum.list("machines")).map(({ status }) => status.instanceId),
    ["", "", ""],
  );

  await oakum.applyManifest(edited(simulatedExample, "replicas: 3", "replicas: 2"));
  await oakum.server.stop("SIGKILL");
  await oakum.up();
  await oakum.converge(edited(simulatedExample, "replicas: 3", "replicas: 2"));
  assert.equal(simulatedInstancesOf(oakum).length, 2);
  assert.ok(simulatedInstancesOf(oakum).every((path) => made.includes(path)));
});

test("a restart of a settled installation writes nothing", async (t) => {
  const oakum = await startOakum(t);
  await oakum.converge(simulatedExample);
  const revision = await oakum.settledRevision();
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
  const oakum = await startOakum(t);
  await oakum.converge(simulatedExample);
  process.kill(postgresPidOf(oakum), "SIGKILL");
  await eventually(() => oakum.converge(edited(simulatedExample, "replicas: 3", "replicas: 4")), 60_000);
  assert.equal(await oakum.zones(), "aabc");
  assert.equal(await oakum.server.stop(), 0);
  assert.equal(existsSync(join(oakum.dataDir, "postgres/data/postmaster.pid")), false);
  await oakum.fails(["status"], { error: /^error: cannot reach oakum at 127.0.0.1:\d+/ });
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
