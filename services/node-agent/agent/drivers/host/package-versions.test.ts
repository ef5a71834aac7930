import assert from "node:assert/strict";
import { test } from "node:test";
import { compareVersions, satisfies } from "./package-versions.js";

const matches = [
  ["an upstream version accepts any revision", "1.34.1-1.1", "1.34.1", true],
  ["a full version accepts itself", "1.34.1-2.1", "1.34.1-2.1", true],
  ["a version with no revision accepts itself", "1.1", "1.1", true],
  ["an epoch may be left out", "2:1.1-3", "1.1", true],
  ["the epoch 0 is the same as none", "1.1-1", "0:1.1", true],
  ["a repacked release counts as that release", "1.6.20~ds1-1+b1", "1.6.20", true],
  ["a longer number is another release", "1.34.10-1.1", "1.34.1", false],
  ["a longer minor is another release", "1.30-1", "1.3", false],
  ["a release candidate is not the release", "1.34.1~rc.1-1", "1.34.1", false],
  ["a full version accepts no other revision", "1.34.1-1.1", "1.34.1-2.1", false],
  ["an epoch that is given has to match", "1.1-3", "2:1.1", false],
  ["a minor does not stand for its patches", "1.34.1-1", "1.34", false],
];
for (const [name, full, wanted, want] of matches) test(name, () => assert.equal(satisfies(full, wanted), want));

const ascending = [
  ["numbers are compared by value", "1.9", "1.10"],
  ["a tilde sorts before the end", "1.0~rc1", "1.0"],
  ["letters sort before other characters", "1.0a", "1.0+"],
  ["the epoch counts first", "9.0", "1:1.0"],
  ["the revision counts last", "1.0-9", "1.1-1"],
];
for (const [name, lower, higher] of ascending) {
  test(name, () => assert.deepEqual([compareVersions(lower, higher), compareVersions(higher, lower)], [-1, 1]));
}
