// When etcd is backed up, and how a restore goes, on a cluster in memory.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BackupCause, NodeAction, RestorePhase } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { abandoned, proposeRestore } from "../../services/topology/backups/propose-restore.js";
import { withBackupChange } from "../../services/topology/cluster/planner/etcd/standing.js";
import { observe } from "../../services/topology/cluster/planner/facts/observe.js";
import { CONTROL_PLANE, HOUR_MS, MACHINE, TestCluster } from "../support/test-cluster.js";

const CLASS_SPEC = {
  provisioner: "kubeadm",
  controlPlane: { machine: MACHINE },
  workers: { deployments: { name: "d", machine: MACHINE } },
};
const spec = (more = {}, replicas = 1) => ({
  version: "1.33.1",
  controlPlane: { replicas: 3 },
  workers: { deployments: [{ name: "w", class: "d", replicas }] },
  ...more,
});
const nameOf = (values, value) => Object.keys(values).find((name) => values[name] === value);

class BackedUpCluster extends TestCluster {
  /** The operations that the agents have carried out. */
  operationsRun = [];
  /** An operation fails if this returns true for it. */
  shouldFail = () => false;

  constructor() {
    super();
    this.interceptOperations((operation, run) => {
      if (this.shouldFail(operation)) throw new Error("the disk is full");
      this.operationsRun.push(operation);
      return run();
    });
  }

  #snapshotsOf(action) {
    return this.operationsRun.filter((operation) => operation.action === action).map(({ snapshot }) => snapshot);
  }

  backupsTaken = () => this.#snapshotsOf(NodeAction.SNAPSHOT).map(({ backup }) => backup);
  restorePhases = () => this.#snapshotsOf(NodeAction.RESTORE).map(({ phase }) => nameOf(RestorePhase, phase));

  proposeRestore(backup = this.backupsTaken()[0]) {
    const { members } = observe(this.snapshotOf("c"), this.nowMs);
    return proposeRestore(this.cluster, members, backup, "ab", this.nowMs);
  }

  /** Stores a restore in the cluster's status, as the API does when a user asks for one or abandons it. */
  storeRestore(restore) {
    const { status } = this.cluster;
    this.put(kinds.cluster, {
      ...this.cluster,
      status: { ...status, backup: withBackupChange(status.backup, { restore }) },
    });
  }
}

const running = (settings) => new BackedUpCluster().bringUp(CLASS_SPEC, spec(settings));

test("a policy is checked at admission", async () => {
  const sim = new TestCluster();
  assert.match(await sim.tryApply(CLASS_SPEC, spec({ backup: { every: "1m" } })), /backup.every: must be between 5m/);
  assert.match(await sim.tryApply(CLASS_SPEC, spec({ backup: { keep: 0 } })), /backup.keep: must be between 1 and 500/);
  const plain = { provisioner: "plain", workers: CLASS_SPEC.workers };
  assert.match(await sim.tryApply(plain, { backup: { keep: 1 } }), /spec.backup: .*Kubernetes/);
});

test("a simulated cluster takes no backup unless asked, and any other takes one every six hours and stays Ready", async () => {
  const sim = await running();
  sim.settle(24 * HOUR_MS);
  assert.deepEqual([sim.backupsTaken(), sim.cluster.status.backup], [[], undefined]);

  sim.table(kinds.provider).get("lab").spec.type = "local";
  for (const { status } of sim.all(kinds.machine)) status.simulated = false;
  sim.settle(13 * HOUR_MS, () => assert.equal(sim.readyReason(), "MachinesReady"));
  assert.deepEqual(
    sim.backupsTaken().map(({ name, cause, version, nodes }) => [name.slice(0, 11), cause, version, nodes.length]),
    ["00", "06", "12"].map((hour) => [`20300102-${hour}`, BackupCause.SCHEDULE, "1.33.1", 4]),
  );
  assert.deepEqual(sim.all(kinds.operation), []);
});

test("a backup that fails is shown and tried again, with one event", async () => {
  const sim = await running({ backup: { every: "1h" } });
  sim.shouldFail = ({ action }) => action === NodeAction.SNAPSHOT;
  sim.settle(1.5 * HOUR_MS);
  assert.match(sim.cluster.status.backup.failed.error, /^on c-control-plane-\w+: the disk is full$/);
  assert.deepEqual([sim.refusals.length, sim.readyReason()], [7, "MachinesReady"]);
  sim.shouldFail = () => false;
  sim.settle(HOUR_MS / 10);
  assert.deepEqual(sim.eventReasons, ["Ready", "BackedUp", "BackupFailed", "BackedUp"]);
  assert.equal(sim.cluster.status.backup.failed, undefined);
});

test("each step of an upgrade waits for its backup, until that is turned off", async () => {
  const sim = await running({ backup: { every: "0s" } });
  await sim.apply(undefined, spec({ version: "1.33.2", backup: { every: "0s" } }));
  sim.settle();
  assert.deepEqual(
    sim.backupsTaken().map(({ cause, version }) => [cause, version]),
    [[BackupCause.UPGRADE, "1.33.1"]],
  );
  sim.shouldFail = ({ action }) => action === NodeAction.SNAPSHOT;
  await sim.apply(undefined, spec({ version: "1.34.0", backup: { every: "0s" } }));
  assert.deepEqual(sim.settle(100_000), []);
  assert.match(sim.waits(), /BackupFailed: the upgrade to 1.34.0 waits for a backup of etcd, .*the disk is full/);
  await sim.apply(undefined, spec({ version: "1.34.0", backup: { every: "0s", beforeUpgrade: false } }));
  sim.settle();
  assert.deepEqual([sim.versionsOf(CONTROL_PLANE), sim.readyReason()], ["1.34.0", "MachinesReady"]);
});

test("a restore takes each phase on all hosts before the next, through crashes, and holds other work", async () => {
  const sim = await running({ backup: {} });
  const [departed] = sim.namesOf("w");
  sim.deleteMachine(departed);
  sim.settle();
  const { restore, warnings } = sim.proposeRestore();
  assert.deepEqual([restore.departedNodes, restore.joinedNodes, warnings.length], [[departed], sim.namesOf("w"), 2]);
  sim.storeRestore(restore);
  await sim.apply(undefined, spec({ backup: {} }, 2));
  sim.operationsRun.length = 0;
  while (sim.cluster.status.backup.restore) {
    assert.equal(sim.namesOf("w").length, 1);
    sim.planOnce({ crash: true });
    if (sim.cluster.status.backup.restore) sim.planOnce();
    sim.letOthersAct();
  }
  assert.deepEqual(sim.restorePhases(), [
    ...["PREPARE", "STOP", "SWAP", "START"].flatMap((phase) => [phase, phase, phase]),
    ...Array(4).fill("RESTART_KUBELETS"),
  ]);
  assert.deepEqual(
    sim.operationsRun.slice(16).map(({ action, node }) => `${nameOf(NodeAction, action)} ${node}`),
    [`DELETE_NODE ${departed}`, `SETTLE ${restore.joinedNodes}`],
  );
  sim.settle();
  assert.deepEqual([sim.namesOf("w").length, sim.readyReason(), sim.all(kinds.operation)], [2, "MachinesReady", []]);
  assert.equal(
    sim.proposeRestore({ ...sim.backupsTaken()[0], version: "1.33.0", nodes: [], restoresBefore: 0 }).restore
      .revisionBump,
    2e9,
  );
});

test("with two of three hosts lost for good, the last is restored, and the others are replaced", async () => {
  const sim = await running({ backup: {} });
  const [survivor, ...lost] = sim.namesOf(CONTROL_PLANE);
  for (const name of lost) sim.switchOff(name);
  sim.settle();
  assert.match(
    sim.proposeRestore().refusal,
    /is silent; start it, or give it up for good with `oakum delete machine c-/,
  );
  for (const name of lost) sim.deleteMachine(name);
  sim.settle();
  const { restore } = sim.proposeRestore();
  assert.deepEqual(Object.keys(restore.members), [survivor]);
  sim.storeRestore(restore);
  sim.settle(HOUR_MS);
  sim.assertReady();
  const names = sim.namesOf(CONTROL_PLANE);
  assert.equal(names.length, 3);
  assert.deepEqual(
    names.filter((name) => name === survivor || lost.includes(name)),
    [survivor],
  );
});

test("only a backup of the control plane's minor version, or of the one before, is restored", async () => {
  const sim = await running({ backup: {} });
  const refusals = ["1.31.9", "1.32.0", "1.33.7", "1.34.0"].map(
    (version) => sim.proposeRestore({ ...sim.backupsTaken()[0], version }).refusal,
  );
  assert.deepEqual(refusals.map(Boolean), [true, false, false, true]);
  assert.match(refusals[0], /is of Kubernetes 1.31.9, which c-control-plane-\w+ on 1.33.1 cannot run/);
});

test("a backup from before an upgrade is brought up to the hosts' version", async () => {
  const sim = await running({ backup: {} });
  await sim.apply(undefined, spec({ version: "1.34.0", backup: {} }));
  sim.settle();
  sim.storeRestore(sim.proposeRestore().restore);
  sim.kubernetes("c").contents.version = "1.33.1";
  sim.settle();
  assert.deepEqual(
    sim.operationsRun.slice(-2).map(({ action, version }) => `${nameOf(NodeAction, action)} ${version}`),
    ["UPGRADE 1.34.0", "REFRESH_ADDONS 1.34.0"],
  );
  assert.deepEqual([sim.readyReason(), sim.refusals], ["MachinesReady", []]);
});

for (const [stuck, after] of [
  ["PREPARE", ["ROLL_BACK"]],
  ["START", ["ROLL_BACK", "RESTART_KUBELETS"]],
]) {
  test(`a restore that fails to ${stuck.toLowerCase()} goes no further, and is rolled back when abandoned`, async () => {
    const sim = await running({ backup: {} });
    sim.shouldFail = ({ node, snapshot }) =>
      node === sim.namesOf(CONTROL_PLANE)[0] && snapshot?.phase === RestorePhase[stuck];
    sim.storeRestore(sim.proposeRestore().restore);
    sim.settle(7_000);
    assert.match(sim.waits(), /^Restoring: .*\nOperationFailed: restoring etcd on .* the disk is full$/);
    assert.equal(sim.restorePhases().at(-1), stuck);
    sim.operationsRun.length = 0;
    sim.storeRestore(abandoned(sim.cluster.status.backup.restore, sim.nowMs));
    sim.settle();
    assert.deepEqual([...new Set(sim.restorePhases())], after);
    assert.deepEqual([sim.eventReasons.slice(-2), sim.all(kinds.operation)], [["RestoreRolledBack", "Ready"], []]);
  });
}
