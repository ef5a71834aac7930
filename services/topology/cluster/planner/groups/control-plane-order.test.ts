import assert from "node:assert/strict";
import { test } from "node:test";
import { nextToLeave, worstOf } from "./control-plane-order.js";

function member(name, day, change = {}) {
  const healthy = { node: {}, isNodeReady: true, etcd: { healthy: true, learner: false }, standing: "fine" };
  return { name, zone: "a", createdAt: new Date(Date.UTC(2030, 0, day)), ...healthy, ...change };
}

const broken = { isNodeReady: false, isDisrupted: true };
const starting = { isNodeReady: false, isDisrupted: false, node: undefined };

// Each row has the members of a control plane, and the name of the one that is removed next.
const cases = [
  ["the oldest of equal machines goes", [member("new", 2), member("old", 1)], "old"],
  ["the fullest zone loses a machine first", [member("x", 1, { zone: "b" }), member("y", 2), member("z", 3)], "y"],
  ["a marked machine goes before a broken one", [member("x", 1, broken), member("y", 2, { standing: "marked" })], "y"],
  ["a broken machine goes before an outdated one", [member("x", 1, { isOutdated: true }), member("y", 2, broken)], "y"],
  [
    "a starting machine does not give way to the one that it replaces",
    [member("x", 2, { isOutdated: true }), member("y", 1, starting)],
    "x",
  ],
  ["a held machine is passed over", [member("x", 1, { isHeld: true }), member("y", 2)], "y"],
];

for (const [name, members, want] of cases) {
  test(name, () => {
    const outdated = new Set(members.filter(({ isOutdated }) => isOutdated));
    assert.equal(nextToLeave({ members, outdated })?.name, want);
  });
}

test("of several broken machines, one with no Node goes before one that still has a Node", () => {
  assert.equal(worstOf([member("x", 1, broken), member("y", 2, starting)])?.name, "y");
});
