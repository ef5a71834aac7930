import assert from "node:assert/strict";
import { test } from "node:test";
import { grow, shrink } from "./arithmetic.js";

const set = (wanted, available = wanted, existing = wanted) => ({ wanted, available, existing });

// Each row has the surge and the unavailability that four replicas allow, the sets, and their next sizes.
const CASES = [
  ["with a surge, a new machine comes before an old one goes", [1, 0], set(0), [set(4)], 1, [4]],
  ["an old machine stays while its successor is not available", [1, 0], set(1, 0), [set(4)], 1, [4]],
  ["an old machine goes once its successor is available", [1, 0], set(1), [set(4)], 1, [3]],
  ["a machine on its way out still uses the surge", [1, 0], set(1), [set(3, 3, 4)], 1, [3]],
  ["with no surge, an old machine goes first", [0, 1], set(0), [set(4)], 0, [3]],
  ["unavailable machines go ahead of those in an older set", [0, 1], set(0), [set(2), set(2, 1)], 0, [2, 1]],
  ["the oldest set empties first", [0, 3], set(0), [set(2), set(2)], 0, [0, 1]],
  ["the new set never exceeds the replicas", [4, 0], set(3), [set(1)], 4, [1]],
];
for (const [name, [surge, cappedUnavailable], newSet, oldSets, newSize, oldSizes] of CASES) {
  test(name, () => {
    const update = { replicas: 4, limits: { surge, cappedUnavailable }, newSet, oldSets };
    assert.deepEqual([grow(update), shrink(update)], [newSize, oldSizes]);
  });
}
