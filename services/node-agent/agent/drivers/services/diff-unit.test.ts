import assert from "node:assert/strict";
import { test } from "node:test";
import { ServiceState } from "../../../../../libs/api/index.js";
import { diffUnit } from "./diff-unit.js";

test("a restart never starts a service, and a start makes one needless", () => {
  const run = { id: "1", pid: 1 };
  assert.deepEqual(diffUnit(undefined, { enabled: true }, true), []);
  assert.deepEqual(diffUnit(undefined, { run, enabled: true }, true), ["restart"]);
  assert.deepEqual(diffUnit(ServiceState.RUNNING, {}, true), ["start"]);
  assert.deepEqual(diffUnit(ServiceState.ENABLED, { enabled: false }, true), ["enable"]);
  assert.deepEqual(diffUnit(ServiceState.STOPPED, { run, enabled: true }, true), ["stop", "disable"]);
});
