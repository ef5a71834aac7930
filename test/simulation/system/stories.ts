// What a run does to its world.
import assert from "node:assert/strict";
import { kinds } from "../../../libs/api/kinds.js";
import { CP } from "../shapes.js";
import { corrected, drawEdit, EDITS, isFailing } from "./edits.js";

const STRATEGIES = ["RollingUpdate", "InPlace"];
const FIRST = { cores: 2, maxPods: 100, version: 0, edition: 0, concurrency: 1 };

function drawShape(dice) {
  const group = (at) => ({
    name: `g${at}`,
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
    ...FIRST,
    isPlain: dice.below(5) < 2,
    controlPlane: dice.pick([1, 3]),
    type: dice.pick(STRATEGIES),
    budget: dice.pick([1, 1, 2]),
    groups: Array.from({ length: dice.oneIn(5) ? 2 : 1 }, (_, at) => group(at)),
  };
}

/** No planner can keep a quorum that the failures alone take away, or go on without the machine that ran init. */
function canSpare({ kubernetes, database, cloud }, { name }) {
  if (database.get(kinds.machine, name)?.metadata.labels["oakum/group"] !== CP) return true;
  const voters = kubernetes.contents.members.filter(({ learner }) => !learner);
  const isWell = (member) => [...cloud.hosts.values()].some((host) => host.name === member.name && host.isUp);
  return voters.length >= 3 && voters.every(isWell) && [...cloud.hosts.values()].every(({ isUp }) => isUp);
}

const FAULTS = {
  "a crash of a service": ({ services }, { service }) => services.crash(service.name),
  "a crash of an agent": (_, { host }) => host?.restartAgent(),
  "a service cut off": ({ scheduler }, { service, forMs }) => (service.cutOffUntilMs = scheduler.nowMs + forMs),
  "a host cut off": (_, { host, forMs }) => host?.cutOff(forMs),
  "the database away": ({ database, scheduler }, { forMs }) =>
    (database.process.cutOffUntilMs = scheduler.nowMs + forMs / 4),
  "a service's clock set": ({ dice }, { service }) => (service.skewMs = dice.below(240_000) - 120_000),
  "a host's clock set": ({ dice }, { host }) => host && (host.process.skewMs = dice.below(240_000) - 120_000),
  "a host switched off": (world, { host }) => host && canSpare(world, host) && host.power(false),
  "a machine deleted": (world, { host }) =>
    host &&
    canSpare(world, host) &&
    world.database.get(kinds.machine, host.name) &&
    world.delete(kinds.machine, host.name),
};

async function suffer(world, forMs) {
  const { dice, scheduler, services, cloud } = world;
  for (const untilMs = scheduler.nowMs + forMs; scheduler.nowMs < untilMs; await scheduler.run(dice.below(30_000))) {
    const fault = dice.pick(Object.keys(FAULTS));
    const service = dice.pick(Object.values(services.processes));
    const target = { service, host: dice.pick([...cloud.hosts.values()]), forMs: dice.below(40_000) };
    world.tell(`${fault}: ${service.name} or ${target.host?.name}`);
    FAULTS[fault](world, target);
  }
}

/** Edits and faults at random. Then the faults stop, but the clocks stay as wrong as they are. */
export async function trouble(world) {
  const { dice, network, cloud } = world;
  let shape = drawShape(dice);
  await world.apply(shape);
  if (!dice.oneIn(3)) await world.settle(shape);
  network.hasTrouble = true;
  for (let edits = dice.pick([1, 1, 1, 2, 2, 3]); edits > 0; edits--) {
    const what = drawEdit(dice);
    world.tell(`the edit is: ${what}`);
    const { shape: next, ...manner } = EDITS[what](shape, dice);
    if (await world.apply(next, manner)) shape = next;
    // A mistake often stands for longer than a health check waits.
    const isLong = dice.oneIn(isFailing(shape) ? 3 : 10);
    await suffer(world, isLong ? 420_000 : dice.below(60_000));
  }
  network.hasTrouble = false;
  world.tell("the faults stop");
  for (const host of cloud.hosts.values()) if (!host.isUp) host.power(true);
  if (isFailing(shape)) {
    // With nothing else in its way, the mistake gets the time to do all the harm that it can.
    await world.scheduler.run(dice.pick([1, 12]) * 60_000);
    shape = corrected(shape);
    assert.ok(await world.apply(shape), "convergence: the correction is refused");
  }
  await world.settle(shape);
  await world.stayQuiet();
  network.hasTrouble = dice.oneIn(2);
  await world.deleteCluster();
}

/** One cluster's life, in which whoever makes the write of that number crashes right after it. Resolves to whether one did. */
export async function crashAfterWrite(world, number) {
  let writes = 0;
  world.crashesAfterWrite = () => ++writes === number;
  const groups = [{ name: "g0", replicas: 1, type: "InPlace", isPool: false, limits: [0, 1] }];
  const shape = { ...FIRST, isPlain: false, controlPlane: 3, type: "RollingUpdate", budget: 1, groups };
  for (const each of [shape, { ...shape, version: 1, edition: 1 }]) {
    await world.apply(each);
    await world.settle(each);
  }
  await world.deleteCluster();
  return writes >= number;
}
