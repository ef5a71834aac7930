// When etcd is backed up, and how a restore goes, on a cluster in memory.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BackupCause, NodeAction, RestorePhase } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { abandoned, proposeRestore } from "../../services/topology/backups/propose-restore.js";
import { withBackupChange } from "../../services/topology/cluster/planner/etcd/standing.js";
import { observe } from "../../services/topology/cluster/planner/facts/observe.js";
import { MACHINE, Trial } from "../support/world.js";

const CP = "control-plane";
const HOUR = 3_600_000;
const PATTERN = {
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

class Backups extends Trial {
  /** What the agents have been asked, and the events. */
  asked = [];
  reasons = [];
  refuse = () => false;

  static async running(...args) {
    const trial = new Backups();
    await trial.apply(PATTERN, spec(...args));
    const model = trial.kubernetes("c");
    const run = model.run.bind(model);
    model.run = (operation, ...rest) => {
      if (trial.refuse(operation)) throw new Error("the disk is full");
      trial.asked.push(operation);
      return run(operation, ...rest);
    };
    trial.settle();
    return trial;
  }

  look(crash) {
    const hasChanged = super.look(crash);
    this.reasons.push(...this.plan.events.map(({ reason }) => reason));
    return hasChanged;
  }

  taken = () => this.asked.flatMap(({ action, snapshot }) => (action === NodeAction.SNAPSHOT ? snapshot.backup : []));
  phases = () =>
    this.asked.flatMap(({ action, snapshot }) =>
      action === NodeAction.RESTORE ? nameOf(RestorePhase, snapshot.phase) : [],
    );
  names = (group) => this.machinesOf(group).map(({ metadata }) => metadata.name);
  propose = (backup = this.taken()[0]) =>
    proposeRestore(this.cluster, observe(this.snapshotOf("c"), this.nowMs).members, backup, "ab", this.nowMs);

  begin(restore) {
    const { status } = this.cluster;
    this.put(kinds.cluster, {
      ...this.cluster,
      status: { ...status, backup: withBackupChange(status.backup, { restore }) },
    });
  }

  delete(name) {
    const machine = this.table(kinds.machine).get(name);
    this.put(kinds.machine, { ...machine, metadata: { ...machine.metadata, deletingSince: new Date(this.nowMs) } });
  }
}

test("a policy is checked at admission", async () => {
  const trial = new Trial();
  assert.match(await trial.tryApply(PATTERN, spec({ backup: { every: "1m" } })), /backup.every: must be between 5m/);
  assert.match(await trial.tryApply(PATTERN, spec({ backup: { keep: 0 } })), /backup.keep: must be between 1 and 500/);
  const plain = { provisioner: "plain", workers: PATTERN.workers };
  assert.match(await trial.tryApply(plain, { backup: { keep: 1 } }), /spec.backup: .*Kubernetes/);
});

test("a simulated cluster takes none unasked, and any other takes one every six hours and stays Ready", async () => {
  const trial = await Backups.running();
  trial.settle(24 * HOUR);
  assert.deepEqual([trial.taken(), trial.cluster.status.backup], [[], undefined]);

  trial.table(kinds.provider).get("lab").spec.type = "local";
  for (const { status } of trial.all(kinds.machine)) status.simulated = false;
  trial.settle(13 * HOUR, () => assert.equal(trial.verdict(), "MachinesReady"));
  assert.deepEqual(
    trial.taken().map(({ name, cause, version, nodes }) => [name.slice(0, 11), cause, version, nodes.length]),
    ["00", "06", "12"].map((hour) => [`20300102-${hour}`, BackupCause.SCHEDULE, "1.33.1", 4]),
  );
  assert.deepEqual(trial.all(kinds.operation), []);
});

test("a backup that fails is shown and tried again, with one event", async () => {
  const trial = await Backups.running({ backup: { every: "1h" } });
  trial.refuse = ({ action }) => action === NodeAction.SNAPSHOT;
  trial.settle(1.5 * HOUR);
  assert.match(trial.cluster.status.backup.failed.error, /^on c-control-plane-\w+: the disk is full$/);
  assert.deepEqual([trial.refusals.length, trial.verdict()], [7, "MachinesReady"]);
  trial.refuse = () => false;
  trial.settle(HOUR / 10);
  assert.deepEqual(trial.reasons, ["Ready", "BackedUp", "BackupFailed", "BackedUp"]);
  assert.equal(trial.cluster.status.backup.failed, undefined);
});

test("each step of an upgrade waits for its backup, until that is turned off", async () => {
  const trial = await Backups.running({ backup: { every: "0s" } });
  await trial.apply(undefined, spec({ version: "1.33.2", backup: { every: "0s" } }));
  trial.settle();
  assert.deepEqual(
    trial.taken().map(({ cause, version }) => [cause, version]),
    [[BackupCause.UPGRADE, "1.33.1"]],
  );
  trial.refuse = ({ action }) => action === NodeAction.SNAPSHOT;
  await trial.apply(undefined, spec({ version: "1.34.0", backup: { every: "0s" } }));
  assert.deepEqual(trial.settle(100_000), []);
  assert.match(trial.waits(), /BackupFailed: the upgrade to 1.34.0 waits for a backup of etcd, .*the disk is full/);
  await trial.apply(undefined, spec({ version: "1.34.0", backup: { every: "0s", beforeUpgrade: false } }));
  trial.settle();
  assert.deepEqual([trial.versionsOf(CP), trial.verdict()], ["1.34.0", "MachinesReady"]);
});

test("a restore takes each phase on all hosts before the next, through crashes, and holds other work", async () => {
  const trial = await Backups.running({ backup: {} });
  const [departed] = trial.names("w");
  trial.delete(departed);
  trial.settle();
  const { restore, warnings } = trial.propose();
  assert.deepEqual([restore.departedNodes, restore.joinedNodes, warnings.length], [[departed], trial.names("w"), 2]);
  trial.begin(restore);
  await trial.apply(undefined, spec({ backup: {} }, 2));
  trial.asked.length = 0;
  while (trial.cluster.status.backup.restore) {
    assert.equal(trial.names("w").length, 1);
    trial.look(true);
    if (trial.cluster.status.backup.restore) trial.look();
    for (const happen of trial.events("c")) happen();
  }
  assert.deepEqual(trial.phases(), [
    ...["PREPARE", "STOP", "SWAP", "START"].flatMap((phase) => [phase, phase, phase]),
    ...Array(4).fill("RESTART_KUBELETS"),
  ]);
  assert.deepEqual(
    trial.asked.slice(16).map(({ action, node }) => `${nameOf(NodeAction, action)} ${node}`),
    [`DELETE_NODE ${departed}`, `SETTLE ${restore.joinedNodes}`],
  );
  trial.settle();
  assert.deepEqual([trial.names("w").length, trial.verdict(), trial.all(kinds.operation)], [2, "MachinesReady", []]);
  assert.equal(
    trial.propose({ ...trial.taken()[0], version: "1.33.0", nodes: [], restoresBefore: 0 }).restore.revisionBump,
    2e9,
  );
});

test("with two of three hosts lost for good, the last is restored, and the others are replaced", async () => {
  const trial = await Backups.running({ backup: {} });
  const [left, ...lost] = trial.names(CP);
  for (const name of lost) trial.power(name, false);
  trial.settle();
  assert.match(trial.propose().refusal, /is silent; start it, or give it up for good with `oakum delete machine c-/);
  for (const name of lost) trial.delete(name);
  trial.settle();
  const { restore } = trial.propose();
  assert.deepEqual(Object.keys(restore.members), [left]);
  trial.begin(restore);
  trial.settle(HOUR);
  assert.equal(trial.verdict(), "MachinesReady", trial.waits());
  assert.deepEqual(
    trial
      .names(CP)
      .map((name) => [left, ...lost].indexOf(name))
      .sort(),
    [-1, -1, 0],
  );
});

test("only a backup of the control plane's minor version, or of the one before, is restored", async () => {
  const trial = await Backups.running({ backup: {} });
  const refusals = ["1.31.9", "1.32.0", "1.33.7", "1.34.0"].map(
    (version) => trial.propose({ ...trial.taken()[0], version }).refusal,
  );
  assert.deepEqual(refusals.map(Boolean), [true, false, false, true]);
  assert.match(refusals[0], /is of Kubernetes 1.31.9, which c-control-plane-\w+ on 1.33.1 cannot run/);
});

test("a backup from before an upgrade is brought up to the hosts' version", async () => {
  const trial = await Backups.running({ backup: {} });
  await trial.apply(undefined, spec({ version: "1.34.0", backup: {} }));
  trial.settle();
  trial.begin(trial.propose().restore);
  trial.kubernetes("c").contents.version = "1.33.1";
  trial.settle();
  assert.deepEqual(
    trial.asked.slice(-2).map(({ action, version }) => `${nameOf(NodeAction, action)} ${version}`),
    ["UPGRADE 1.34.0", "REFRESH_ADDONS 1.34.0"],
  );
  assert.deepEqual([trial.verdict(), trial.refusals], ["MachinesReady", []]);
});

for (const [stuck, after] of [
  ["PREPARE", ["ROLL_BACK"]],
  ["START", ["ROLL_BACK", "RESTART_KUBELETS"]],
]) {
  test(`a restore that fails to ${stuck.toLowerCase()} goes no further, and is rolled back when abandoned`, async () => {
    const trial = await Backups.running({ backup: {} });
    trial.refuse = ({ node, snapshot }) => node === trial.names(CP)[0] && snapshot?.phase === RestorePhase[stuck];
    trial.begin(trial.propose().restore);
    trial.settle(7_000);
    assert.match(trial.waits(), /^Restoring: .*\nOperationFailed: restoring etcd on .* the disk is full$/);
    assert.equal(trial.phases().at(-1), stuck);
    trial.asked.length = 0;
    trial.begin(abandoned(trial.cluster.status.backup.restore, trial.nowMs));
    trial.settle();
    assert.deepEqual([...new Set(trial.phases())], after);
    assert.deepEqual([trial.reasons.slice(-2), trial.all(kinds.operation)], [["RestoreRolledBack", "Ready"], []]);
  });
}
