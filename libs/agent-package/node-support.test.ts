import assert from "node:assert/strict";
import { test } from "node:test";
import { describeEndOfLife } from "./node-support.js";

const cases = [
  ["a version is supported through its last day", "22.22.0", "2027-04-30T23:59Z", undefined],
  [
    "a version has ended on the day after",
    "22.22.0",
    "2027-05-01",
    "Node.js 22 has had no security fixes since 2027-04-30",
  ],
  [
    "an odd version ends before an older even one",
    "25.1.0",
    "2027-01-01",
    "Node.js 25 has had no security fixes since 2026-06-01",
  ],
  ["a version newer than this release is supported", "31.0.0", "2032-01-01", undefined],
  ["an agent that reports no version is not blamed", "", "2032-01-01", undefined],
];
for (const [name, version, now, want] of cases) {
  test(name, () => assert.equal(describeEndOfLife(version, Date.parse(now)), want));
}
