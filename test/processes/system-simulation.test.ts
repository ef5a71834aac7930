// The part of the sample of `npm run simulate` that is too slow for test/simulation/system/system.test.ts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { simulate } from "../simulation/system/run.js";

test("through random faults and edits every invariant holds; then the cluster converges, and is quiet", async () => {
  assert.equal(await simulate(["3", "20"]), "18 passed, 0 failed\n");
});

test("a crash right after a write changes nothing about the outcome", async () => {
  assert.match(await simulate(["--crashes", "--every", "53"]), /^\d\d+ passed, 0 failed\n$/);
});

test("a seed replays to the same story, whatever ran before it", async () => {
  const alone = await simulate(["3", "--story"]);
  const afterAnother = await simulate(["2", "3", "--story"]);
  const story = alone.replace(/1 passed.*\n$/, "");
  assert.match(story, /the faults stop/);
  assert.ok(afterAnother.includes(story));
});
