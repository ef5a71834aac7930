// The opentofu provider's slower ways of recovering, with the real tofu and a module of built-in resources.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { OpenTofuState } from "../../libs/api/index.js";
import { eventually } from "../support/eventually.js";
import { resource } from "../support/manifests.js";
import { enrolFrom, FolderCloud, killTofu, tofuProgram, waitForReadiness } from "../support/opentofu.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { unless } from "../support/skip.js";
import { ThreeServices } from "../support/three-services.js";

const tofu = await tofuProgram();
/** tofu writes its state when a resource is finished, and at most once in 20 s. */
const PERSIST_INTERVAL_MS = 21_000;
const LAST_RESOURCE = `
resource "terraform_data" "last" {
  depends_on = [terraform_data.boot]
  provisioner "local-exec" { command = "while [ -e \${var.cloud}/hold-last ]; do sleep 0.1; done" }
}`;

describe("an opentofu Provider", unless(tofu.obstacle), () => {
  const test = sequentialTests();
  const oakum = new ThreeServices();
  const cloud = new FolderCloud(tofu.path);

  async function storedResources() {
    const rows = await oakum.sql`select body from oakum.resources where kind = 'OpenTofuState'`;
    return rows.flatMap(({ body }) => OpenTofuState.decode(body).status.resources);
  }

  function startHeld(name) {
    cloud.turnOn("hold");
    return oakum.applyManifest(resource("Machine", name, { provider: "tofu" })).then(() => cloud.heldPid());
  }

  async function remove(name) {
    await oakum.ok(["delete", "machine", name, "--yes", "--wait"]);
    assert.deepEqual(cloud.instanceIds(), []);
  }

  before(async () => {
    cloud.editModule((text) => text + LAST_RESOURCE);
    await oakum.start();
    await oakum.converge(cloud.providerFor(oakum));
  });
  after(() => oakum.stop());

  test("stores the states that tofu writes on the way, and destroys what they hold after a kill", async () => {
    cloud.turnOn("hold-last");
    const pid = await startHeld("slow");
    await sleep(PERSIST_INTERVAL_MS);
    cloud.turnOff("hold");
    await eventually(async () => assert.ok((await storedResources()).includes("terraform_data.vm")));
    killTofu(pid, { withKeeper: false });
    cloud.turnOff("hold-last");

    await waitForReadiness(oakum, "machine", "slow", /^StartInterrupted: .*: terraform_data.last$/);
    await remove("slow");
  });

  test("does not replace a host that has enrolled during an apply that then fails", async (t) => {
    cloud.turnOn("fail");
    await startHeld("early");
    const [id] = cloud.instanceIds();
    const agent = enrolFrom(JSON.parse(cloud.read(id)).userData, "early");
    t.after(() => agent.stop());
    await eventually(() => oakum.get("host", "early"));
    cloud.turnOff("hold");

    await waitForReadiness(oakum, "machine", "early", /^StartInterrupted: .* its host has enrolled; a retry destroys/);
    assert.deepEqual(cloud.instanceIds(), [id]);
    cloud.turnOff("fail");
    await remove("early");
  });

  test("interrupts an orphaned tofu at the call's time limit, with no provisioner running", async () => {
    await oakum.converge(cloud.providerFor(oakum, { callTimeout: "15s" }));
    const pid = await startHeld("orphan");
    await oakum.servers.provisioner.stop("SIGKILL");
    await eventually(() => assert.throws(() => process.kill(pid, 0), { code: "ESRCH" }), 60_000);
    cloud.turnOff("hold");

    await oakum.serve("provisioner");
    await oakum.converge(cloud.providerFor(oakum));
    await waitForReadiness(oakum, "machine", "orphan", /^WaitingForAgent/);
    assert.equal(cloud.instanceIds().length, 1);
    await remove("orphan");
  });

  test("says what a killed tofu may have left, and goes on after a retry", async () => {
    killTofu(await startHeld("db"), { withKeeper: false });
    cloud.turnOff("hold");
    await waitForReadiness(oakum, "machine", "db", /^StartInterrupted/);
    const { stdout } = await oakum.run(["why", "machine", "db"]);
    assert.match(stdout.replace(/\s+/g, " "), /oakum\/machine-uid=.*terraform_data.vm \(id .*`oakum machine retry db`/);
    assert.equal(cloud.instanceIds().length, 1);

    await oakum.ok(["machine", "retry", "db"]);
    await waitForReadiness(oakum, "machine", "db", /^WaitingForAgent/);
    assert.ok((await oakum.events("machine", "db")).some(({ reason }) => reason === "ResourcesLeft"));
  });
});
