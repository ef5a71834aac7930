import assert from "node:assert/strict";
import { test } from "node:test";
import { Assignment } from "../../../../libs/api/index.js";
import { fallbackOf } from "./fallback.js";

const assignmentOf = (state) => Assignment.fromPartial({ state });
const oldRules = { allow: { web: { protocol: "tcp" } } };

const cases = [
  ["files are reverted", { files: { "/a": { content: "old" } } }, { files: { "/a": { content: "new" } } }, "before"],
  ["new services are dropped", {}, { services: { web: {} } }, "before"],
  ["new probes are dropped", {}, { probes: { web: {} } }, "before"],
  ["sysctls are reverted", { sysctls: { "a.b": "0" } }, { sysctls: { "a.b": "1" } }, "before"],
  ["firewall rules are reverted", { firewall: oldRules }, { firewall: {} }, "before"],
  ["a change that declares no firewall has no rules to revert", { firewall: oldRules }, {}, "failed"],
  ["packages stay", {}, { packages: { nginx: {} } }, "failed"],
  ["users stay", {}, { users: { ada: {} } }, "failed"],
];
for (const [name, beforeState, failedState, want] of cases) {
  test(`in a rollback, ${name}`, () => {
    const assignments = { before: assignmentOf(beforeState), failed: assignmentOf(failedState) };
    assert.deepEqual(fallbackOf(assignments.failed, assignments.before).state, assignments[want].state);
  });
}
