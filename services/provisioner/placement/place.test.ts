import assert from "node:assert/strict";
import { test } from "node:test";
import { kinds } from "../../../libs/api/kinds.js";
import { placeGroup } from "./place.js";

function machine(name, { zone = "", failedZones = [], kubelet = "1.30", deletingSince, spec = {} } = {}) {
  return kinds.machine.complete({
    metadata: { name, deletingSince },
    spec: { versions: { kubelet }, ...spec },
    status: { zone, attempts: { failedZones } },
  });
}

const cases = [
  ["ties are broken by name", ["z", "y", "x"].map((name) => machine(name)), "x:a y:b z:a"],
  ["a machine goes to the emptiest zone", [machine("x"), machine("y"), machine("old", { zone: "a" })], "x:b y:a"],
  ["a machine in a zone that is gone counts nowhere", [machine("x"), machine("old", { zone: "gone" })], "x:a"],
  ["a dying machine does not count", [machine("x"), machine("old", { zone: "a", deletingSince: new Date() })], "x:a"],
  [
    "machines of the same version count before older ones",
    [
      machine("x"),
      machine("new", { zone: "a" }),
      ...["p", "q"].map((name) => machine(name, { zone: "b", kubelet: "1.29" })),
    ],
    "x:b",
  ],
  ["a zone that has just failed is passed over", [machine("x", { failedZones: ["a"] })], "x:b"],
  ["if every zone has failed, all are tried again", [machine("x", { failedZones: ["a", "b"] })], "x:a"],
  ["a machine stays within its own zones", [machine("x", { spec: { zones: ["b"] } })], "x:b"],
  ["a machine that no zone suits is not placed", [machine("x", { spec: { zones: ["c"] } })], ""],
];
for (const [name, group, expected] of cases) {
  test(name, () => {
    const placed = [...placeGroup(group, ["b", "a"])].map(([{ metadata }, zone]) => `${metadata.name}:${zone}`);
    assert.equal(placed.join(" "), expected);
  });
}
