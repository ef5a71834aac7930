// The opentofu provider's driver, with the real tofu and a module of built-in resources.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { InstanceSpec } from "../../libs/api/index.js";
import { openTofuStateKind } from "../../libs/api/kinds.js";
import { listEvents } from "../../libs/store/events.js";
import { updateStatus } from "../../libs/store/writes.js";
import { collectAbandonedRuns } from "../../services/provisioner/providers/opentofu/runs.js";
import { eventually } from "../support/eventually.js";
import { FolderCloud, filesHolding, killTofu, startDriverBench, tofuProgram } from "../support/opentofu.js";
import { assertConforms } from "../support/providers.js";
import { unless } from "../support/skip.js";

const tofu = await tofuProgram();
const NEVER = new AbortController().signal;
const BOOT = { userData: "#cloud-config\njoin with oakum-token-1", joinToken: "oakum-token-1" };

describe("the opentofu driver", { ...unless(tofu.obstacle), concurrency: 2 }, () => {
  let bench;
  before(async () => {
    bench = await startDriverBench();
  });
  after(() => bench?.stop());

  /** Resolves to a cloud, a backend for it, and the spec of a new machine. */
  async function setUp(settings = {}, machine = {}) {
    const cloud = new FolderCloud(tofu.path);
    const replica = bench.newReplica();
    const machineUid = randomUUID();
    const backend = await replica.open({ ...cloud.settings, ...settings }, machineUid);
    const spec = InstanceSpec.fromPartial({
      machineUid,
      name: machineUid,
      project: "default",
      zone: "a",
      boot: BOOT,
      ...machine,
    });
    const reopen = (change, on = replica) => on.open({ ...cloud.settings, ...settings, ...change }, machineUid);
    return { cloud, replica, backend, spec, machineUid, reopen };
  }

  test("passes the conformance suite", async () => {
    const { cloud, replica } = await setUp();
    await assertConforms((owner) => replica.open(cloud.settings, owner), { boot: BOOT, zone: "a" }, 7);
    assert.deepEqual(cloud.instanceIds(), []);
    assert.deepEqual(replica.runFolders(), []);
  });

  test("gives a module its inputs as data, and keeps secrets off the disk and out of the store", async () => {
    const hostile = `\${file("/etc/hostname")} %{ if true }"; touch x; '$(id)\n`;
    const secrets = {
      secretVariables: { password: { key: "hunter2-variable" } },
      secretEnvironment: { CLOUD_TOKEN: { key: "hunter2-token" } },
      environment: { CLOUD_REGION: "north" },
    };
    const { cloud, replica, backend, spec, machineUid } = await setUp(secrets, {
      placement: hostile,
      tags: { note: hostile },
    });
    process.env.OAKUM_DATABASE_URL = "postgres://not-for-tofu";
    cloud.turnOn("hold");
    const starting = backend.start(spec, NEVER);

    await cloud.heldPid();
    const holders = filesHolding(replica.context.dataDir, "hunter2-variable");
    assert.deepEqual(
      holders.map((path) => path.split("/").at(-1)),
      ["variables.tfvars.json"],
    );
    assert.equal(cloud.read("mode"), "600\n");
    cloud.turnOff("hold");
    const instance = await starting;

    assert.deepEqual(
      [instance.addresses, instance.providerId],
      [["192.0.2.7"], instance.id.replace("vm-", "folder://")],
    );
    const tags = { note: hostile, "oakum/machine-uid": machineUid };
    assert.deepEqual(JSON.parse(cloud.read(instance.id)), {
      userData: BOOT.userData,
      tags,
      placement: hostile,
      zone: "a",
    });
    assert.match(cloud.read("env"), /^CLOUD_TOKEN=hunter2-token$/m);
    assert.match(cloud.read("env"), /^CLOUD_REGION=north$/m);
    assert.doesNotMatch(cloud.read("env"), /OAKUM_/);

    const stored = Buffer.from(openTofuStateKind.encode(await bench.stateOf(machineUid)));
    for (const secret of ["hunter2", BOOT.joinToken, "terraform_version"]) {
      assert.deepEqual(filesHolding(replica.context.dataDir, secret), []);
      assert.ok(!stored.includes(secret), secret);
    }
  });

  test("leaves an instance as it is after edits, and another provisioner destroys it without the module", async () => {
    const { cloud, backend, spec, machineUid, reopen } = await setUp();
    const instance = await backend.start(spec, NEVER);
    rmSync(cloud.module, { recursive: true });
    const edited = await reopen({ variables: { cloud: "/nowhere" } }, bench.newReplica());

    assert.deepEqual(await edited.start({ ...spec, zone: "b" }, NEVER), instance);
    await assert.rejects(edited.describe(NEVER), /cannot read the module .* on the provisioner's machine: ENOENT/);
    await edited.stop(machineUid, NEVER);
    assert.deepEqual(cloud.instanceIds(), []);
    assert.equal(await bench.stateOf(machineUid), undefined);
  });

  test("says what a failed destroy has left, and can be told to destroy with a repaired module", async () => {
    const { cloud, backend, spec, machineUid, reopen } = await setUp();
    const instance = await backend.start(spec, NEVER);
    cloud.turnOn("refuse-destroy");
    cloud.editModule((text) => text.replace("refuse-destroy", "never"));

    const message = /^tofu destroy failed: terraform_data.vm: local-exec .*; it has left .*terraform_data.vm/;
    await assert.rejects(backend.stop(machineUid, NEVER), { reason: "DeleteError", message });
    assert.deepEqual(await backend.list(NEVER), [instance]);
    await (await reopen({ destroyWithPresentSettings: true })).stop(machineUid, NEVER);
    assert.deepEqual(cloud.instanceIds(), []);
  });

  test("reports a failed apply without its secrets, and destroys its half before the next try", async () => {
    const { cloud, backend, spec, machineUid } = await setUp({
      secretEnvironment: { CLOUD_TOKEN: { key: "hunter2" } },
    });
    cloud.turnOn("fail");
    const message = /^tofu apply failed: terraform_data.boot: local-exec .* the token \(hidden-by-oakum\) is refused$/;
    await assert.rejects(backend.start(spec, NEVER), { reason: "CreateError", zonal: true, message });
    assert.deepEqual(
      (await backend.list(NEVER)).map(({ id }) => id),
      [`unfinished-${machineUid}`],
    );

    cloud.turnOff("fail");
    const instance = await backend.start({ ...spec, zone: "b" }, NEVER);
    assert.deepEqual([cloud.instanceIds(), instance.zone], [[instance.id], "b"]);
  });

  test("refuses a machine that the module cannot make, or would make otherwise than asked", async () => {
    const { cloud, backend, spec, machineUid, reopen } = await setUp();
    const refuses = (by, change, message) =>
      assert.rejects(by.start(InstanceSpec.fromPartial({ ...spec, ...change }), NEVER), { terminal: true, message });

    await refuses(backend, { constraints: { memory: 2 ** 30 } }, /would ignore memory_mib; declare each/);
    await refuses(backend, { constraints: { cores: 9 } }, /^tofu plan failed: .* The largest size has 8 cores/);
    assert.equal(await bench.stateOf(machineUid), undefined);
    const misnaming = await reopen({ variables: { cloud: cloud.folder, address: "example.com" } });
    await refuses(misnaming, {}, /output addresses must be a list of IP addresses/);
  });

  test("describes what is wrong with a module or a program", async () => {
    const { cloud, backend, reopen } = await setUp();
    const describes = async (change, message) => assert.rejects((await reopen(change)).describe(NEVER), message);
    await describes({ program: "/no/tofu" }, /\/no\/tofu is not a program on the provisioner's machine/);
    await describes({ program: "/bin/true" }, /is not OpenTofu; install OpenTofu 1.11 or later/);
    await describes({ module: cloud.folder }, /has no \.tf file/);
    await describes({ variables: { clod: "x" } }, /no variable "clod"; did you mean "cloud"\?.*cloud has no value/);

    cloud.editModule((text) => text.replace('output "id"', 'output "di"'));
    await assert.rejects(backend.describe(NEVER), /it lacks the output id; add `output "id"`/);
    writeFileSync(join(cloud.module, "id.tf"), 'output "id" { value = var.nothing }');
    await assert.rejects(backend.describe(NEVER), /tofu validate failed: id.tf:1: Reference to undeclared input/);
    writeFileSync(join(cloud.module, "id.tf"), 'resource "hcloud_server" "a" {}');
    await assert.rejects(
      backend.describe(NEVER),
      /tofu init failed: .*hcloud was not found in any of the search locations/,
    );
  });

  test("interrupts an apply that takes too long, and keeps all that it has made", async () => {
    const { cloud, backend, spec, machineUid } = await setUp();
    const deadline = new AbortController();
    cloud.turnOn("hold");
    const starting = backend.start(spec, deadline.signal);
    await cloud.heldPid();
    deadline.abort(new Error("no result in time"));

    await assert.rejects(starting, { reason: "CreateError", message: "tofu apply was interrupted: no result in time" });
    await backend.stop(machineUid, NEVER);
    assert.deepEqual(cloud.instanceIds(), []);
  });

  test("names what a killed apply may have left, and makes nothing more until the machine is released", async () => {
    const { cloud, backend, spec, machineUid } = await setUp();
    cloud.turnOn("hold");
    const starting = backend.start(spec, NEVER);
    killTofu(await cloud.heldPid(), { withKeeper: false });

    const left = /this \(id [\w-]+\), terraform_data.vm \(id [\w-]+\), terraform_data.boot$/;
    const message = new RegExp(
      `may exist with the tag oakum/machine-uid=${machineUid}: module.serial.terraform_data.${left.source}`,
    );
    await assert.rejects(starting, { reason: "StartInterrupted", terminal: true, message });
    cloud.turnOff("hold");
    await assert.rejects(backend.start(spec, NEVER), { message });
    assert.equal(cloud.instanceIds().length, 1);

    await backend.stop(machineUid, NEVER);
    const filter = { project: "default", kind: "Machine", name: spec.name, afterId: 0, limit: 9 };
    const [event] = await listEvents(bench.store.sql, filter);
    assert.deepEqual([event.reason, event.warning], ["ResourcesLeft", true]);
    assert.match(event.message, message);
  });

  test("waits for another provisioner's run, and reports its whole plan once it cannot be running", async () => {
    const { cloud, replica, backend, spec, machineUid, reopen } = await setUp();
    const other = await reopen({}, bench.newReplica());
    cloud.turnOn("hold");
    const starting = backend.start(spec, NEVER);
    const pid = await cloud.heldPid();
    const waiting = { reason: "EarlierCallRunning", message: /may still be at work, until \S+ at the latest/ };
    await assert.rejects(other.start(spec, NEVER), waiting);
    await assert.rejects(other.stop(machineUid, NEVER), waiting);

    killTofu(pid, { withKeeper: true });
    await assert.rejects(starting, { reason: "EarlierCallRunning" });
    const state = await bench.stateOf(machineUid);
    const run = { ...state.status.run, endsBy: new Date(0) };
    await bench.store.commit({ writes: [updateStatus(openTofuStateKind, state, { run })] });

    const planned = await other.start(spec, NEVER).catch((error) => error);
    assert.equal(planned.reason, "StartInterrupted");
    const addresses = ["module.serial.terraform_data.this", "terraform_data.boot", "terraform_data.vm"];
    assert.deepEqual(planned.message.split(": ").at(-1).split(", ").sort(), addresses);

    // The first provisioner comes back without the lead, and hands in what the run's log knows.
    await eventually(async () => {
      const stopping = new AbortController();
      const collecting = collectAbandonedRuns(replica.context, stopping.signal);
      stopping.abort();
      await collecting;
      assert.deepEqual(replica.runFolders(), []);
    });
    await assert.rejects(other.start(spec, NEVER), /terraform_data.vm \(id /);
    assert.equal(cloud.instanceIds().length, 1);
  });
});
