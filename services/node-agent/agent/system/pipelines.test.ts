import assert from "node:assert/strict";
import { test } from "node:test";
import { Firewall, HostProfileSpec, Presence, ServiceState, Swap } from "../../../../libs/api/index.js";
import { NO_MEMBERS, renderRuleset } from "../drivers/firewall/ruleset.js";
import { EMPTY_TRANSACTION } from "../drivers/host/package-transaction.js";
import { satisfies } from "../drivers/host/package-versions.js";
import { modulesDriver } from "../drivers/kernel/modules.js";
import { parseInstalled } from "../drivers/packages/apt/dpkg.js";
import { diffPackages } from "../drivers/packages/diff-packages.js";
import { diffUnit } from "../drivers/services/diff-unit.js";
import { Pipeline } from "../pipeline.js";
import { createPipelines } from "./pipelines.js";
import { simulatedSystem } from "./simulated-system.js";

test("a wanted version matches its own release and no other", () => {
  const yes = [
    "1.34.1-1.1 1.34.1",
    "1.34.1-2.1 1.34.1-2.1",
    "2:1.1-3 1.1",
    "1.6.20~ds1-1+b1 1.6.20",
    "1.1-1 0:1.1",
    "1.1 1.1",
  ];
  const no = [
    "1.34.10-1.1 1.34.1",
    "1.34.1~rc.1-1 1.34.1",
    "1.34.1-1.1 1.34.1-2.1",
    "1.1-3 2:1.1",
    "1.34.1-1 1.34",
    "1.30-1 1.3",
  ];
  for (const pair of [...yes, ...no]) assert.equal(satisfies(...pair.split(" ")), yes.includes(pair), pair);
});

test("dpkg's states are told apart", () => {
  const installed = parseInstalled("a\tii \t1\nb\thi \t2\nc\trc \t3\nd\tiU \t4\ne\tun \t\nf\tiHR\t5\n");
  const summary = [...installed].map(
    ([name, { held, broken }]) => name + (held ? " held" : "") + (broken ? " broken" : ""),
  );
  assert.deepEqual(summary, ["a", "b held", "d broken", "f broken"]);
});

const at = (version, more = {}) => ({ version, held: false, broken: false, ...more });
const packageCases = [
  ["a missing package is installed", { version: "" }, undefined, [], "install"],
  ["any version will do", { version: "" }, at("9"), [], ""],
  ["a half-installed package is finished", { version: "" }, at("9", { broken: true }), [], "install"],
  ["a pinned package is held", { version: "9" }, at("9-1"), [], "hold"],
  ["oakum's own hold moves", { version: "10" }, at("9-1", { held: true }), ["p"], "install"],
  ["a pin goes back from what an earlier pin installed", { version: "8" }, at("9-1"), [], "install", { p: "9" }],
  ["a pin does not go below what another has installed", { version: "8" }, at("9-1"), [], "blocked"],
  ["nor below what another has upgraded to", { version: "8" }, at("9-1"), [], "blocked", { p: "8" }],
  ["unless it is allowed to", { version: "8", allowDowngrade: true }, at("9-1"), [], "install"],
  ["and never if that is forbidden", { version: "8", allowDowngrade: false }, at("9-1"), [], "blocked", { p: "9" }],
  ["an administrator's hold stands", { version: "8" }, at("9-1", { held: true }), [], "blocked"],
  ["oakum's hold ends with the pin", { version: "" }, at("9-1", { held: true }), ["p"], "unhold"],
  ["an absent package is removed", { version: "", state: Presence.ABSENT }, at("9"), [], "remove"],
];
for (const [name, wanted, have, heldPackages, want, installedPins] of packageCases) {
  test(name, () =>
    assert.equal(
      diffPackages({ p: wanted }, new Map(have && [["p", have]]), { heldPackages, installedPins })
        .map(({ action }) => action)
        .join(),
      want,
    ),
  );
}

test("a restart never starts a service, and a start makes one needless", () => {
  const run = { id: "1", pid: 1 };
  assert.deepEqual(diffUnit(undefined, { enabled: true }, true), []);
  assert.deepEqual(diffUnit(undefined, { run, enabled: true }, true), ["restart"]);
  assert.deepEqual(diffUnit(ServiceState.RUNNING, {}, true), ["start"]);
  assert.deepEqual(diffUnit(ServiceState.ENABLED, { enabled: false }, true), ["enable"]);
  assert.deepEqual(diffUnit(ServiceState.STOPPED, { run, enabled: true }, true), ["stop", "disable"]);
});

test("text that slipped past admission cannot become a firewall rule", () => {
  const rule = { protocol: "tcp", ports: [{ first: 1, last: 1 }] };
  for (const allow of [
    { 'x" accept #': rule },
    { x: { ...rule, protocol: "tcp;" } },
    { x: { ...rule, from: ["::/0 }"] } },
  ]) {
    assert.throws(
      () => renderRuleset(Firewall.fromPartial({ allow }), NO_MEMBERS),
      /cannot be part of a firewall rule/,
    );
  }
});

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

test("the package with a kernel's extra modules is installed only when br_netfilter is in it", async () => {
  const system = await simulatedSystem("rocky");
  const installed = [];
  const packages = {
    ...system.packages,
    extraModules: { name: "kernel-modules-extra", version: "6.12" },
    commit: async ({ install: [{ name, version }] }) => installed.push(`${name}-${version}`),
  };
  const kernel = {
    missingModules: async (names) => names,
    async loadModule(name) {
      if (name === "br_netfilter" && installed.length > 0) return;
      throw new Error(`modprobe: FATAL: Module ${name} not found in directory /lib/modules/6.12`);
    },
  };
  const state = HostProfileSpec.fromPartial({ modules: ["misspelt", "br_netfilter"] });
  const [misspelt, bridge] = (await modulesDriver({ ...system, kernel, packages }).plan({ state })).steps;
  await assert.rejects(misspelt.apply(), /misspelt not found/);
  assert.deepEqual(installed, []);
  await bridge.apply();
  assert.deepEqual(installed, ["kernel-modules-extra-6.12"]);
});

test("a reboot is announced before it starts, and a hold that comes meanwhile stops it", async () => {
  async function rebootWith({ heldMeanwhile }) {
    const story = [];
    const apply = async () => void story.push("reboot");
    const step = { action: "reboot", target: "*", detail: "", final: true, apply };
    const pipeline = new Pipeline([{ area: "update", plan: async () => ({ steps: [step] }) }]);
    let isHeld = false;
    const announce = async () => {
      story.push("announce");
      isHeld = heldMeanwhile;
    };
    const control = { allows: () => !isHeld, starting() {}, done() {}, announce };
    const { pending } = await pipeline.pass({ state: HostProfileSpec.create() }, control);
    return { story, pending: pending.map(({ action }) => action) };
  }
  assert.deepEqual(await rebootWith({ heldMeanwhile: false }), { story: ["announce", "reboot"], pending: [] });
  assert.deepEqual(await rebootWith({ heldMeanwhile: true }), { story: ["announce"], pending: ["reboot"] });
});
