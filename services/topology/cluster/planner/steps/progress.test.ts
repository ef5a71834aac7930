import assert from "node:assert/strict";
import { test } from "node:test";
import { combine, wakeAt } from "./decision.js";
import { done, inOrder, pending, together } from "./progress.js";

// Each step wakes the cluster at a time of its own, which shows whether its decision has reached the result.
const steps = (...areDone) => areDone.map((isDone, index) => (isDone ? done(wakeAt(index)) : pending(wakeAt(index))));
const oneAfterAnother = (list) => inOrder(list.map((step) => () => step));

const cases = [
  ["steps in order stop at the first that is not done", oneAfterAnother, steps(true, false, true), false, [0, 1]],
  ["steps in order are done when all are", oneAfterAnother, steps(true, true), true, [0, 1]],
  ["steps side by side all count, even after one that is not done", together, steps(false, true), false, [0, 1]],
  ["no steps at all are done", together, [], true, []],
];

for (const [name, runSteps, list, wantDone, wantTimes] of cases) {
  test(name, () => {
    const { isDone, wakeTimesMs } = runSteps(list);
    assert.equal(isDone, wantDone);
    assert.deepEqual(wakeTimesMs, wantTimes);
  });
}

test("a later decision replaces only the fields of a status that it sets", () => {
  const { clusterStatus } = combine([
    { clusterStatus: { version: "1", machines: 3 } },
    { clusterStatus: { version: "2" } },
  ]);
  assert.deepEqual(clusterStatus, { version: "2", machines: 3 });
});
