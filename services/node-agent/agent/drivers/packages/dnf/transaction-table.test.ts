import assert from "node:assert/strict";
import { test } from "node:test";
import { parseEffects } from "./transaction-table.js";

const INSTALLED = new Map(["old", "kernel"].map((name) => [name, { name, version: "1-1", arch: "noarch" }]));
const NEW = { name: "new", from: "", to: "2-1" };
const OLD_REMOVED = { name: "old", from: "1-1", to: "" };

const cases = [
  ["an install has no earlier version", ["Installing:", " new noarch 2-1 base 1 k"], [NEW]],
  ["an epoch of zero is left out", ["Installing dependencies:", " new noarch 0:2-1 base 1 k"], [NEW]],
  ["a 32-bit package has its own name", ["Installing:", " new i686 2-1 base 1 k"], [{ ...NEW, name: "new:i686" }]],
  ["a row may be wrapped after a long name", ["Installing:", " new", "      noarch 2-1 base 1 k"], [NEW]],
  ["a removal has no later version", ["Removing:", " old noarch 1-1 @base 1 k"], [OLD_REMOVED]],
  [
    "dnf 4 names the package that is obsoleted",
    ["Installing:", " new noarch 2-1 base 1 k", "     replacing  old.noarch 1-1"],
    [NEW, { ...OLD_REMOVED, replacedBy: "new" }],
  ],
  [
    "dnf 5 names the package that is obsoleted",
    ["Installing:", " new noarch 2-1 base 1 k", "   replacing old noarch 1-1 base 1 k"],
    [NEW, { ...OLD_REMOVED, replacedBy: "new" }],
  ],
  [
    "a kernel that makes room for a new one is no removal",
    ["Installing:", " kernel noarch 2-1 base 1 k", "Removing:", " kernel noarch 0.5-1 @base 1 k"],
    [{ name: "kernel", from: "1-1", to: "2-1" }],
  ],
  ["a skipped package has no effect", ["Skipping packages with conflicts:", " new noarch 2-1 base 1 k"], []],
];
for (const [name, lines, expected] of cases) {
  test(name, () => assert.deepEqual(parseEffects(`${lines.join("\n")}\n`, INSTALLED), expected));
}
