// Which steps go ahead under which permit, with a solver whose side effects the test dictates.
import assert from "node:assert/strict";
import { test } from "node:test";
import { HostProfileSpec, Presence } from "../../../../../libs/api/index.js";
import { Pipeline } from "../../pipeline.js";
import { simulatedSystem } from "../../system/simulated-system.js";
import { EMPTY_TRANSACTION } from "../host/package-transaction.js";
import { packagesDriver } from "./packages.js";

/**
 * Makes a host on which installing `new` has this side effect. With `isOnlyInFreshLists`, the side effect shows only
 * after the package lists have been fetched.
 */
async function hostWhereNewCauses(effect, { isOnlyInFreshLists = false } = {}) {
  const system = await simulatedSystem("host");
  const { simulate, commit } = system.packages;
  await commit({ ...EMPTY_TRANSACTION, install: [{ name: effect.name, version: effect.from }] }, {}, async () => {});
  let isKnown = !isOnlyInFreshLists;
  system.packages.prepare = async () => {
    isKnown = true;
  };
  const widened = (transaction) => {
    const { install, remove } = transaction;
    if (!isKnown || !install.some(({ name }) => name === "new")) return transaction;
    if (effect.to === "") return { ...transaction, remove: [...new Set([...remove, effect.name])] };
    return { ...transaction, install: [...install, { name: effect.name, version: effect.to }] };
  };
  system.packages.simulate = (transaction) => simulate(widened(transaction));
  system.packages.commit = (transaction, ...rest) => commit(widened(transaction), ...rest);

  async function pass(packages, allows) {
    const done = [];
    const control = { allows, starting() {}, done: ({ action, target }) => done.push(`${action} ${target}`) };
    const goal = { state: HostProfileSpec.fromPartial({ packages }), proxyEnvironment: {} };
    const { pending } = await new Pipeline([packagesDriver(system)]).pass(goal, control);
    return { done, pending: pending.map(({ target, needsDrain }) => target + (needsDrain ? " with a drain" : "")) };
  }
  return { system, pass };
}

const withoutPermit = ({ disruption, waves }) => !disruption && !waves;
const withPermit = () => true;

test("neither half of a swap goes without a permit, while another install does", async () => {
  const { pass } = await hostWhereNewCauses({ name: "old", from: "1", to: "" });
  const packages = { old: { state: Presence.ABSENT }, new: {}, other: {} };
  assert.deepEqual(await pass(packages, withoutPermit), { done: ["install other"], pending: ["old", "new"] });
  assert.deepEqual((await pass(packages, ({ target }) => target === "new")).done, []);
  assert.deepEqual(await pass(packages, withPermit), { done: ["remove old", "install new"], pending: [] });
});

test("an upgrade that only fresh lists show waits for a permit, and then owes its restart", async () => {
  const { system, pass } = await hostWhereNewCauses({ name: "web", from: "1", to: "2" }, { isOnlyInFreshLists: true });
  const packages = { new: {}, web: { restart: ["web"] } };
  assert.deepEqual(await pass(packages, withoutPermit), { done: [], pending: ["new"] });
  assert.deepEqual(system.notes.values.pendingRestarts, []);
  assert.deepEqual((await pass(packages, withPermit)).done, ["install new", "upgrade web"]);
  assert.deepEqual(system.notes.values.pendingRestarts, ["web"]);
});

test("the permit for a new version does not cover an upgrade of the kubelet that comes with it", async () => {
  const { system, pass } = await hostWhereNewCauses(
    { name: "kubelet", from: "1", to: "2" },
    { isOnlyInFreshLists: true },
  );
  const { commit } = system.packages;
  await commit({ ...EMPTY_TRANSACTION, install: [{ name: "new", version: "1" }] }, {}, async () => {});
  const result = await pass({ new: { version: "2" } }, ({ disruption }) => disruption !== "each-time");
  assert.deepEqual(result, { done: [], pending: ["new with a drain"] });
});
