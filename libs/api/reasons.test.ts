import assert from "node:assert/strict";
import { test } from "node:test";
import {
  conditionFalse,
  conditionTrue,
  conditionUnknown,
  healthOf,
  machineReadiness,
  READY,
  withClusterConditions,
  withConditions,
} from "./conditions.js";
import { kinds } from "./kinds.js";
import { REASON_SECTIONS } from "./reason-table.js";
import { knownReason, remedyOf } from "./reasons.js";

const rows = Object.values(REASON_SECTIONS).flatMap((section) => Object.entries(section));
const NOW = new Date(0);
const machineWith = (conditions, metadata = {}) => kinds.machine.complete({ metadata, status: { conditions } });
const readyAs = (verdict, metadata) => machineWith(withConditions([], { [READY]: verdict }, NOW), metadata);

test("each reason has one row", () => {
  assert.equal(new Set(rows.map(([reason]) => reason)).size, rows.length);
});

test("whatever does not end by itself has a remedy", () => {
  const lasting = rows.filter(([, { severity }]) => severity === "failing" || severity === "resting");
  assert.deepEqual(
    lasting.filter(([, { remedy }]) => remedy === ""),
    [],
  );
});

test("a remedy names its subject, and suits its kind", () => {
  assert.equal(remedyOf("Held", { kind: "Host", name: "web-1" }), "oakum host unhold web-1");
  assert.match(remedyOf("Unreachable", { kind: "Machine", name: "web-1" }), /machine remove web-1 --force/);
  assert.match(remedyOf("Unreachable", { kind: "GitSource", name: "fleet" }), /repository's URL/);
});

test("a word that the table lacks is neither ready nor failing", () => {
  assert.equal(knownReason("constructor"), "Unrecognised");
  assert.equal(healthOf(readyAs(conditionFalse("FromNextYear", ""))), "working");
});

const SILENT = conditionUnknown("AgentSilent", "");
const UP = conditionTrue("Converged");
const cases = [
  ["a member that works", UP, { member: conditionTrue("Joined") }, "Converged", "ready"],
  ["a held member", conditionTrue("Held"), { member: conditionTrue("Joined") }, "Held", "resting"],
  ["a dead worker", SILENT, { member: conditionFalse("NodeNotReady", "") }, "NodeNotReady", "failing"],
  ["a deleted Node", UP, { member: conditionFalse("NodeGone", "") }, "NodeGone", "failing"],
  ["an upgrade", UP, { member: conditionFalse("Upgrading", "") }, "Upgrading", "working"],
  ["a host that dies in an upgrade", SILENT, { member: conditionFalse("Upgrading", "") }, "AgentSilent", "failing"],
  [
    "a host that does not come back from a reboot",
    SILENT,
    { member: conditionFalse("Maintenance", "") },
    "AgentSilent",
    "failing",
  ],
  [
    "a drained host that is switched off under a hold",
    SILENT,
    { member: conditionFalse("Held", "") },
    "Held",
    "resting",
  ],
  ["a dead machine that is being removed", SILENT, { member: conditionFalse("Leaving", "") }, "Leaving", "working"],
  [
    "a drain that keeps failing",
    UP,
    { member: conditionFalse("Leaving", ""), failure: conditionFalse("OperationFailed", "") },
    "OperationFailed",
    "failing",
  ],
];
for (const [name, host, fromCluster, reason, health] of cases) {
  test(`${name} is ${health}`, () => {
    const verdict = machineReadiness(host, machineWith(withClusterConditions([], fromCluster, NOW)), true);
    assert.deepEqual([verdict.reason, healthOf(readyAs(verdict))], [reason, health]);
  });
}

test("a machine forgets a failure once its step succeeds", () => {
  const member = conditionFalse("Upgrading", "");
  const failed = withClusterConditions([], { member, failure: conditionFalse("OperationFailed", "") }, NOW);
  assert.deepEqual(withClusterConditions(failed, { member }, NOW), withClusterConditions([], { member }, NOW));
});
