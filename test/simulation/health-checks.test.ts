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
import { HOUR_MS, MACHINE, MINUTE_MS, stepsLike, TestCluster } from "../support/test-cluster.js";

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

/** A cluster whose hosts report the conditions that `troubleOf` returns for them. Other hosts are always well. */
class TroubledCluster extends TestCluster {
  troubleOf = (_name: string): object | undefined => undefined;

  override events(cluster: string) {
    return super.events(cluster).map((act) => () => {
      const hostsBefore = new Map(this.all(kinds.host).map((host) => [host.metadata.name, host]));
      const stateBefore = this.#state();
      act();
      for (const host of this.all(kinds.host)) this.#overrule(host, hostsBefore.get(host.metadata.name));
      // A stand-in that only reports its host well again has changed nothing once it is overruled.
      return this.#state() !== stateBefore;
    });
  }

  #state() {
    return JSON.stringify([this.all(kinds.host), this.all(kinds.machine), this.all(kinds.operation)]);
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

  webNames = () => this.namesOf("web");
  /** Runs for this long, and returns how many machines were deleted. */
  deletionsWithin = (forMs: number): number => stepsLike(this.settle(forMs), "delete").length;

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
  const sim = new TroubledCluster();
  if (!isKubernetes) return sim.bringUp({ provisioner: "plain", workers: { deployments } }, topology(replicas));
  const classSpec = { provisioner: "kubeadm", controlPlane: { machine: MACHINE }, workers: { deployments } };
  return sim.bringUp(classSpec, { ...topology(replicas), version: "1.33.1" });
}

for (const [what, trouble] of Object.entries({ "a misspelt package": NO_PACKAGE, "a dead service": SERVICE_DOWN })) {
  test(`${what} on every host costs no machine, even with maxUnhealthy at 100%`, async () => {
    const sim = await running(3, { check: { maxUnhealthy: "100%" } });
    sim.troubleOf = () => trouble;
    assert.equal(sim.deletionsWithin(2 * HOUR_MS), 0);
    assert.match(sim.waits(), /ProfilesNotMet: .* is kept, as a new machine would get the same profiles: (pack|serv)/);
  });
}

test("a host that serves is kept though it alone fails its profile", async () => {
  const sim = await running(3);
  const [first] = sim.webNames();
  sim.troubleOf = (name) => (name === first ? NO_PACKAGE : undefined);
  assert.equal(sim.deletionsWithin(HOUR_MS), 0);
});

test("a service that is down on one host counts against the machine, unless that host is trying a change", async () => {
  for (const hasPermit of [true, false]) {
    const sim = await running(3);
    const [first] = sim.webNames();
    if (hasPermit) sim.grantPermit(first);
    sim.troubleOf = (name) => (name === first ? SERVICE_DOWN : undefined);
    assert.equal(sim.deletionsWithin(HOUR_MS), hasPermit ? 0 : 1);
  }
});

test("a Node that a change has broken is kept, and gets time to recover once the change is corrected", async () => {
  const sim = await running(3, { isKubernetes: true });
  const [first] = sim.webNames();
  sim.kubernetes("c").note(first, { up: false }, sim.nowMs);
  sim.troubleOf = (name) => (sim.webNames().includes(name) ? SERVICE_DOWN : undefined);
  assert.equal(sim.deletionsWithin(HOUR_MS), 0);
  sim.troubleOf = () => undefined;
  assert.equal(sim.deletionsWithin(30_000), 0);
  assert.equal(sim.deletionsWithin(2 * MINUTE_MS), 1);
});

for (const isKubernetes of [false, true]) {
  const kind = isKubernetes ? "node" : "plain host";
  test(`a new ${kind} that cannot converge is kept past startupTimeout, and comes up once it can`, async () => {
    const sim = await running(1, { isKubernetes });
    const old = sim.all(kinds.machine).map(({ metadata }) => metadata.name);
    sim.troubleOf = (name) => (old.includes(name) ? undefined : NO_PACKAGE);
    await sim.apply(undefined, { ...topology(2), version: isKubernetes ? "1.33.1" : undefined });
    assert.equal(sim.deletionsWithin(2 * HOUR_MS), 0);
    assert.match(sim.waits(), /ProfilesNotMet: .*has not come up within 10m/);
    sim.troubleOf = () => undefined;
    assert.deepEqual([sim.deletionsWithin(MINUTE_MS), sim.readyReason()], [0, "MachinesReady"]);
  });
}

test("a dead host is replaced while a profile fails on all the others", async () => {
  const sim = await running(3);
  const [dead] = sim.webNames();
  sim.troubleOf = () => NO_PACKAGE;
  sim.settle(HOUR_MS);
  sim.switchOff(dead);
  assert.equal(sim.deletionsWithin(30_000), 0);
  assert.equal(sim.deletionsWithin(HOUR_MS), 1);
  assert.ok(!sim.webNames().includes(dead));
});

test("a host that falls silent while it takes a change is kept, so that the change goes no further", async () => {
  const sim = await running(3);
  const [first] = sim.webNames();
  sim.grantPermit(first);
  sim.switchOff(first);
  assert.equal(sim.deletionsWithin(HOUR_MS), 0);
  assert.match(sim.waits(), /SilentDuringChange/);
});

test("by default, half of a group is replaced and more than half is not", async () => {
  for (const dead of [2, 3]) {
    const sim = await running(4);
    for (const name of sim.webNames().slice(0, dead)) sim.switchOff(name);
    assert.equal(sim.deletionsWithin(HOUR_MS), dead === 2 ? 2 : 0);
    if (dead === 3) assert.match(sim.waits(), /3 of 4 in web are not healthy, and maxUnhealthy is half of the group/);
  }
});

test("of two unhealthy machines that serve, the second goes only once a replacement serves", async () => {
  const sim = await running(2, { check: { maxUnhealthy: "100%" } });
  const old = sim.webNames();
  sim.troubleOf = (name) => {
    if (old.includes(name)) return DISK_PRESSURE;
    return sim.webNames().includes(name) ? NO_PACKAGE : undefined;
  };
  assert.equal(sim.deletionsWithin(HOUR_MS), 1);
  assert.match(sim.waits(), /LastServing/);
  sim.troubleOf = (name) => (old.includes(name) ? DISK_PRESSURE : undefined);
  assert.equal(sim.deletionsWithin(MINUTE_MS), 1);
});

test("a group's only machine is kept while it may serve, and replaced when its Node shows that it does not", async () => {
  for (const isKubernetes of [false, true]) {
    const sim = await running(1, { isKubernetes });
    sim.switchOff(sim.webNames()[0]);
    assert.equal(sim.deletionsWithin(HOUR_MS), isKubernetes ? 1 : 0);
  }
});

test("when a replacement fails in the same way, the group's repairs stop for good, until that machine is dealt with", async () => {
  const sim = await running(6);
  const old = sim.webNames();
  const isNew = (name: string): boolean => sim.webNames().includes(name) && !old.includes(name);
  sim.troubleOf = (name) => (name === old[0] || isNew(name) ? DISK_PRESSURE : undefined);
  assert.equal(sim.deletionsWithin(5 * HOUR_MS), 1);
  sim.switchOff(old[1]);
  assert.equal(sim.deletionsWithin(5 * HOUR_MS), 0);
  assert.match(sim.waits(), /ReplacementsFail: .* failed in the same way as a machine before it/);

  sim.troubleOf = () => undefined;
  sim.deleteMachine(sim.webNames().find(isNew));
  assert.deepEqual([sim.deletionsWithin(HOUR_MS), sim.readyReason()], [2, "MachinesReady"]);
});

test("machines that fail at different times do not hide each other's failed replacements", async () => {
  const sim = await running(6);
  const old = sim.webNames();
  const sick = [old[0]];
  sim.troubleOf = (name) =>
    sick.includes(name) || (!old.includes(name) && sim.webNames().includes(name)) ? DISK_PRESSURE : undefined;
  sim.settle(30_000);
  sick.push(old[1]);
  assert.equal(sim.deletionsWithin(5 * HOUR_MS), 2);
});

test("a replacement that fails only after minHealthyPeriod is replaced like any machine", async () => {
  const sim = await running(3);
  const old = sim.webNames();
  sim.switchOff(old[0]);
  assert.equal(sim.deletionsWithin(2 * HOUR_MS), 1);
  sim.switchOff(sim.webNames().find((name) => !old.includes(name)));
  assert.equal(sim.deletionsWithin(10 * MINUTE_MS), 1);
});

test("a Node that one report lacks is not gone, and one that all reports lack is after a minute", async () => {
  const sim = await running(3, { isKubernetes: true });
  const [name] = sim.webNames();
  const server = sim.all(kinds.host).find(({ status }) => status.kubernetes?.cluster);
  const view = server.status.kubernetes.cluster;
  const nodes = view.nodes.filter((node) => node.name !== name);
  const cluster = { ...view, nodes, since: new Date(sim.nowMs + MINUTE_MS) };
  const stale = { ...server.status, kubernetes: { ...server.status.kubernetes, cluster } };
  sim.put(kinds.host, { ...server, metadata: { ...server.metadata, name: "behind" }, status: stale });
  assert.equal(sim.deletionsWithin(HOUR_MS), 0);
  sim.table(kinds.host).delete("behind");
  sim.settle();

  delete sim.kubernetes("c").contents.nodes[name];
  assert.equal(sim.deletionsWithin(30_000), 0);
  assert.equal(sim.deletionsWithin(MINUTE_MS), 1);
});
