import assert from "node:assert/strict";
import { test } from "node:test";
import { objectionTo, workerStops } from "./upgrade-path.js";
import { compareVersions } from "./versions.js";

const orders: [name: string, a: string, b: string, order: number][] = [
  ["minors are compared as numbers", "1.9.0", "1.10.0", -1],
  ["a pre-release comes before its release", "1.34.0-rc.1", "1.34.0", -1],
  ["pre-releases are compared by their numbers", "1.34.0-rc.2", "1.34.0-rc.10", -1],
  ["a number in a pre-release comes before a word", "1.34.0-1", "1.34.0-alpha", -1],
  ["builds are compared by their numbers", "1.34.0+build.2", "1.34.0+build.10", -1],
  ["builds that differ in a word have no order", "1.34.0+a.1", "1.34.0+b.2", 0],
];
for (const [name, a, b, order] of orders) {
  test(name, () => {
    assert.equal(compareVersions(a, b), order);
    assert.equal(compareVersions(b, a), 0 - order);
  });
}

const settled = {
  from: "1.32.1",
  to: "1.33.0",
  listed: [],
  controlPlane: { specVersion: "1.32.1", statusVersion: "1.32.1" },
  workerVersions: ["1.32.1"],
  owedHooks: [],
  highestTaken: "1.32.1",
};
const changes: [name: string, change: object, objection: RegExp | undefined][] = [
  ["a settled cluster can go to the next minor", {}, undefined],
  ["a minor cannot be skipped", { to: "1.34.0" }, /skips a minor/],
  ["the class's versions bridge a gap", { to: "1.34.0", listed: ["1.33.2", "1.34.0"] }, undefined],
  ["a class that lists versions allows no other", { listed: ["1.33.2"] }, /not among the class's versions/],
  ["a version that machines run cannot be lowered", { to: "1.32.0" }, /cannot be downgraded/],
  ["an upgrade that no machine has taken can be withdrawn", { to: "1.32.0", highestTaken: "1.32.0" }, undefined],
  ["the next minor waits for the workers", { workerVersions: ["1.31.0"] }, /workers are on 1.31.0/],
  ["a patch does not wait for the workers", { to: "1.32.2", workerVersions: ["1.31.0"] }, undefined],
  ["the next minor waits for the last hook", { owedHooks: ["AfterClusterUpgrade"] }, /has not agreed/],
];
for (const [name, change, objection] of changes) {
  test(name, () => assert.match(objectionTo({ ...settled, ...change }) ?? "", objection ?? /^$/));
}

test("workers stop only where the control plane would get more than three minors ahead", () => {
  assert.deepEqual(workerStops("1.30.0", "1.30.0", ["1.31.0", "1.32.0", "1.33.0", "1.34.0"]), ["1.33.0"]);
});
