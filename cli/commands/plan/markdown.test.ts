import assert from "node:assert/strict";
import { test } from "node:test";
import { Change } from "../../../libs/api/index.js";
import { formatPlanAsMarkdown, formatRefusalAsMarkdown } from "./markdown.js";

const creation = Change.fromPartial({ kind: "Secret", name: "db", action: "create" });

const cases = [
  ["an empty plan is only a heading", [], [], ["### oakum plan: No changes."]],
  [
    "changes go in a diff block",
    [creation],
    [],
    ["### oakum plan: 1 change.", "", "```diff", "+ create  Secret db", "```"],
  ],
  [
    "backticks in the text cannot end its block",
    [],
    ["a ```` b"],
    ["### oakum plan: No changes.", "", "Warnings:", "", "`````", "a ```` b", "`````"],
  ],
];
for (const [name, changes, warnings, want] of cases) {
  test(name, () => assert.deepEqual(formatPlanAsMarkdown(changes, warnings), want));
}

test("lines that do not fit in a comment are counted instead", () => {
  const lines = formatRefusalAsMarkdown(Array(10).fill("x".repeat(10_000)));
  assert.equal(lines.at(-1), "8 more lines left out.");
});
