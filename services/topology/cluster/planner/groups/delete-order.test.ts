import assert from "node:assert/strict";
import { test } from "node:test";
import { DeletePolicy } from "../../../../../libs/api/index.js";
import { chooseLeaving } from "./delete-order.js";

const { BALANCED, OLDEST, NEWEST } = DeletePolicy;

function machine(name, { zone = "a", day = 1, standing = "fine" } = {}) {
  return { name, zone, standing, createdAt: day === null ? undefined : new Date(Date.UTC(2030, 0, day)) };
}

const byAge = [machine("middle", { day: 2 }), machine("old", { day: 1 }), machine("young", { day: 3 })];
const inTwoZones = [
  machine("a1"),
  machine("b1", { zone: "b" }),
  machine("b2", { zone: "b" }),
  machine("b3", { zone: "b" }),
];

// Each row has the delete policy, the machines, how many must be removed, and the names of those that are chosen.
const cases = [
  ["the oldest go first under the policy oldest", OLDEST, byAge, 2, ["old", "middle"]],
  ["the newest go first under the policy newest", NEWEST, byAge, 2, ["young", "middle"]],
  ["a machine of unknown age counts as the newest", NEWEST, [...byAge, machine("x", { day: null })], 1, ["x"]],
  [
    "an unhealthy machine goes before an older one",
    OLDEST,
    [...byAge, machine("x", { day: 9, standing: "unhealthy" })],
    1,
    ["x"],
  ],
  ["unknown health does not outrank age", OLDEST, [...byAge, machine("x", { day: 9, standing: "unsure" })], 1, ["old"]],
  ["a held machine goes last", OLDEST, [machine("held", { standing: "held" }), machine("x", { day: 9 })], 1, ["x"]],
  [
    "a marked machine goes before an unhealthy one",
    BALANCED,
    [machine("a", { standing: "unhealthy" }), machine("b", { standing: "marked" })],
    1,
    ["b"],
  ],
  ["the fullest zone gives up machines until the zones are even", BALANCED, inTwoZones, 2, ["b1", "b2"]],
  [
    "health outranks the balance of zones",
    BALANCED,
    [...inTwoZones, machine("c1", { zone: "c", standing: "unhealthy" })],
    1,
    ["c1"],
  ],
  ["a group that is too small loses nothing", BALANCED, byAge, -1, []],
];

for (const [name, policy, machines, amount, want] of cases) {
  test(name, () => {
    const namesChosenFrom = (list) => chooseLeaving(list, list, amount, policy).map((each) => each.name);
    assert.deepEqual(namesChosenFrom(machines), want);
    assert.deepEqual(namesChosenFrom(machines.toReversed()), want, "the order of the input must not matter");
  });
}
