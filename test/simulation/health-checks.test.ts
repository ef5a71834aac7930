// What a health check replaces and what it keeps, decided by the real planner on a cluster in memory.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  AVAILABLE,
  CONNECTED,
  conditionFalse,
  conditionTrue,
  READY,
  withConditions,
} from "../../libs/api/conditions.js";
import { kinds } from "../../libs/api/kinds.js";
import { MACHINE, Trial } from "../support/world.js";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const lasting = (type: string, status: string) => ({ type, status, timeout: "1m" });
const CHECK = {
  unhealthyConditions: [
    lasting(READY, "False"),
    lasting(READY, "Unknown"),
    lasting(AVAILABLE, "False"),
    lasting("DiskPressure", "True"),
  ],
};

const NO_PACKAGE = { [READY]: conditionFalse("Failing", "package hotp: there is no such package") };
const SERVICE_DOWN = {
  [READY]: conditionFalse("Failing", "service web: it does not start"),
  [AVAILABLE]: conditionFalse("ServiceDown", "web does not run"),
};
const DISK_PRESSURE = { DiskPressure: conditionTrue("Full") };

/** Its hosts report what `troubleOf` says, where those of a Trial are always well. */
class TroubledTrial extends Trial {
  troubleOf = (_name: string): object | undefined => undefined;

  override events(cluster: string) {
    return super.events(cluster).map((happen) => () => {
      const before = this.all(kinds.host).map((host) => [host.metadata.name, host] as const);
      const standing = () => JSON.stringify([this.all(kinds.host), this.all(kinds.machine), this.all(kinds.operation)]);
      const earlier = standing();
      happen();
      const known = new Map(before);
      for (const host of this.all(kinds.host)) this.#overrule(host, known.get(host.metadata.name));
      return standing() !== earlier;
    });
  }

  #overrule(host, before) {
    const trouble = this.troubleOf(host.metadata.name);
    if (trouble === undefined || this.dead.has(host.metadata.name)) return;
    const verdicts = {
      [CONNECTED]: conditionTrue("Up"),
      [AVAILABLE]: conditionTrue("Up"),
      [READY]: conditionTrue("Up"),
      ...trouble,
    };
    const conditions = withConditions(before?.status.conditions ?? [], verdicts, new Date(this.nowMs));
    this.put(kinds.host, { ...host, status: { ...host.status, conditions } });
  }

  names = (group = "web"): string[] => this.machinesOf(group).map(({ metadata }) => metadata.name);
  deletions = (forMs: number): number => this.settle(forMs).filter((step) => step.startsWith("delete")).length;

  grantPermit(name: string) {
    const budget = this.snapshotOf("c").budget;
    const permits = { [name]: { id: "p", stateId: "s", since: new Date(this.nowMs) } };
    this.put(kinds.disruptionBudget, { ...budget, spec: { ...budget.spec, permits } });
  }
}

/** The group `other` keeps most of the cluster's hosts connected, whatever happens in `web`. */
function topology(replicas: number) {
  const deployments = [
    { name: "web", class: "checked", replicas },
    { name: "other", class: "unchecked", replicas: 5 },
  ];
  return { workers: { deployments } };
}

async function running(replicas: number, { check = {}, isKubernetes = false } = {}) {
  const deployments = [
    { name: "checked", machine: MACHINE, healthCheck: { ...CHECK, ...check } },
    { name: "unchecked", machine: MACHINE },
  ];
  const trial = new TroubledTrial();
  if (isKubernetes) {
    const classSpec = { provisioner: "kubeadm", controlPlane: { machine: MACHINE }, workers: { deployments } };
    await trial.apply(classSpec, { ...topology(replicas), version: "1.33.1" });
  } else await trial.apply({ provisioner: "plain", workers: { deployments } }, topology(replicas));
  trial.settle();
  assert.equal(trial.verdict(), "MachinesReady", trial.waits());
  return trial;
}

for (const [what, trouble] of Object.entries({ "a misspelt package": NO_PACKAGE, "a dead service": SERVICE_DOWN })) {
  test(`${what} on every host costs no machine, even with the brake off`, async () => {
    const trial = await running(3, { check: { maxUnhealthy: "100%" } });
    trial.troubleOf = () => trouble;
    assert.equal(trial.deletions(2 * HOUR), 0);
    assert.match(
      trial.waits(),
      /ProfilesNotMet: .* is kept, as a new machine would get the same profiles: (pack|serv)/,
    );
  });
}

test("a host that serves is kept though it alone fails its profile", async () => {
  const trial = await running(3);
  const [first] = trial.names();
  trial.troubleOf = (name) => (name === first ? NO_PACKAGE : undefined);
  assert.equal(trial.deletions(HOUR), 0);
});

test("a service that is down on one host counts against the machine, unless that host is trying a change", async () => {
  for (const hasPermit of [true, false]) {
    const trial = await running(3);
    const [first] = trial.names();
    if (hasPermit) trial.grantPermit(first);
    trial.troubleOf = (name) => (name === first ? SERVICE_DOWN : undefined);
    assert.equal(trial.deletions(HOUR), hasPermit ? 0 : 1);
  }
});

test("a Node that a change has broken is kept, and gets time to recover once the change is corrected", async () => {
  const trial = await running(3, { isKubernetes: true });
  const [first] = trial.names();
  trial.kubernetes("c").note(first, { up: false }, trial.nowMs);
  trial.troubleOf = (name) => (trial.names().includes(name) ? SERVICE_DOWN : undefined);
  assert.equal(trial.deletions(HOUR), 0);
  trial.troubleOf = () => undefined;
  assert.equal(trial.deletions(30_000), 0);
  assert.equal(trial.deletions(2 * MINUTE), 1);
});

for (const isKubernetes of [false, true]) {
  const kind = isKubernetes ? "node" : "plain host";
  test(`a new ${kind} that cannot converge is kept past startupTimeout, and comes up once it can`, async () => {
    const trial = await running(1, { isKubernetes });
    const old = trial.all(kinds.machine).map(({ metadata }) => metadata.name);
    trial.troubleOf = (name) => (old.includes(name) ? undefined : NO_PACKAGE);
    await trial.apply(undefined, { ...topology(2), version: isKubernetes ? "1.33.1" : undefined });
    assert.equal(trial.deletions(2 * HOUR), 0);
    assert.match(trial.waits(), /ProfilesNotMet: .*has not come up within 10m/);
    trial.troubleOf = () => undefined;
    assert.deepEqual([trial.deletions(MINUTE), trial.verdict()], [0, "MachinesReady"]);
  });
}

test("a dead host is replaced while a profile fails on all the others", async () => {
  const trial = await running(3);
  const [dead] = trial.names();
  trial.troubleOf = () => NO_PACKAGE;
  trial.settle(HOUR);
  trial.power(dead, false);
  assert.equal(trial.deletions(30_000), 0);
  assert.equal(trial.deletions(HOUR), 1);
  assert.ok(!trial.names().includes(dead));
});

test("a host that falls silent while it takes a change is kept, so that the change goes no further", async () => {
  const trial = await running(3);
  const [first] = trial.names();
  trial.grantPermit(first);
  trial.power(first, false);
  assert.equal(trial.deletions(HOUR), 0);
  assert.match(trial.waits(), /SilentDuringChange/);
});

test("by default, half of a group is replaced and more than half is not", async () => {
  for (const dead of [2, 3]) {
    const trial = await running(4);
    for (const name of trial.names().slice(0, dead)) trial.power(name, false);
    assert.equal(trial.deletions(HOUR), dead === 2 ? 2 : 0);
    if (dead === 3) assert.match(trial.waits(), /3 of 4 in web are not healthy, and maxUnhealthy is half of the group/);
  }
});

test("of two unhealthy machines that serve, the second goes only once a replacement serves", async () => {
  const trial = await running(2, { check: { maxUnhealthy: "100%" } });
  const old = trial.names();
  trial.troubleOf = (name) =>
    old.includes(name) ? DISK_PRESSURE : trial.names().includes(name) ? NO_PACKAGE : undefined;
  assert.equal(trial.deletions(HOUR), 1);
  assert.match(trial.waits(), /LastServing/);
  trial.troubleOf = (name) => (old.includes(name) ? DISK_PRESSURE : undefined);
  assert.equal(trial.deletions(MINUTE), 1);
});

test("a group's only machine is kept while it may serve, and replaced when its Node shows that it does not", async () => {
  for (const isKubernetes of [false, true]) {
    const trial = await running(1, { isKubernetes });
    trial.power(trial.names()[0], false);
    assert.equal(trial.deletions(HOUR), isKubernetes ? 1 : 0);
  }
});

test("when a replacement fails in the same way, the group's repairs stop for good, until that machine is dealt with", async () => {
  const trial = await running(6);
  const old = trial.names();
  const isNew = (name: string): boolean => trial.names().includes(name) && !old.includes(name);
  trial.troubleOf = (name) => (name === old[0] || isNew(name) ? DISK_PRESSURE : undefined);
  assert.equal(trial.deletions(5 * HOUR), 1);
  trial.power(old[1], false);
  assert.equal(trial.deletions(5 * HOUR), 0);
  assert.match(trial.waits(), /ReplacementsFail: .* failed in the same way as a machine before it/);

  trial.troubleOf = () => undefined;
  trial.machinesOf("web").find(({ metadata }) => isNew(metadata.name)).metadata.deletingSince = new Date(trial.nowMs);
  assert.deepEqual([trial.deletions(HOUR), trial.verdict()], [2, "MachinesReady"]);
});

test("machines that fail at different times do not hide each other's failed replacements", async () => {
  const trial = await running(6);
  const old = trial.names();
  const sick = [old[0]];
  trial.troubleOf = (name) =>
    sick.includes(name) || (!old.includes(name) && trial.names().includes(name)) ? DISK_PRESSURE : undefined;
  trial.settle(30_000);
  sick.push(old[1]);
  assert.equal(trial.deletions(5 * HOUR), 2);
});

test("a replacement that fails only after minHealthyPeriod is replaced like any machine", async () => {
  const trial = await running(3);
  const old = trial.names();
  trial.power(old[0], false);
  assert.equal(trial.deletions(2 * HOUR), 1);
  trial.power(
    trial.names().find((name) => !old.includes(name)),
    false,
  );
  assert.equal(trial.deletions(10 * MINUTE), 1);
});

test("a Node that one report lacks is not gone, and one that all reports lack is after a minute", async () => {
  const trial = await running(3, { isKubernetes: true });
  const [name] = trial.names();
  const server = trial.all(kinds.host).find(({ status }) => status.kubernetes?.cluster);
  const view = server.status.kubernetes.cluster;
  const nodes = view.nodes.filter((node) => node.name !== name);
  const cluster = { ...view, nodes, since: new Date(trial.nowMs + MINUTE) };
  const stale = { ...server.status, kubernetes: { ...server.status.kubernetes, cluster } };
  trial.put(kinds.host, { ...server, metadata: { ...server.metadata, name: "behind" }, status: stale });
  assert.equal(trial.deletions(HOUR), 0);
  trial.table(kinds.host).delete("behind");
  trial.settle();

  delete trial.kubernetes("c").contents.nodes[name];
  assert.equal(trial.deletions(30_000), 0);
  assert.equal(trial.deletions(MINUTE), 1);
});
