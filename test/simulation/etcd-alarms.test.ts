// What the planner does while etcd has an alarm.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BackupStanding, NodeAction, RestorePhase } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { DOES_NOT_FIT } from "../../libs/model/kubernetes/etcd-space.js";
import { CONTROL_PLANE, MACHINE, MINUTE_MS, TestCluster } from "../support/test-cluster.js";

const GIB = 1024 ** 3;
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

/** A cluster whose hosts report an etcd with `alarm`, and whose agents act on that etcd as real ones do. */
class AlarmedCluster extends TestCluster {
  alarm = undefined;
  dataBytes = GIB;
  revision = 1;
  quotas = new Map();
  failure = undefined;
  /** While set, operations on etcd stay open, and no host reports on it. */
  isSlow = false;
  /** "recover" or "raise" for each operation on etcd so far. */
  etcdOperations = [];

  quotaOf = (name) => this.quotas.get(name) ?? 2 * GIB;
  members = () => this.kubernetes("c").contents.members;
  openEtcdOperations = () =>
    this.all(kinds.operation).filter(
      ({ spec, status }) =>
        [NodeAction.RECOVER_ETCD, NodeAction.RAISE_ETCD_QUOTA].includes(spec.node.action) && !status.finishedAt,
    );

  snapshotOf(name) {
    const state = super.snapshotOf(name);
    if (this.alarm === undefined || (this.isSlow && this.openEtcdOperations().length > 0)) return state;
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

  planOnce() {
    const changed = super.planOnce();

    assert.ok(this.openEtcdOperations().length <= 1, "one member at a time");
    if (!this.isSlow) for (const operation of this.openEtcdOperations()) this.#run(operation);
    return changed;
  }

  events(name) {
    return this.openEtcdOperations().length > 0 ? [] : super.events(name);
  }

  #run({ spec, status }) {
    const isRaising = spec.node.action === NodeAction.RAISE_ETCD_QUOTA;
    this.etcdOperations.push(isRaising ? "raise" : "recover");
    status.finishedAt = new Date(this.nowMs);
    const fits = this.members().every(({ name }) => this.quotaOf(name) > this.dataBytes);
    if (isRaising) this.quotas.set(spec.host, spec.node.etcdQuotaBytes);
    else if (this.failure) status.error = this.failure;
    else if (!fits) status.error = `${DOES_NOT_FIT}no`;
    else this.alarm = undefined;
  }
}

/** Resolves to a Ready cluster whose etcd has just run out of space. `fields` override those of an AlarmedCluster. */
async function running(fields, replicas = 3) {
  const workers = { deployments: [{ name: "web", class: "d" }] };
  const sim = await new AlarmedCluster().bringUp(classSpec(), {
    version: "1.33.1",
    controlPlane: { replicas },
    workers,
  });
  return Object.assign(sim, { alarm: "NOSPACE", eventReasons: [] }, fields);
}
const remedyOf = (sim) => sim.cluster.status.waits.find(({ reason }) => reason.startsWith("Etcd")).release;

test("a full etcd is named with its size and quota, and the cluster recovers by itself", async () => {
  const sim = await running();
  sim.planOnce();
  assert.equal(sim.readyReason(), "EtcdFull");
  assert.match(
    sim.waits(),
    /EtcdFull: etcd is full and refuses writes \(c-control-plane-\w+ has 2048 MiB of a quota of 2048 MiB\)/,
  );
  assert.deepEqual(sim.settle(), []);
  assert.deepEqual(
    [sim.readyReason(), sim.etcdOperations, sim.eventReasons],
    ["MachinesReady", ["recover"], ["EtcdRecovered", "Ready"]],
  );
  assert.deepEqual(sim.all(kinds.operation), []);
});

test("an alarm that comes back at once is worked on again only after a minute", async () => {
  const sim = await running();
  sim.settle(1_000);
  sim.alarm = "NOSPACE";
  sim.settle(50_000);
  assert.deepEqual([sim.readyReason(), sim.etcdOperations], ["EtcdFull", ["recover"]]);
  sim.settle(20_000);
  assert.deepEqual([sim.readyReason(), sim.etcdOperations], ["MachinesReady", ["recover", "recover"]]);
});

test("a recovery goes on while the only member is too busy to report", async () => {
  const sim = await running({ isSlow: true }, 1);
  sim.settle(10 * MINUTE_MS);
  assert.deepEqual([sim.readyReason(), sim.openEtcdOperations().length], ["EtcdFull", 1]);
  sim.isSlow = false;
  sim.planOnce();
  sim.settle();
  assert.deepEqual([sim.readyReason(), sim.etcdOperations], ["MachinesReady", ["recover"]]);
});

test("a recovery that fails shows its error, and is tried once a minute", async () => {
  const sim = await running({ failure: "no space left on device" });
  sim.settle(5.5 * MINUTE_MS);
  assert.equal(sim.etcdOperations.length, 6);
  assert.match(sim.waits(), /tried again every minute: no space left on device/);
});

test("data that does not fit is tried once, and again when some of it has been deleted", async () => {
  const sim = await running({ dataBytes: 2 * GIB });
  sim.settle(600 * MINUTE_MS);
  assert.deepEqual([sim.readyReason(), sim.etcdOperations], ["EtcdFull", ["recover"]]);
  assert.match(sim.waits(), /its data does not fit/);
  assert.match(remedyOf(sim), /raise quota-backend-bytes/);
  Object.assign(sim, { dataBytes: GIB, revision: 2 });
  sim.settle();
  assert.deepEqual([sim.readyReason(), sim.etcdOperations], ["MachinesReady", ["recover", "recover"]]);
});

test("a larger quota in the class reaches each member before the alarm is cleared, and is then configured", async () => {
  const sim = await running({ dataBytes: 2 * GIB });
  sim.settle();
  await sim.apply(classSpec("4GiB"));
  sim.settle();
  assert.match(sim.waits(), /InvalidConfiguration: etcd's quota-backend-bytes must be a number of bytes/);
  await sim.apply(classSpec(String(4 * GIB)));
  assert.deepEqual(sim.settle(), Array(3).fill(`reconfigure ${CONTROL_PLANE} 1.33.1`));
  assert.deepEqual(
    [sim.readyReason(), sim.etcdOperations],
    ["MachinesReady", ["recover", "raise", "raise", "raise", "recover"]],
  );
});

test("no machine is replaced while etcd is full, and repairs go on afterwards", async () => {
  const sim = await running({ dataBytes: 2 * GIB });
  sim.switchOff(sim.namesOf("web")[0]);
  assert.deepEqual([sim.settle(30 * MINUTE_MS), sim.eventReasons], [[], []]);
  Object.assign(sim, { dataBytes: GIB, revision: 2 });
  assert.ok(sim.settle(5 * MINUTE_MS).includes("delete web"));
  sim.assertReady();
});

test("with a member down nothing is defragmented, until its machine is deleted", async () => {
  const sim = await running();
  const { metadata } = sim.machinesOf(CONTROL_PLANE)[0];
  sim.switchOff(metadata.name);
  sim.letOthersAct();
  assert.deepEqual([sim.settle(30 * MINUTE_MS), sim.etcdOperations], [[], []]);
  assert.match(sim.waits(), new RegExp(`only while every member answers, and waits for ${metadata.name}`));
  sim.deleteMachine(metadata.name);
  sim.settle(30 * MINUTE_MS);
  assert.deepEqual([sim.readyReason(), sim.etcdOperations, sim.members().length], ["MachinesReady", ["recover"], 3]);
});

test("a recovery waits for a step that may restart a member", async () => {
  const sim = await running({ alarm: undefined });
  await sim.apply(classSpec(String(GIB)));
  while (sim.all(kinds.operation).length === 0) sim.planOnce();
  sim.alarm = "NOSPACE";
  sim.planOnce();
  assert.match(sim.waits(), /an earlier step on c-control-plane-\w+ must end/);
  assert.deepEqual(sim.etcdOperations, []);
});

test("a CORRUPT alarm is named and left alone, and nothing is replaced or backed up", async () => {
  const sim = await running({ alarm: "CORRUPT" });
  await sim.apply(undefined, { version: "1.33.1", controlPlane: { replicas: 3 }, backup: { every: "5m" } });
  assert.deepEqual([sim.settle(60 * MINUTE_MS), sim.all(kinds.operation), sim.eventReasons], [[], [], []]);
  assert.equal(sim.readyReason(), "EtcdAlarm");
  assert.match(sim.waits(), /etcd has the alarm CORRUPT for c-control-plane-\w+ /);
  assert.match(remedyOf(sim), /oakum cluster restore c/);
});

test("a restore runs during an alarm, and one that the backup has brought along is cleared before it catches up", async () => {
  const sim = await running();
  const members = Object.fromEntries(sim.members().map(({ name, peerUrl }) => [name, peerUrl]));
  const restore = { id: "a1", backup: "b", phase: RestorePhase.PREPARE, members, since: new Date(sim.nowMs) };
  sim.cluster.status.backup = BackupStanding.fromPartial({ restore });
  const phases = new Set();
  sim.settle(10_000, () => {
    if (sim.readyReason() === "EtcdFull") phases.add(sim.cluster.status.backup.restore?.phase);
  });
  assert.deepEqual([...phases], [RestorePhase.CATCH_UP]);
  assert.deepEqual([sim.readyReason(), sim.eventReasons], ["MachinesReady", ["EtcdRecovered", "Restored", "Ready"]]);
});

test("an alarm that a worker reports is not believed", async () => {
  const sim = await running({ alarm: undefined });
  const { kubernetes } = sim.host(sim.namesOf("web")[0]).status;
  kubernetes.etcd = { alarms: [{ type: "CORRUPT", member: "" }], members: [], revision: 1 };
  assert.deepEqual([sim.planOnce(), sim.readyReason()], [false, "MachinesReady"]);
});
