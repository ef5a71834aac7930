// What the planner does while etcd has an alarm.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BackupStanding, NodeAction, RestorePhase } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { DOES_NOT_FIT } from "../../libs/model/kubernetes/etcd-space.js";
import { MACHINE, Trial } from "../support/world.js";

const CP = "control-plane";
const GIB = 1024 ** 3;
const MINUTE_MS = 60_000;
const healthCheck = { unhealthyConditions: [{ type: "Ready", status: "Unknown", timeout: "1m" }] };
const classSpec = (quota) => ({
  provisioner: "kubeadm",
  controlPlane: {
    machine: MACHINE,
    healthCheck,
    bootstrap: quota && { etcd: { extraArgs: { "quota-backend-bytes": quota } } },
  },
  workers: { deployments: { name: "d", machine: MACHINE, healthCheck } },
});

/** Its hosts report on an etcd that has `alarm`, and its agents act on that etcd as real ones do. */
class AlarmedTrial extends Trial {
  alarm = undefined;
  dataBytes = GIB;
  revision = 1;
  quotas = new Map();
  failure = undefined;
  /** While set, operations on etcd stay open, and no host reports on it. */
  isSlow = false;
  ran = [];
  reasons = [];

  quotaOf = (name) => this.quotas.get(name) ?? 2 * GIB;
  members = () => this.kubernetes("c").contents.members;
  open = () =>
    this.all(kinds.operation).filter(
      ({ spec, status }) =>
        [NodeAction.RECOVER_ETCD, NodeAction.RAISE_ETCD_QUOTA].includes(spec.node.action) && !status.finishedAt,
    );

  snapshotOf(name) {
    const state = super.snapshotOf(name);
    if (this.alarm === undefined || (this.isSlow && this.open().length > 0)) return state;
    const etcd = {
      alarms: [{ type: this.alarm, member: this.members()[0].name }],
      revision: this.revision,
      members: this.members().map(({ name, peerUrl }) => ({
        name,
        peerUrl,
        healthy: !this.dead.has(name),
        sizeBytes: 2 * GIB,
        quotaBytes: this.quotaOf(name),
      })),
    };
    const reporting = (host) => ({
      ...host,
      status: { ...host.status, kubernetes: { ...host.status.kubernetes, etcd } },
    });
    return { ...state, hosts: state.hosts.map((host) => (host.status.kubernetes?.cluster ? reporting(host) : host)) };
  }

  look() {
    const changed = super.look();
    this.reasons.push(...this.plan.events.map(({ reason }) => reason));
    assert.ok(this.open().length <= 1, "one member at a time");
    if (!this.isSlow) for (const operation of this.open()) this.#run(operation);
    return changed;
  }

  events(name) {
    return this.open().length > 0 ? [] : super.events(name);
  }

  #run({ spec, status }) {
    const isRaising = spec.node.action === NodeAction.RAISE_ETCD_QUOTA;
    this.ran.push(isRaising ? "raise" : "recover");
    status.finishedAt = new Date(this.nowMs);
    if (isRaising) this.quotas.set(spec.host, spec.node.etcdQuotaBytes);
    else if (this.failure) status.error = this.failure;
    else if (this.members().some(({ name }) => this.quotaOf(name) <= this.dataBytes))
      status.error = `${DOES_NOT_FIT}no`;
    else this.alarm = undefined;
  }
}

async function running(change, replicas = 3) {
  const trial = new AlarmedTrial();
  const workers = { deployments: [{ name: "web", class: "d" }] };
  await trial.apply(classSpec(), { version: "1.33.1", controlPlane: { replicas }, workers });
  trial.settle();
  assert.equal(trial.verdict(), "MachinesReady", trial.waits());
  return Object.assign(trial, { alarm: "NOSPACE", reasons: [] }, change);
}
const release = (trial) => trial.cluster.status.waits.find(({ reason }) => reason.startsWith("Etcd")).release;

test("a full etcd is named with its size and quota, and the cluster recovers by itself", async () => {
  const trial = await running();
  trial.look();
  assert.equal(trial.verdict(), "EtcdFull");
  assert.match(
    trial.waits(),
    /EtcdFull: etcd is full and refuses writes \(c-control-plane-\w+ has 2048 MiB of a quota of 2048 MiB\)/,
  );
  assert.deepEqual(trial.settle(), []);
  assert.deepEqual(
    [trial.verdict(), trial.ran, trial.reasons],
    ["MachinesReady", ["recover"], ["EtcdRecovered", "Ready"]],
  );
  assert.deepEqual(trial.all(kinds.operation), []);
});

test("an alarm that comes back at once is worked on again only after a minute", async () => {
  const trial = await running();
  trial.settle(1_000);
  trial.alarm = "NOSPACE";
  trial.settle(50_000);
  assert.deepEqual([trial.verdict(), trial.ran], ["EtcdFull", ["recover"]]);
  trial.settle(20_000);
  assert.deepEqual([trial.verdict(), trial.ran], ["MachinesReady", ["recover", "recover"]]);
});

test("a recovery goes on while the only member is too busy to report", async () => {
  const trial = await running({ isSlow: true }, 1);
  trial.settle(10 * MINUTE_MS);
  assert.deepEqual([trial.verdict(), trial.open().length], ["EtcdFull", 1]);
  trial.isSlow = false;
  trial.look();
  trial.settle();
  assert.deepEqual([trial.verdict(), trial.ran], ["MachinesReady", ["recover"]]);
});

test("a recovery that fails shows its error, and is tried once a minute", async () => {
  const trial = await running({ failure: "no space left on device" });
  trial.settle(5.5 * MINUTE_MS);
  assert.equal(trial.ran.length, 6);
  assert.match(trial.waits(), /tried again every minute: no space left on device/);
});

test("data that does not fit is tried once, and again when some of it has been deleted", async () => {
  const trial = await running({ dataBytes: 2 * GIB });
  trial.settle(600 * MINUTE_MS);
  assert.deepEqual([trial.verdict(), trial.ran], ["EtcdFull", ["recover"]]);
  assert.match(trial.waits(), /its data does not fit/);
  assert.match(release(trial), /raise quota-backend-bytes/);
  Object.assign(trial, { dataBytes: GIB, revision: 2 });
  trial.settle();
  assert.deepEqual([trial.verdict(), trial.ran], ["MachinesReady", ["recover", "recover"]]);
});

test("a larger quota in the class reaches each member before the alarm is cleared, and is then configured", async () => {
  const trial = await running({ dataBytes: 2 * GIB });
  trial.settle();
  await trial.apply(classSpec("4GiB"));
  trial.settle();
  assert.match(trial.waits(), /InvalidConfiguration: etcd's quota-backend-bytes must be a number of bytes/);
  await trial.apply(classSpec(String(4 * GIB)));
  assert.deepEqual(trial.settle(), Array(3).fill(`reconfigure ${CP} 1.33.1`));
  assert.deepEqual([trial.verdict(), trial.ran], ["MachinesReady", ["recover", "raise", "raise", "raise", "recover"]]);
});

test("no machine is replaced while etcd is full, and repairs go on afterwards", async () => {
  const trial = await running({ dataBytes: 2 * GIB });
  trial.power(trial.machinesOf("web")[0].metadata.name, false);
  assert.deepEqual([trial.settle(30 * MINUTE_MS), trial.reasons], [[], []]);
  Object.assign(trial, { dataBytes: GIB, revision: 2 });
  assert.ok(trial.settle(5 * MINUTE_MS).includes("delete web"));
  assert.equal(trial.verdict(), "MachinesReady");
});

test("with a member down nothing is defragmented, until its machine is deleted", async () => {
  const trial = await running();
  const { metadata } = trial.machinesOf(CP)[0];
  trial.power(metadata.name, false);
  for (const happen of trial.events("c")) happen();
  assert.deepEqual([trial.settle(30 * MINUTE_MS), trial.ran], [[], []]);
  assert.match(trial.waits(), new RegExp(`only while every member answers, and waits for ${metadata.name}`));
  trial.table(kinds.machine).get(metadata.name).metadata.deletingSince = new Date(trial.nowMs);
  trial.settle(30 * MINUTE_MS);
  assert.deepEqual([trial.verdict(), trial.ran, trial.members().length], ["MachinesReady", ["recover"], 3]);
});

test("a recovery waits for a step that may restart a member", async () => {
  const trial = await running({ alarm: undefined });
  await trial.apply(classSpec(String(GIB)));
  while (trial.all(kinds.operation).length === 0) trial.look();
  trial.alarm = "NOSPACE";
  trial.look();
  assert.match(trial.waits(), /an earlier step on c-control-plane-\w+ must end/);
  assert.deepEqual(trial.ran, []);
});

test("a CORRUPT alarm is named and left alone, and nothing is replaced or backed up", async () => {
  const trial = await running({ alarm: "CORRUPT" });
  await trial.apply(undefined, { version: "1.33.1", controlPlane: { replicas: 3 }, backup: { every: "5m" } });
  assert.deepEqual([trial.settle(60 * MINUTE_MS), trial.all(kinds.operation), trial.reasons], [[], [], []]);
  assert.equal(trial.verdict(), "EtcdAlarm");
  assert.match(trial.waits(), /etcd has the alarm CORRUPT for c-control-plane-\w+ /);
  assert.match(release(trial), /oakum cluster restore c/);
});

test("a restore runs during an alarm, and one that the backup has brought along is cleared before it catches up", async () => {
  const trial = await running();
  const members = Object.fromEntries(trial.members().map(({ name, peerUrl }) => [name, peerUrl]));
  const restore = { id: "a1", backup: "b", phase: RestorePhase.PREPARE, members, since: new Date(trial.nowMs) };
  trial.cluster.status.backup = BackupStanding.fromPartial({ restore });
  const phases = new Set();
  trial.settle(10_000, () => {
    if (trial.verdict() === "EtcdFull") phases.add(trial.cluster.status.backup.restore?.phase);
  });
  assert.deepEqual([...phases], [RestorePhase.CATCH_UP]);
  assert.deepEqual([trial.verdict(), trial.reasons], ["MachinesReady", ["EtcdRecovered", "Restored", "Ready"]]);
});

test("an alarm that a worker reports is not believed", async () => {
  const trial = await running({ alarm: undefined });
  const { kubernetes } = trial.table(kinds.host).get(trial.machinesOf("web")[0].metadata.name).status;
  kubernetes.etcd = { alarms: [{ type: "CORRUPT", member: "" }], members: [], revision: 1 };
  assert.deepEqual([trial.look(), trial.verdict()], [false, "MachinesReady"]);
});
