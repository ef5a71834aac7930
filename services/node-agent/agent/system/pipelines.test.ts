import assert from "node:assert/strict";
import { test } from "node:test";
import { HostProfileSpec, Swap } from "../../../../libs/api/index.js";
import { NO_MEMBERS } from "../drivers/firewall/ruleset.js";
import { EMPTY_TRANSACTION } from "../drivers/host/package-transaction.js";
import { Pipeline } from "../pipeline.js";
import { createPipelines } from "./pipelines.js";
import { simulatedSystem } from "./simulated-system.js";

test("a failing package stops nothing else, and is not tried again at once", async () => {
  const system = await simulatedSystem("host");
  const { commit } = system.packages;
  let attempts = 0;
  system.packages.commit = (transaction, ...rest) => {
    attempts++;
    return transaction.install.some(({ name }) => name === "bad")
      ? Promise.reject(new Error("no such package"))
      : commit(transaction, ...rest);
  };
  const state = HostProfileSpec.fromPartial({
    packages: { bad: {}, good: {} },
    files: { "/f": { content: "", mode: "0644" } },
  });
  const pipeline = new Pipeline(createPipelines(system).software);
  const done = [];
  const control = { allows: () => true, starting() {}, done: ({ target }) => done.push(target) };
  const pass = async () => (await pipeline.pass({ state, ...NO_MEMBERS, proxyEnvironment: {} }, control)).problems;
  const problem = { area: "package", target: "bad", message: "no such package", waiting: false };
  assert.deepEqual([await pass(), done, attempts], [[problem], ["good", "/f"], 3]);
  assert.deepEqual([await pass(), attempts], [[problem], 3]);
});

test("swap is turned off only with a permit, guarded for the boot, and given back when it is no longer declared", async () => {
  const system = await simulatedSystem("host");
  await system.kernel.setSwap(true);
  const pipeline = new Pipeline(createPipelines(system).software);
  const pass = async (swap, permit) => {
    const control = { allows: ({ disruption }) => permit || !disruption, starting() {}, done() {} };
    const { pending } = await pipeline.pass({ state: HostProfileSpec.fromPartial({ swap }), ...NO_MEMBERS }, control);
    const guard = await system.files.observe("/etc/systemd/system/swap.d/oakum.conf");
    return [pending.length, (await system.kernel.activeSwap()).length, guard.type];
  };
  assert.deepEqual(await pass(Swap.UNSPECIFIED, true), [0, 1, "missing"]);
  assert.deepEqual(await pass(Swap.DISABLED, false), [1, 1, "file"]);
  assert.deepEqual(await pass(Swap.DISABLED, true), [0, 0, "file"]);
  assert.deepEqual(await pass(Swap.UNSPECIFIED, true), [0, 0, "missing"]);
  assert.deepEqual(await pass(Swap.ENABLED, true), [0, 1, "missing"]);
});

test("a package that waits for a permit is not installed along with one that needs none", async () => {
  const system = await simulatedSystem("host");
  await system.packages.commit({ ...EMPTY_TRANSACTION, install: [{ name: "old", version: "1" }] }, {}, async () => {});
  const state = HostProfileSpec.fromPartial({ packages: { fresh: {}, old: { version: "2" } } });
  await new Pipeline(createPipelines(system).software).pass(
    { state },
    { allows: ({ disruption }) => !disruption, starting() {}, done() {} },
  );
  assert.deepEqual(
    [...(await system.packages.installed())].map(([name, { version }]) => name + version),
    ["old1", "fresh1.0"],
  );
});
