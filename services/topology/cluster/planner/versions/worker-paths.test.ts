import assert from "node:assert/strict";
import { test } from "node:test";
import { workerPath } from "./worker-paths.js";

const FIVE_MINORS = ["1.31.0", "1.32.0", "1.33.0", "1.34.0", "1.35.0"];

// Each row has the control plane's path, the versions of the worker groups, and the path that the workers take.
// The control plane is on 1.30.0, and a kubelet may be three minors behind it.
const CASES = [
  [
    "workers skip the minors that the version skew allows them to skip",
    ["1.31.0", "1.32.0"],
    { following: ["1.30.0"] },
    ["1.32.0"],
  ],
  [
    "workers stop where the next minor would break the skew",
    FIVE_MINORS,
    { following: ["1.30.0"] },
    ["1.33.0", "1.35.0"],
  ],
  ["workers on the target have nothing to do", [], { following: ["1.30.0"] }, []],
  ["a deferred group does not follow", ["1.31.0"], { deferred: ["1.30.0"] }, []],
  ["a deferred group is still awaited where the skew forces it", FIVE_MINORS, { deferred: ["1.30.0"] }, ["1.33.0"]],
  [
    "a list catches up wherever the other list makes the control plane stop",
    ["1.31.0", "1.32.0"],
    { following: ["1.30.0"], inOtherList: ["1.28.0"] },
    ["1.31.0", "1.32.0"],
  ],
];

for (const [name, controlPlanePath, { following = [], deferred = [], inOtherList = [] }, expected] of CASES) {
  test(name, () => {
    const inList = [...following, ...deferred];
    const versions = { all: [...inList, ...inOtherList], inList, following };
    assert.deepEqual(workerPath(versions, "1.30.0", controlPlanePath), expected);
  });
}
