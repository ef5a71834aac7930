// A small sample of `npm run simulate`. test/processes/system-simulation.test.ts runs a larger one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { simulate } from "./run.js";

test("through random faults and edits every invariant holds; then the cluster converges, and is quiet", async () => {
  assert.equal(await simulate(["1", "2"]), "2 passed, 0 failed\n");
});
