// The scripts of a run: what the user does, and which faults strike.
import assert from "node:assert/strict";
import { kinds } from "../../../libs/api/kinds.js";
import { CONTROL_PLANE } from "../../support/test-cluster.js";
import { corrected, drawEdit, EDITS, isFailing } from "./edits.js";

const STRATEGIES = ["RollingUpdate", "InPlace"];
const INITIAL_SHAPE = { cores: 2, maxPods: 100, version: 0, edition: 0, concurrency: 1 };

function drawShape(dice) {
  const group = (index) => ({
    name: `g${index}`,
    replicas: dice.pick([1, 2, 2, 3]),
    type: dice.pick(STRATEGIES),
    isPool: dice.oneIn(4),
    limits: dice.pick([
      [1, 0],
      [0, 1],
      [2, 1],
    ]),
  });
  return {
    ...INITIAL_SHAPE,
    isPlain: dice.below(5) < 2,
    controlPlane: dice.pick([1, 3]),
    type: dice.pick(STRATEGIES),
    budget: dice.pick([1, 1, 2]),
    groups: Array.from({ length: dice.oneIn(5) ? 2 : 1 }, (_, index) => group(index)),
  };
}

/** No planner can keep a quorum that the failures alone take away, or go on without the machine that ran init. */
function canSpare({ kubernetes, database, cloud }, { name }) {
  if (database.get(kinds.machine, name)?.metadata.labels["oakum/group"] !== CONTROL_PLANE) return true;
  const voters = kubernetes.contents.members.filter(({ learner }) => !learner);
  const isWell = (member) => [...cloud.hosts.values()].some((host) => host.name === member.name && host.isUp);
  return voters.length >= 3 && voters.every(isWell) && [...cloud.hosts.values()].every(({ isUp }) => isUp);
}

const MAX_CLOCK_SKEW_MS = 120_000;

const drawSkewMs = (dice) => dice.below(2 * MAX_CLOCK_SKEW_MS) - MAX_CLOCK_SKEW_MS;

/** Each fault is given a service, a host and a duration, and uses what it needs. There may be no host yet. */
const FAULTS = {
  "a crash of a service"({ services }, { service }) {
    services.crash(service.name);
  },
  "a crash of an agent"(_world, { host }) {
    host?.restartAgent();
  },
  "a service cut off"({ scheduler }, { service, forMs }) {
    service.cutOffUntilMs = scheduler.nowMs + forMs;
  },
  "a host cut off"(_world, { host, forMs }) {
    host?.cutOff(forMs);
  },
  "the database away"({ database, scheduler }, { forMs }) {
    database.process.cutOffUntilMs = scheduler.nowMs + forMs / 4;
  },
  "a service's clock set"({ dice }, { service }) {
    service.skewMs = drawSkewMs(dice);
  },
  "a host's clock set"({ dice }, { host }) {
    if (host) host.process.skewMs = drawSkewMs(dice);
  },
  "a host switched off"(world, { host }) {
    if (host && canSpare(world, host)) host.power(false);
  },
  "a machine deleted"(world, { host }) {
    const hasMachine = host && world.database.get(kinds.machine, host.name);
    if (hasMachine && canSpare(world, host)) world.delete(kinds.machine, host.name);
  },
};

async function injectFaults(world, forMs) {
  const { dice, scheduler, services, cloud } = world;
  const untilMs = scheduler.nowMs + forMs;
  while (scheduler.nowMs < untilMs) {
    const fault = dice.pick(Object.keys(FAULTS));
    const service = dice.pick(Object.values(services.processes));
    const target = { service, host: dice.pick([...cloud.hosts.values()]), forMs: dice.below(40_000) };
    world.trace(`${fault}: ${service.name} or ${target.host?.name}`);
    FAULTS[fault](world, target);
    await scheduler.run(dice.below(30_000));
  }
}

async function stopFaultsAndConverge(world, declaredShape) {
  const { dice, network, cloud } = world;
  let shape = declaredShape;
  network.hasFaults = false;
  world.trace("the faults stop");
  for (const host of cloud.hosts.values()) if (!host.isUp) host.power(true);
  if (isFailing(shape)) {
    // With nothing else in its way, the mistake gets the time to do all the harm that it can.
    await world.scheduler.run(dice.pick([1, 12]) * 60_000);
    shape = corrected(shape);
    assert.ok(await world.apply(shape), "convergence: the correction is refused");
  }
  await world.settle(shape);
  await world.stayQuiet();
}

/** Makes edits and injects faults at random. Then the faults stop, but the clocks stay as wrong as they are. */
export async function randomEditsAndFaults(world) {
  const { dice, network } = world;
  let shape = drawShape(dice);
  await world.apply(shape);
  if (!dice.oneIn(3)) await world.settle(shape);

  network.hasFaults = true;
  for (let edits = dice.pick([1, 1, 1, 2, 2, 3]); edits > 0; edits--) {
    const what = drawEdit(dice);
    world.trace(`the edit is: ${what}`);
    const { shape: next, ...options } = EDITS[what](shape, dice);
    if (await world.apply(next, options)) shape = next;
    // A mistake often stands for longer than a health check waits.
    const isLong = dice.oneIn(isFailing(shape) ? 3 : 10);
    await injectFaults(world, isLong ? 420_000 : dice.below(60_000));
  }

  await stopFaultsAndConverge(world, shape);
  network.hasFaults = dice.oneIn(2);
  await world.deleteCluster();
}

/**
 * Creates, upgrades and deletes a cluster. The service that makes the write of that number crashes right after it.
 * Resolves to whether there were that many writes.
 */
export async function crashAfterWrite(world, number) {
  let writes = 0;
  world.crashesAfterWrite = () => ++writes === number;
  const groups = [{ name: "g0", replicas: 1, type: "InPlace", isPool: false, limits: [0, 1] }];
  const shape = { ...INITIAL_SHAPE, isPlain: false, controlPlane: 3, type: "RollingUpdate", budget: 1, groups };
  for (const each of [shape, { ...shape, version: 1, edition: 1 }]) {
    await world.apply(each);
    await world.settle(each);
  }
  await world.deleteCluster();
  return writes >= number;
}
