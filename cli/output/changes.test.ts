import assert from "node:assert/strict";
import { test } from "node:test";
import { Change } from "../../libs/api/index.js";
import { describeChanges } from "./changes.js";

const install = (name, target) => ({ kind: "Host", name, action: "install", area: "package", target });
const updateInWave = (name, stage) => ({ kind: "Cluster", name, action: "update", stage });

const cases = [
  ["says so when there are no changes", [], ["No changes."]],
  [
    "shows a resource's project unless it is the default one",
    [
      { kind: "Secret", project: "default", name: "a", action: "create" },
      { kind: "Secret", project: "shop", name: "b", action: "delete" },
    ],
    ["+ create  Secret a", "- delete  Secret shop/b", "", "2 changes."],
  ],
  [
    "marks and counts disruptive changes",
    [{ kind: "Machine", name: "a", action: "replace", disruptive: true, simulated: true }],
    ["! replace  Machine a  (simulated)", "", "1 change, 1 disruptive."],
  ],
  [
    "puts a heading above each wave of a Rollout",
    [updateInWave("a", 1), updateInWave("b", 1), updateInWave("c", 2)],
    ["Wave 1:", "~ update  Cluster a", "~ update  Cluster b", "", "Wave 2:", "~ update  Cluster c", "", "3 changes."],
  ],
  [
    "shows hosts that take the same steps together",
    [install("a", "vim"), install("b", "git"), install("c", "vim")],
    ["On a, c:", "  install  package vim", "", "On b:", "  install  package git", "", "3 changes."],
  ],
];
for (const [name, partials, want] of cases) {
  test(name, () => assert.deepEqual(describeChanges(partials.map((partial) => Change.fromPartial(partial))), want));
}
