import assert from "node:assert/strict";
import { test } from "node:test";
import { grow, shrink } from "./arithmetic.js";

/** The size of a set of machines. By default, all that are wanted exist and are available. */
const size = (wanted, available = wanted, existing = wanted) => ({ wanted, available, existing });

// Each row has the surge and the unavailability that four replicas allow, the sets, and their next sizes.
const CASES = [
  ["with a surge, a new machine is created before an old one is removed", [1, 0], size(0), [size(4)], 1, [4]],
  ["an old machine stays while its successor is not available", [1, 0], size(1, 0), [size(4)], 1, [4]],
  ["an old machine is removed once its successor is available", [1, 0], size(1), [size(4)], 1, [3]],
  ["a machine that is being removed still counts against the surge", [1, 0], size(1), [size(3, 3, 4)], 1, [3]],
  ["with no surge, an old machine is removed first", [0, 1], size(0), [size(4)], 0, [3]],
  ["unavailable machines are removed before those in an older set", [0, 1], size(0), [size(2), size(2, 1)], 0, [2, 1]],
  ["the oldest set empties first", [0, 3], size(0), [size(2), size(2)], 0, [0, 1]],
  ["the new set never exceeds the replicas", [4, 0], size(3), [size(1)], 4, [1]],
];

for (const [name, [surge, cappedUnavailable], newSet, oldSets, newSize, oldSizes] of CASES) {
  test(name, () => {
    const update = { replicas: 4, limits: { surge, cappedUnavailable }, newSet, oldSets };
    assert.deepEqual([grow(update), shrink(update)], [newSize, oldSizes]);
  });
}
