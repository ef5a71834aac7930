import assert from "node:assert/strict";
import { test } from "node:test";
import { ConditionStatus, HealthCheck } from "../../../../../libs/api/index.js";
import { toDuration } from "../../../../../libs/api/units.js";
import { judgeHealth, unhealthyAllowance } from "./verdicts.js";

const MINUTE_MS = 60_000;
const NOW_MS = 100 * MINUTE_MS;
const minutesAgo = (minutes) => new Date(NOW_MS - minutes * MINUTE_MS);

const check = HealthCheck.fromPartial({
  unhealthyConditions: [{ type: "Ready", status: ConditionStatus.FALSE, timeout: toDuration(5 * MINUTE_MS) }],
});
const ready = (status, minutes) => ({ conditions: [{ type: "Ready", status, since: minutesAgo(minutes) }] });

// Each row has the facts that differ from a healthy node's, the verdict, and the minutes until a timeout ends.
const verdicts = [
  ["a ready node is healthy", ready(ConditionStatus.TRUE, 50), "healthy"],
  ["a condition within its timeout decides nothing yet", ready(ConditionStatus.FALSE, 2), "undecided", 3],
  ["a condition past its timeout is unhealthy", ready(ConditionStatus.FALSE, 6), "unhealthy"],
  ["a status that the check does not list is healthy", ready(ConditionStatus.UNKNOWN, 50), "healthy"],
  ["a deleted Node is unhealthy at once", { node: "gone" }, "unhealthy"],
  ["a terminal failure is unhealthy at once", { failure: "NoCapacity" }, "unhealthy"],
  ["nothing is decided while the cluster cannot be seen", { canTell: false, node: "gone" }, "undecided"],
  ["a new machine has ten minutes to get a Node", { node: "none", startedAt: [minutesAgo(11)] }, "unhealthy"],
  [
    "the startup timeout runs from the latest start",
    { node: "none", startedAt: [minutesAgo(50), undefined, minutesAgo(1)] },
    "undecided",
    9,
  ],
];

for (const [name, change, wantVerdict, wantMinutesLeft] of verdicts) {
  test(name, () => {
    const facts = { canTell: true, failure: undefined, node: "present", startedAt: [], conditions: [], ...change };
    const { verdict, leftMs } = judgeHealth(check, facts, NOW_MS);
    assert.equal(verdict, wantVerdict);
    assert.equal(leftMs, wantMinutesLeft && wantMinutesLeft * MINUTE_MS);
  });
}

// Each row has the check's limit, the number of machines, the number that are healthy, and whether repairs go ahead.
const allowances = [
  ["by default, half of a group may be repaired", {}, 4, 2, true],
  ["by default, more than half of a group is left alone", {}, 5, 2, false],
  ["by default, a lone machine may be repaired", {}, 1, 0, true],
  ["a percentage rounds down", { maxUnhealthy: "40%" }, 4, 2, false],
  ["a range takes precedence over maxUnhealthy", { maxUnhealthy: "0", unhealthyRange: "[2-3]" }, 5, 2, true],
  ["a range also has a lower limit", { unhealthyRange: "[2-3]" }, 5, 4, false],
];

for (const [name, limit, machines, healthy, want] of allowances) {
  test(name, () => assert.equal(unhealthyAllowance(HealthCheck.fromPartial(limit), machines, healthy).allowed, want));
}
