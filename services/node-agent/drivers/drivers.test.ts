import assert from "node:assert/strict";
import { test } from "node:test";
import { Firewall, HostProfileSpec, Presence, ServiceState } from "../../../libs/api/index.js";
import { Lane } from "../agent/lane.js";
import { renderRuleset } from "./firewall/ruleset.js";
import { lanesOf } from "./host-system.js";
import { parseInstalled } from "./packages/apt.js";
import { diffPackages } from "./packages/packages.js";
import { satisfies } from "./packages/versions.js";
import { diffUnit } from "./services/services.js";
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
  ["oakum's own hold moves", { version: "8" }, at("9-1", { held: true }), ["p"], "install"],
  ["an administrator's hold stands", { version: "8" }, at("9-1", { held: true }), [], "blocked"],
  ["oakum's hold ends with the pin", { version: "" }, at("9-1", { held: true }), ["p"], "unhold"],
  ["an absent package is removed", { version: "", state: Presence.ABSENT }, at("9"), [], "remove"],
];
for (const [name, wanted, have, ownHolds, want] of packageCases) {
  test(name, () =>
    assert.equal(
      diffPackages({ p: wanted }, new Map(have && [["p", have]]), ownHolds)
        .map(({ action }) => action)
        .join(),
      want,
    ),
  );
}

test("a restart never starts a service, and a start makes one needless", () => {
  assert.deepEqual(diffUnit(undefined, { active: false, enabled: true }, true), []);
  assert.deepEqual(diffUnit(undefined, { active: true, enabled: true }, true), ["restart"]);
  assert.deepEqual(diffUnit(ServiceState.RUNNING, { active: false, enabled: undefined }, true), ["start"]);
  assert.deepEqual(diffUnit(ServiceState.STOPPED, { active: true, enabled: true }, true), ["stop", "disable"]);
});

test("text that slipped past admission cannot become a firewall rule", () => {
  const rule = { protocol: "tcp", ports: [{ first: 1, last: 1 }] };
  for (const allow of [
    { 'x" accept #': rule },
    { x: { ...rule, protocol: "tcp;" } },
    { x: { ...rule, from: ["::/0 }"] } },
  ]) {
    assert.throws(() => renderRuleset(Firewall.fromPartial({ allow }), []), /cannot be part of a firewall rule/);
  }
});

test("a failing package stops nothing else, and is not tried again at once", async () => {
  const system = await simulatedSystem("host");
  const { install } = system.packages;
  let attempts = 0;
  system.packages.install = (requests) => {
    attempts++;
    return requests.some(({ name }) => name === "bad")
      ? Promise.reject(new Error("no such package"))
      : install(requests);
  };
  const state = HostProfileSpec.fromPartial({
    packages: { bad: {}, good: {} },
    files: { "/f": { content: "", mode: "0644" } },
  });
  const [lane, done] = [new Lane(lanesOf(system).software), []];
  const pass = () =>
    lane.pass({ state, clusterAddresses: [] }, { starting() {}, done: ({ target }) => done.push(target) });
  const problem = { area: "package", target: "bad", message: "no such package" };
  assert.deepEqual([await pass(), done, attempts], [[problem], ["good", "/f"], 3]);
  assert.deepEqual([await pass(), attempts], [[problem], 3]);
});
