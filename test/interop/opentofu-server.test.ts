// The opentofu provider in a real server, with the real tofu and a module of built-in resources.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { eventually } from "../support/eventually.js";
import { newRepository } from "../support/git.js";
import { resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { FolderCloud, tofuProgram, waitForReadiness } from "../support/opentofu.js";
import { seedDataFolder } from "../support/postgres-template.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { unless } from "../support/skip.js";
import { ThreeServices } from "../support/three-services.js";

const tofu = await tofuProgram();

describe("an opentofu Provider", unless(tofu.obstacle), () => {
  const test = sequentialTests();
  const oakum = new ThreeServices();
  const cloud = new FolderCloud(tofu.path);
  const machine = resource("Machine", "web", { provider: "tofu" });
  const provider = (change) => cloud.providerFor(oakum, change);
  const waitUntil = (kind, name, pattern) => waitForReadiness(oakum, kind, name, pattern);

  before(() => oakum.start());
  after(() => oakum.stop());

  test("can be declared or edited only by an admin of the installation", async () => {
    const ann = await oakum.createUser("ann", "--role", "default=admin");
    const apply = (input) => ann.fails(["apply", "-f", "-"], { input, error: /Provider tofu.* installation/ });
    await apply(provider());

    const repository = await newRepository();
    await repository.push({ "desired/provider.yaml": provider() });
    await oakum.applyManifest(resource("GitSource", "fleet", { url: repository.bare }));
    await waitUntil("gitsource", "fleet", /Provider tofu.*set installationAdmin on the GitSource/);
    await oakum.ok(["delete", "gitsource", "fleet", "--yes"]);
    assert.deepEqual(await oakum.names("providers"), []);

    await oakum.converge(provider());
    await apply(provider({ opentofu: { ...cloud.settings, program: "/bin/sh" } }));
  });

  test("takes up the instance of an apply that has outlived a killed provisioner", async () => {
    cloud.turnOn("hold");
    await oakum.applyManifest(machine);
    await cloud.heldPid();
    await oakum.servers.provisioner.stop("SIGKILL");
    await oakum.serve("provisioner");
    await waitUntil("machine", "web", /^EarlierCallRunning: .* an earlier run of tofu on \S+ may still be at work/);

    cloud.turnOff("hold");
    await waitUntil("machine", "web", /^WaitingForAgent/);
    const { status } = await oakum.get("machine", "web");
    assert.deepEqual(cloud.instanceIds(), [status.instanceId]);
    assert.equal(status.providerId, status.instanceId.replace("vm-", "folder://"));
    await oakum.fails(["get", "opentofustates"], { code: 2, error: /opentofustates/ });
  });

  test("keeps its states through a new master key, a backup and a restore", async (t) => {
    const { instanceId } = (await oakum.get("machine", "web")).status;
    const backup = join(scratch(), "backup");
    await oakum.ok(["master-key", "add", "--data-dir", oakum.dataDir]);
    await eventually(() => oakum.ok(["master-key", "rotate"]));
    await oakum.ok(["backup", backup]);
    await Promise.all(Object.values(oakum.servers).map((server) => server.stop()));

    const newKey = join(scratch(), "master.key");
    writeFileSync(newKey, readFileSync(join(oakum.dataDir, "master.key"), "utf8").trim().split("\n").at(-1), {
      mode: 0o600,
    });
    const restored = new Oakum();
    const env = { OAKUM_MASTER_KEY_FILE: newKey };
    await seedDataFolder(restored.dataDir);
    const { code, stderr } = await restored.run(["restore", backup, "--data-dir", restored.dataDir], undefined, env);
    assert.equal(code, 0, stderr);
    await restored.upUnprepared([], env);
    t.after(() => restored.server.stop());
    await restored.ok(["resume", "--yes"]);

    await restored.ok(["delete", "machine", "web", "--yes", "--wait"]);
    assert.ok(!cloud.instanceIds().includes(instanceId));
  });
});
