import assert from "node:assert/strict";
import { test } from "node:test";
import { Assignment, HostProfileSpec, ProfileMode } from "../../../libs/api/index.js";
import { Notes } from "./drivers/host/notes.js";
import { Gate } from "./gate.js";

const hostname = (state) => state.hostname;
const CHANGED = { state: { hostname: "new" } };
const WAVE = { ...CHANGED, permit: "p", wavesOnly: true };

const cases = [
  ["a harmless step needs no permit", {}, CHANGED, true],
  ["an observed host takes no step", {}, { state: { mode: ProfileMode.OBSERVE }, permit: "p" }, false],
  ["a held host takes no step", {}, { hold: { id: "h" }, permit: "p" }, false],
  ["a disruptive change needs a permit", { disruption: hostname }, CHANGED, false],
  ["a permit allows a disruptive change", { disruption: hostname }, { ...CHANGED, permit: "p" }, true],
  ["a spent permit allows nothing more", { disruption: hostname }, { ...CHANGED, permit: "spent" }, false],
  ["drift is repaired with no permit", { disruption: hostname }, { state: { hostname: "old" } }, true],
  ["some steps need a permit even for drift", { disruption: "permit" }, { state: { hostname: "old" } }, false],
  ["what was permitted is finished with no permit", { disruption: "owed" }, CHANGED, true],
  ["a risky change waits for its wave", { waves: hostname }, CHANGED, false],
  ["a wave's permit allows a risky change", { waves: hostname }, WAVE, true],
  ["a wave's permit allows no disruptive change", { disruption: hostname }, WAVE, false],
];
for (const [name, step, assignment, want] of cases) {
  test(name, () => {
    const folder = { holdUnder: ({ hold }) => hold };
    const permitted = HostProfileSpec.fromPartial({ hostname: "old" });
    const gate = new Gate(folder, new Notes(undefined, { spentPermit: "spent" }), permitted);
    assert.equal(gate.allows(step, Assignment.fromPartial(assignment)), want);
  });
}
