// Random topologies, edits, failures and crashes, with the others' events in any order.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { kinds } from "../../libs/api/kinds.js";
import { isWithinSkew, minorOf } from "../../libs/kubernetes/versions.js";
import { newHold } from "../../libs/profiles/holds.js";
import { MACHINE, Trial } from "../support/world.js";

const CP = "control-plane";
const VERSIONS = ["1.30.0", "1.31.0", "1.32.0", "1.33.0", "1.34.0", "1.34.1", "1.35.0"];
const CHECK = { unhealthyConditions: [{ type: "Connected", status: "False", timeout: "5m" }] };
/** Longer runs: OAKUM_TEST_RUNS=2000. */
const RUNS = Number(process.env.OAKUM_TEST_RUNS ?? 60);

const types = fc.constantFrom("RollingUpdate", "InPlace");
const limits = fc.constantFrom([1, 0], [0, 1], [2, 1], ["50%", "50%"]);
const groups = fc.record({
  replicas: fc.nat(4),
  type: types,
  limits,
  isPool: fc.boolean(),
  deferUpgrade: fc.constantFrom(false, false, true),
});
const shapes = fc.record({
  isPlain: fc.constantFrom(false, false, false, true),
  controlPlane: fc.constantFrom(1, 3, 3, 5),
  type: types,
  budget: fc.constantFrom(undefined, 1, 3),
  concurrency: fc.constantFrom(1, 2),
  groups: fc.array(groups, { maxLength: 3 }),
});
const moves = fc.record({
  what: fc.constantFrom(
    "upgrade",
    "upgrade",
    "scale",
    "controlPlane",
    "resize",
    "defer",
    "kill",
    "delete",
    "drop",
    "settings",
    "hold",
  ),
  amount: fc.nat(1_000),
  ticks: fc.nat(400),
});

function manifestsOf({ isPlain, controlPlane, type, budget, concurrency, groups, cores, version, maxPods }) {
  const bootstrap = isPlain ? undefined : { kubelet: { maxPods } };
  const machine = { ...MACHINE, constraints: { cores } };
  const listed = (isPool) =>
    groups.flatMap(({ name, replicas, type, limits: [maxSurge, maxUnavailable], deferUpgrade, ...group }) =>
      group.isPool === isPool
        ? {
            name,
            class: "w",
            replicas,
            strategy: { type, maxSurge, maxUnavailable },
            deferUpgrade: deferUpgrade && !isPlain,
          }
        : [],
    );
  const workers = {
    deployments: { name: "w", machine, bootstrap, healthCheck: CHECK },
    pools: { name: "w", machine, bootstrap },
  };
  const common = {
    disruption: { maxUnavailable: budget },
    workers: { deployments: listed(false), pools: listed(true) },
  };
  if (isPlain) return [{ provisioner: "plain", workers }, common];
  return [
    {
      provisioner: "kubeadm",
      versions: VERSIONS,
      workers,
      controlPlane: { machine, bootstrap, healthCheck: CHECK, strategy: { type } },
    },
    {
      ...common,
      version: VERSIONS[version],
      upgradeConcurrency: concurrency,
      controlPlane: { replicas: controlPlane },
    },
  ];
}

function edited(shape, { what, amount }) {
  const next = structuredClone(shape);
  const group = next.groups[amount % next.groups.length];
  if (what === "upgrade") next.version = Math.min(VERSIONS.length - 1, next.version + 1 + (amount % 5));
  if (what === "controlPlane") next.controlPlane = [1, 3, 5][amount % 3];
  if (what === "resize") next.cores++;
  if (what === "settings") next.maxPods = 100 + (amount % 3);
  if (what === "scale" && group) group.replicas = amount % 5;
  if (what === "defer" && group) group.deferUpgrade = !group.deferUpgrade;
  if (what === "drop") next.groups = next.groups.filter((other) => other !== group);
  return next;
}

function checkCluster(trial) {
  const kubernetes = trial.kubernetes("c");
  const { nodes, members, version } = kubernetes.contents;
  const servers = members.flatMap(({ name }) => nodes[name]?.apiServer ?? []);
  assert.ok(version === "" || kubernetes.hasQuorum, "quorum");
  assert.ok(
    servers.every((a) => servers.every((b) => Math.abs(minorOf(a) - minorOf(b)) <= 1)),
    "skew of API servers",
  );
  for (const { kubelet, apiServer } of Object.values(nodes))
    assert.ok(apiServer || servers.every((server) => isWithinSkew(kubelet, server)), "skew of a kubelet");
  const claims = trial.all(kinds.disruptionBudget)[0]?.spec.claims ?? {};
  for (const [name, { cordoned }] of Object.entries(nodes))
    assert.ok(!cordoned || name in claims || !trial.shelf(kinds.machine).has(name), "a drain with no claim");
  assert.ok(
    trial
      .machinesOf(CP)
      .filter(
        ({ metadata }) => metadata.name in claims && !trial.dead.has(metadata.name) && metadata.finalizers.length > 0,
      ).length <= 1,
    "two of the control plane out",
  );
}

/** Counted from the stored resources, not from the planner's own sums. */
function lookWithinBudget(trial, crash) {
  const claims = () => Object.keys(trial.all(kinds.disruptionBudget)[0]?.spec.claims ?? {});
  const isDown = (name) =>
    trial
      .shelf(kinds.host)
      .get(name)
      ?.status.conditions.some(({ type, status }) => type === "Available" && status !== 1);
  const served = trial.all(kinds.machine).flatMap(({ metadata, status }) => (status.firstReadyAt ? metadata.name : []));
  const before = claims();
  const changed = trial.look(crash);
  const out = served.filter((name) => claims().includes(name) || isDown(name));
  const most =
    trial.cluster.spec.disruption?.maxUnavailable ??
    Math.max(1, ...trial.stateOf("c").groups.map(({ resource }) => resource.spec.maxUnavailable));
  const tookOne = out.some((name) => !before.includes(name) && !isDown(name) && !trial.dead.has(name));
  assert.ok(!tookOne || out.length <= most, `budget: ${out} are out, and ${most} may be`);
  return changed;
}

function harm(trial, { what, amount }) {
  const machines = trial.all(kinds.machine);
  const machine = machines[amount % machines.length];
  if (machine === undefined || (machine.spec.versions && !trial.all(kinds.controlPlane)[0].status.initializedAt))
    return;
  if (what === "delete") machine.metadata.deletingSince ??= new Date(trial.nowMs);
  const host = trial.shelf(kinds.host).get(machine.metadata.name);
  if (what === "hold" && host) host.spec.hold = host.spec.hold ? undefined : newHold("a test", "me", undefined, true);
  // No planner can keep a quorum that the failures alone take away.
  const spare =
    trial.kubernetes("c").contents.members.filter(({ learner }) => !learner).length >= 3 &&
    trial.machinesOf(CP).every(({ metadata }) => !trial.dead.has(metadata.name));
  if (what === "kill" && (machine.metadata.labels["oakum/group"] !== CP || spare))
    trial.power(machine.metadata.name, false);
}

async function play(drawn, script, seed) {
  const trial = new Trial();
  let shape = {
    ...drawn,
    cores: 2,
    maxPods: 100,
    version: 0,
    groups: drawn.groups.map((group, at) => ({ ...group, name: `g${at}` })),
  };
  await trial.apply(...manifestsOf(shape));
  if (seed % 3 > 0) trial.settle();
  const dice = fc
    .sample(fc.nat(), { seed, numRuns: 1, unbiased: true })
    .map((start) => () => (start = (start * 1_103_515_245 + 12_345) % 2 ** 31) >> 8)[0];
  for (const move of script) {
    const next = edited(shape, move);
    if ((await trial.tryApply(...manifestsOf(next))) === "") shape = next;
    harm(trial, move);
    for (let tick = 0; tick < move.ticks; tick++) {
      const events = trial.events("c");
      if (events.length === 0 || dice() % 5 === 0) lookWithinBudget(trial, dice() % 10 === 0);
      else for (let some = 0; some < 4; some++) events[dice() % events.length]();
      trial.nowMs += dice() % 50 === 0 ? 120_000 : 100;
      checkCluster(trial);
    }
  }

  // The faults stop.
  for (const name of [...trial.dead]) trial.power(name, true);
  for (const { spec } of trial.all(kinds.host)) spec.hold = undefined;
  shape.groups = shape.groups.map((group) => ({ ...group, deferUpgrade: false }));
  await trial.apply(...manifestsOf(shape));
  trial.settle(3_600_000, () => checkCluster(trial));
  assert.equal(trial.verdict(), "MachinesReady", trial.waits());
  const wanted = [...(shape.isPlain ? [] : [{ name: CP, replicas: shape.controlPlane }]), ...shape.groups];
  const describe = ({ metadata, spec, status }) =>
    `${metadata.labels["oakum/group"]} ${spec.constraints.cores} ${status.version} ${spec.bootstrap?.kubelet.maxPods ?? ""}`;
  const version = shape.isPlain ? " " : `${VERSIONS[shape.version]} ${shape.maxPods}`;
  assert.deepEqual(
    trial.all(kinds.machine).map(describe).sort(),
    wanted.flatMap(({ name, replicas }) => Array(replicas).fill(`${name} ${shape.cores} ${version}`)).sort(),
  );
  const { nodes, members } = trial.kubernetes("c").contents;
  if (!shape.isPlain)
    assert.deepEqual(
      [Object.keys(nodes).sort(), members.length],
      [[...trial.shelf(kinds.machine).keys()].sort(), shape.controlPlane],
    );
  trial.nowMs += 86_400_000;
  assert.deepEqual([trial.look(), trial.all(kinds.operation), trial.cluster.status.owedHooks], [false, [], []]);
}

test("skew, quorum and budget hold throughout; then it converges, and is quiet", async () => {
  await fc.assert(fc.asyncProperty(shapes, fc.array(moves, { minLength: 1, maxLength: 6 }), fc.nat(), play), {
    seed: 20_261_225,
    numRuns: RUNS,
    endOnFailure: true,
  });
});
